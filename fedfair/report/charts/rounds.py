"""What happens from round to round?"""

import numpy as np
import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.party.fit import FIGURES, PARTS
from fedfair.protocol.jobs import CENTRALIZED, MIN_PARTIES_TO_CORRELATE, STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, layer, number, panel
from fedfair.report.view import ReportView

EARLY_ROUNDS = 30
FEWEST_ROUNDS = 3  # for a line to show a course
MOST_LINES = 12  # of single parties
GAP = "Gap (points)"
STAGES = {"received": "after aggregation", "local": "after its own update"}


def extremes(view: ReportView) -> dict[str, str]:
    """A panel's title for each."""
    return {party: f"{party}: {end} gap alone" for party, end in view.extremes.items()}


def _courses(rows: pd.DataFrame, value: str, **scale: object) -> list[chart.Spec]:
    """A panel for each PANEL, with a line for each Model."""
    present, y = (
        list(rows["Model"].unique()),
        number(value, None, domain=chart.extent(rows[value]), nice=True, **scale),
    )
    marks = chart.lines(chart.rounds(), y, "Model", present, size=3)
    return [panel(*marks, of=each) for each in rows[PANEL].unique()]


def learning(view: ReportView) -> Chart | None:
    """The shared model's loss, accuracy and AUROC in each round."""
    table = view.table("rounds", party=POOLED)
    titles = dict(zip(FIGURES, ("Loss", "Accuracy", "AUROC"), strict=True))
    frames = {
        (titles[figure], f"{part} rows".replace("train", "training")): known.set_axis(
            ["Round", "Value"], axis=1
        )
        for figure in FIGURES
        for part in PARTS
        if len(
            known := table.reindex(columns=["round", f"{part}_{figure}"])
            .dropna()
            .loc[lambda rows: rows["round"] > 0]
        )
        >= FEWEST_ROUNDS
    }
    if not frames:
        return None
    rows = pd.concat(frames, names=[PANEL, "On"]).reset_index([0, 1])
    return Chart(
        "How the shared model learned",
        "The parties' mean, weighted by rows, and over seeds. A validation loss that rises while "
        "the training loss falls means that the model has begun to memorise.",
        rows,
        [
            panel(
                *chart.lines(
                    chart.rounds(), number("Value", each), "On", [*rows["On"].unique()], size=3
                ),
                of=each,
                height=180,
            )
            for each in rows[PANEL].unique()
        ],
    )


def _course(view: ReportView) -> Chart | None:
    """Of an app, and where sites send sums, only the shared model is measured."""
    gaps = 100 * view.table("rounds").pivot(index="round", columns="party", values=view.metric)
    if len(gaps := gaps.dropna(axis=1, how="all").dropna(how="all")) < FEWEST_ROUNDS:
        return None
    whole = "all sites together" if view.summed else "the parties' mean"
    frames = {
        whole: pd.DataFrame({"Party": POOLED, GAP: gaps.mean(axis=1)})
        .rename_axis("Round")
        .reset_index()
    }
    if not view.summed and gaps.shape[1] <= MOST_LINES:
        frames["each party"] = (
            gaps.stack().dropna().rename_axis(["Round", "Party"]).reset_index(name=GAP)
        )
    marks = chart.lines(
        chart.rounds(), number(GAP, zero=True), "Of", list(frames), detail={"field": "Party"}
    )
    rows = pd.concat(frames, names=["Of"]).reset_index(0)
    return Chart("The gap by round", "Of the shared model, on test rows.", rows, [panel(*marks)])


