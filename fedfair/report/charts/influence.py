"""Whose updates did it?"""

import numpy as np
import pandas as pd

from fedfair.base.text import paragraph, printable
from fedfair.protocol.jobs import MIN_PARTIES_TO_CORRELATE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, layer, number, panel
from fedfair.report.sentences.turns import how_often, rounds_trained
from fedfair.report.view import ReportView

PAIRS = 10  # of each sign, among the strongest
TRACKED = 5  # parties at each end, in the cumulative chart
MOST_STEPS = 25  # of that chart's lines
INFLUENCE, SOURCE, TARGET = "Influence (points a round)", "Updates from", "Felt by"
AXIS = [INFLUENCE, "← widens · narrows →"]


def ranking(view: ReportView) -> Chart | None:
    """Each party's influence on everyone's gap, the most widening first."""
    if (rows := view.sources).empty:
        return None
    stands = rows["flagged"].fillna(False).map({True: "stands out", False: "does not"})
    table = pd.DataFrame({"Party": rows["party"], "Source test": stands})
    table[[INFLUENCE, "Low", "High"]] = 100 * rows[["influence", "low", "high"]] / view.rounds
    if len(turns := rounds_trained(view)):
        table["Rounds trained"] = rows["party"].map(turns)
    looks = chart.kinds("Source test", {"stands out": 1, "does not": 7}, "shape")
    if not (stands == "stands out").any():
        table, looks = table.drop(columns="Source test"), {}
    marks = chart.whiskers(
        chart.names("Party", len(rows)), number(INFLUENCE, AXIS, zero=True), **looks
    )
    return Chart(
        f"The effect of each party's updates on everyone's gap{view.approximate}",
        paragraph(
            "Left of the line, the party's update made the gap wider in an average round than it "
            "would have been without it. Effects are relative to the other parties', so some "
            "always lie there, and they grow with a party's size.",
            how_often(turns),
            "Whiskers cover the luck of training only." * bool(rows["low"].notna().any()),
        ),
        table,
        [panel(chart.rule_at(x=0), *marks, height=chart.tall(len(rows)))],
    )


def _pairs(view: ReportView) -> pd.DataFrame:
    """With the sources in ranked order."""
    if view.sources.empty or view.only_pooled:
        return pd.DataFrame(columns=[SOURCE, TARGET, INFLUENCE])
    order = list(dict.fromkeys([*view.sources["party"], *view.parties]))
    pairs = view.pairs.reindex(index=view.sources["party"], columns=order).stack().dropna()
    return pairs.rename_axis([SOURCE, TARGET]).reset_index(name=INFLUENCE)


def strongest(view: ReportView) -> Chart | None:
    """The pairs in which one party's updates most widen, and most narrow, the other's gap."""
    pairs = _pairs(view).sort_values(INFLUENCE, kind="stable")
    pairs = pairs[pairs[SOURCE] != pairs[TARGET]]
    rows = pd.concat(
        [pairs[pairs[INFLUENCE] < 0].head(PAIRS), pairs[pairs[INFLUENCE] > 0].tail(PAIRS)]
    )
    if rows.empty:
        return None
    effect = np.where(rows[INFLUENCE] < 0, "widens", "narrows")
    # Spaces keep two pairs apart whose shortened names are alike.
    labels = [
        f"{chart.short(source, 14)} → {chart.short(target, 14)}"
        for source, target in zip(rows[SOURCE], rows[TARGET], strict=True)
    ]
    repeats = pd.Series(labels).groupby(labels).cumcount()
    rows = rows.assign(
        Effect=effect, _pair=[each + " " * n for each, n in zip(labels, repeats, strict=True)]
    )
    looks = chart.kinds(
        "Effect", {k: at for k, at in (("widens", 1), ("narrows", 0)) if k in effect}
    )
    y = chart.names("_pair")
    y["axis"]["labelLimit"] = 190
    bars = layer("bar", x=number(INFLUENCE, AXIS, zero=True), y=y, **looks)
    return Chart(
        f"The strongest pairs{view.approximate}",
        f"What the first party's updates do to the second's gap, for up to {PAIRS} pairs each way.",
        rows,
        [panel(bars, height=20 * len(rows))],
    )