def tug_of_war(view: ReportView) -> Chart | None:
    """A party's gap in each round, after its own update and after aggregation.

    Where no party's own update is measured, it is the shared model's gap alone.
    """
    if view.is_app or view.summed:
        return _course(view)
    table, frames = view.table("rounds").dropna(subset=view.metric), []
    spans = sorted({view.rounds, *[EARLY_ROUNDS] * (view.rounds > 2 * EARLY_ROUNDS)})
    for last in spans:
        for party, title in extremes(view).items():
            own = table[table["party"] == party]
            rows = pd.DataFrame(
                {
                    "Model": own["stage"].map(STAGES),
                    "Round": own["round"] + (own["stage"] == "local"),
                }
            )
            rows = rows.assign(**{GAP: 100 * own[view.metric]})[rows["Round"] <= last]
            if rows["Round"].nunique() >= FEWEST_ROUNDS:
                alone = (
                    100 * view.table("metrics", model=STANDALONE, party=party)[view.metric].mean()
                )
                level = pd.DataFrame({"Model": "alone, at the end", "Round": [0, last], GAP: alone})
                frames.append(
                    pd.concat([rows, level]).assign(
                        **{PANEL: title + ", early" * (last < view.rounds)}
                    )
                )
    if not frames:
        return None
    rows = pd.concat(frames)[[PANEL, "Model", "Round", GAP]]
    return Chart(
        "The gap before and after aggregation",
        "The gap on a party's own test rows, seed by seed and then averaged. Where the line after "
        "its own update lies higher, that update widens the gap and aggregation narrows it again.",
        rows,
        _courses(rows, GAP),
    )


def reliance(view: ReportView) -> Chart | None:
    """How far the attribute itself moves predictions, as training goes on."""
    table, value = view.table("reliance", model=None), "Mean absolute attribution (points)"
    lines = {(view.model, stage): name for stage, name in STAGES.items()}
    lines |= {(STANDALONE, "received"): "alone", (CENTRALIZED, "received"): "all rows pooled"}
    frames = [
        pd.DataFrame(
            {PANEL: title, "Model": name, "Round": own["round"], value: 100 * own["attribution"]}
        )
        for party, title in extremes(view).items()
        for (model, stage), name in lines.items()
        if len(
            own := table[(table[["party", "model", "stage"]] == [party, model, stage]).all(axis=1)]
        )
        >= FEWEST_ROUNDS
    ]
    if not frames:
        return None
    return Chart(
        f"Reliance on {view.name} during training",
        "How far the attribute itself moves a typical prediction, at sampled rounds of the first "
        "seed. A party whose own update lies above the aggregate is pushing that reliance up.",
        rows := pd.concat(frames),
        _courses(rows, value),
    )


def weights(view: ReportView) -> Chart | None:
    """The size of the first-layer weights that read the attribute, as training goes on."""
    table, norm = view.table("rounds").dropna(subset="weight_norm"), "Share of the norm"
    if table["round"].nunique() < FEWEST_ROUNDS or not view.extremes:
        return None
    own = table[table["party"].isin(view.extremes)]
    own = own[(own["stage"] == "local") | (own["party"] == next(iter(view.extremes)))]
    local = own["stage"] == "local"
    models = np.where(local, "updated by " + own["party"].map(chart.short), "aggregate")
    rows = pd.DataFrame(
        {
            PANEL: "By round",
            "Model": models,
            "Round": own["round"] + local,
            norm: own["weight_norm"],
        }
    )
    panels, last = (
        _courses(rows, norm),
        table[table["stage"] == "local"].groupby("party")["weight_norm"].last(),
    )
    both = pd.DataFrame({"Gap alone (points)": 100 * view.bias, norm: last}).dropna()
    if len(both) >= MIN_PARTIES_TO_CORRELATE:
        title = "In each party's last update"
        rows = pd.concat([rows, both.rename_axis("Party").reset_index().assign(**{PANEL: title})])
        panels.append(
            panel(layer("point", x=number("Gap alone (points)"), y=number(norm)), of=title)
        )
    return Chart(
        f"The weights that read {view.name}",
        "The norm of the first-layer weights on the attribute, over that of the whole layer. If "
        "more biased parties raise it, these few weights are one way that their bias reaches "
        "the others.",
        rows,
        panels,
    )