def matrix(view: ReportView) -> Chart | None:
    """A heat map of each party's influence on each party's gap."""
    pairs = _pairs(view)
    if pairs.empty:
        return None
    ranked = list(view.sources["party"])
    if many := len(ranked) > chart.MOST_NAMED:
        ranked = [*ranked[: chart.MOST_NAMED // 2], *ranked[-chart.MOST_NAMED // 2 :]]
        pairs = pairs[pairs[SOURCE].isin(ranked) & pairs[TARGET].isin(ranked)]
    reach = float(pairs[INFLUENCE].abs().quantile(0.995)) or 1.0
    colours = {"domain": [-reach, 0, reach], "range": [chart.VERMILION, "#E9ECEF", chart.BLUE]}
    shade = number(INFLUENCE, None, clamp=True, interpolate="rgb", **colours) | {
        "legend": {"titleLimit": 240}
    }
    across: chart.Spec = chart.names(TARGET) | {"title": TARGET}
    across["axis"]["labelOverlap"] = True
    targets = list(pairs[TARGET].unique())
    in_order = dict.fromkeys([*(party for party in ranked if party in targets), *targets])
    across["scale"] = {"domain": list(map(printable, in_order))}
    cells = layer("rect", x=across, y=chart.names(SOURCE) | {"title": SOURCE}, color=shade)
    return Chart(
        f"Every pair{view.approximate}",
        paragraph(
            "Orange widens the gap, and blue narrows it. A row of one colour means that a party's "
            "updates move everyone the same way. Parties are in ranked order.",
            f"Only the {len(ranked)} at the two ends are drawn." * many,
        ),
        pairs,
        [panel(cells, height=chart.tall(len(ranked)))],
    )


def against_bias(view: ReportView) -> Chart | None:
    """Each party's influence against its gap alone, and how influence adds up over the rounds."""
    influence = 100 * view.sources.set_index("party")["influence"] / view.rounds
    alone, total = "Gap alone (points)", "Influence so far (points)"
    both = pd.DataFrame({alone: 100 * view.bias, INFLUENCE: influence}).dropna()
    if len(both) < MIN_PARTIES_TO_CORRELATE:
        return None
    title, each = (
        chart.with_r("Against bias", view.correlation("influence")),
        min(TRACKED, len(both) // 2),
    )
    frames = {title: both.rename_axis("Party").reset_index()}
    panels = [
        panel(chart.rule_at(y=0), layer("point", x=number(alone), y=number(INFLUENCE)), of=title)
    ]
    ends = dict.fromkeys(view.bias.index[:each], "narrowest gaps alone") | dict.fromkeys(
        view.bias.index[-each:], "widest gaps alone"
    )
    running = view.table("cumulative_influence")
    steps = np.unique(running["round"])[::-1]
    running = running[
        running["source"].isin(ends) & running["round"].isin(steps[:: -(-len(steps) // MOST_STEPS)])
    ]
    if course := len(steps) > 2:
        frames["Summed over rounds"] = pd.DataFrame(
            {
                "Party": running["source"],
                "Among": running["source"].map(ends),
                "Round": running["round"],
                total: 100 * running[view.metric],
            }
        )
        marks = chart.lines(
            chart.rounds(),
            number(total),
            "Among",
            [*dict.fromkeys(ends.values())],
            size=3,
            detail={"field": "Party"},
        )
        panels.append(panel(chart.rule_at(y=0), *marks, of="Summed over rounds"))
    return Chart(
        f"Does a party's own bias spread to the others?{view.approximate}",
        paragraph(
            (
                "A falling trend against bias means that the updates of more biased parties widen "
                "everyone's gap."
            ),
            "Over the rounds, a steady slope means that they do so all through training." * course,
        ),
        pd.concat(frames, names=[PANEL]).reset_index(0),
        panels,
    )
