"""The groups themselves: who each party holds, and how the scores treat them."""

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array, ratio
from fedfair.base.text import paragraph, printable
from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, Spec, layer, number, panel
from fedfair.report.charts.same_people import compared_scores
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

CALIBRATION_BINS = 10
FEWEST_TO_CALIBRATE = 20  # rows in a bin
SHARE, OUTCOME, REST = "Share of rows (%)", "With the outcome (%)", "(the rest)"
THRESHOLD, NET_BENEFIT, TREAT_ALL = "Threshold (%)", "Net benefit (per 100 people)", "Treat all"
WORTH_DRAWING = 0.05  # of the highest net benefit: the least that extends the axis of thresholds
AXES = {
    "ROC": ("False-positive rate", "True-positive rate"),
    "Precision and recall": ("Recall", "Precision"),
    "Calibration": ("Predicted probability", "Recorded rate"),
}


def make_up(view: ReportView) -> Chart | None:
    """Each party's share of each group, and how often the largest groups have the outcome."""
    table = view.table("make_up")
    if table.empty or view.summed:
        return None
    largest = table[table["group"] == view.groups[0]].set_index("party")["share"]
    table = table.iloc[np.argsort(table["party"].map(largest).fillna(0).to_numpy(), kind="stable")]
    rows = pd.DataFrame(
        {"Party": table["party"], "Group": table["group"], SHARE: 100 * table["share"]}
    )
    rows, count = rows.assign(**{OUTCOME: 100 * table["favourable_rate"]}), table["party"].nunique()
    rows, stacked = _stacked(rows, "Group", view.groups)
    panels, shown = [stacked], view.groups[: chart.MOST_GROUPS]
    if rates := rows[OUTCOME].notna().any():
        looks = chart.kinds("Group", shown, "shape")
        y = chart.names("Party", count) | {
            "scale": {"domain": [*map(printable, rows["Party"].unique())]}
        }
        dots = layer("point", chart.among("Group", shown), x=number(OUTCOME), y=y, **looks)
        panels.append(panel(dots, height=chart.tall(count)))
    return Chart(
        "Who each party holds",
        paragraph(
            "Each party's groups, stacked in the legend's order.",
            "The dots are how often the largest groups have the outcome in the party's own records."
            * bool(rates),
            "What is left blank is rows whose group is withheld, too small to report or unrecorded."
            * bool(rows.groupby("Party")[SHARE].sum().min() < 99.5),
        ),
        rows.dropna(axis=1, how="all"),
        panels,
    )


def classes(view: ReportView) -> Chart | None:
    """Each party's share of each class, where the label has more than two."""
    table = view.table("classes")
    if view.summed or (table := table[table["rows"] > 0]).empty:
        return None
    shares = 100 * table["rows"] / table.groupby("party")["rows"].transform("sum")
    order = table.groupby("class")["rows"].sum().sort_values(ascending=False, kind="stable").index
    rows = pd.DataFrame({"Party": table["party"], "Class": table["class"], SHARE: shares})
    rows, stacked = _stacked(rows, "Class", list(order))
    reading = "Stacked in the legend's order. A class with too few rows to report is left out."
    return Chart("The classes that each party holds", reading, rows, [stacked])


def _stacked(rows: pd.DataFrame, column: str, order: list[str]) -> tuple[pd.DataFrame, Spec]:
    """A bar for each party. What the palette has no colour for shares the last."""
    shown = order if len(order) <= len(chart.PALETTE) else [*order[: len(chart.PALETTE) - 1], REST]
    rows = rows.assign(_kind=rows[column].where(rows[column].isin(shown), REST))
    rows, count = rows.assign(_place=rows[column].map(order.index)), rows["Party"].nunique()
    x, y = number(SHARE, domain=[0, 100]), chart.names("Party", count)
    bars = layer("bar", x=x, y=y, order={"field": "_place"}, **chart.kinds("_kind", shown))
    return rows, panel(bars, height=chart.tall(count))


def curves(view: ReportView) -> Chart | None:
    """The ROC, precision-recall and calibration curves of the largest groups, for each model."""
    frames, shown = {}, view.groups[: chart.MOST_GROUPS]
    compared = compared_scores(view, view.table("scores", model=None))
    for model in (*view.baselines, view.model):
        scores = compared[(compared["model"] == model) & (compared["party"] == POOLED)]
        for group, rows in scores[scores["group"].isin(shown)].groupby("group"):
            for kind, curve in zip(AXES, _curves(rows), strict=True):
                points = pd.DataFrame(np.column_stack(curve), columns=["Across", "Up"]).dropna()
                if len(points) > 2:
                    frames[kind, f"{model_name(model)}: {kind}", group] = points
    if not frames:
        return None
    rows = pd.concat(frames, names=["_kind", PANEL, "Group", "_step"]).reset_index()
    present, panels = [each for each in shown if each in {*rows["Group"]}], []
    for kind, (across, up) in AXES.items():
        x, y = number("Across", across, domain=[0, 1]), number("Up", up, domain=[0, 1])
        ends = {"data": {"values": [{"Across": 0, "Up": 0}, {"Across": 1, "Up": 1}]}}
        diagonal = ends | layer(
            {"type": "line", "color": chart.GREY, "strokeWidth": 1, "aria": False}, x=x, y=y
        )
        marks = [diagonal] * (up != "Precision") + chart.lines(
            x, y, "Group", present, order={"field": "_step"}
        )
        panels += [
            panel(*marks, of=each, height=190)
            for each in rows.loc[rows["_kind"] == kind, PANEL].unique()
        ]
    return Chart(
        "ROC, precision-recall and calibration by group",
        paragraph(
            "Over the test rows of the parties that have a model of their own."
            if view.has_unlabelled
            else "Over all parties' test rows.",
            "In ROC and precision, higher is better.",
            "In calibration, a group above the diagonal has the outcome more often than predicted."
            * bool((rows["_kind"] == "Calibration").any()),
            (
                f"Only the {len(present)} largest groups are drawn."
                if len(present) > 1
                else "Only the largest group is drawn."
            )
            * (len(present) < len(view.groups)),
        ),
        rows,
        panels,
    )


def decision_curves(view: ReportView) -> Chart | None:
    """Net benefit at each threshold, for everyone and for the largest groups."""
    table = view.table("decision_curves", model=None, attribute=None, party=POOLED)
    if table.empty or view.model not in {*table["model"]}:
        return None
    # The pool's curve for training alone is of other people if some party has no baseline.
    paired = STANDALONE in {*table["model"]} and not view.has_unlabelled
    models = {"Joined": view.model, "Alone": STANDALONE} if paired else {"Model": view.model}
    cells = [(POOLED, POOLED), *((view.attribute, g) for g in view.groups[: chart.MOST_GROUPS])]
    frames = {}
    for attribute, group in cells:
        own = table[(table["attribute"] == attribute) & (table["group"] == group)]
        by_model = {name: own[own["model"] == model] for name, model in models.items()}
        title = "Everyone" if attribute == POOLED else f"{view.name}: {group}"
        lines = {name: rows[["threshold", "net_benefit"]] for name, rows in by_model.items()}
        lines[TREAT_ALL] = next(iter(by_model.values()))[["threshold", "treat_all"]]
        for name, points in lines.items():
            frames[title, name] = 100 * points.set_axis([THRESHOLD, NET_BENEFIT], axis=1)
    rows = pd.concat(frames, names=[PANEL, "Model", None]).reset_index([PANEL, "Model"])
    if not (highest := rows[NET_BENEFIT].max()) > 0:
        return None
    # Treating all falls without end, and past the last threshold of any use every curve is flat.
    last = rows.loc[rows[NET_BENEFIT] > WORTH_DRAWING * highest, THRESHOLD].max()
    rows = rows[rows[THRESHOLD] <= max(last, 10)].reset_index(drop=True)
    x = number(THRESHOLD, zero=True)
    y = number(NET_BENEFIT, domain=[-0.15 * highest, 1.05 * highest], nice=False)
    line, dots = chart.lines(x, y, "Model", [*models, TREAT_ALL])
    marks = (
        line | {"mark": {"type": "line", "clip": True}},
        dots | {"mark": dots["mark"] | {"clip": True}},
    )
    return Chart(
        "Decision curves by group",
        paragraph(
            "Over all parties' test rows, with everyone flagged whose risk reaches the threshold.",
            "Net benefit is the cases found, less the false alarms times the threshold's odds.",
            "A model is of use where it beats both treating all and treating none, which is 0.",
            "Training alone is left out, since not every party has a model of its own."
            * view.has_unlabelled,
            f"Only the {chart.MOST_GROUPS} largest groups are drawn."
            * (len(view.groups) > chart.MOST_GROUPS),
        ),
        rows,
        [panel(chart.rule_at(y=0), *marks, of=each, height=190) for each in rows[PANEL].unique()],
    )


def operating_points(scores: pd.DataFrame) -> tuple[Array, Array, Array]:
    """False-positive rate, recall and precision as the threshold falls through the bins."""
    falling = scores.sort_values("score", ascending=False)
    right, wrong = (np.append(0, falling[name].cumsum()) for name in ("favourable", "unfavourable"))
    return ratio(wrong, wrong[-1]), ratio(right, right[-1]), ratio(right, right + wrong)


def _curves(scores: pd.DataFrame) -> list[tuple[Array, Array]]:
    false_positives, recall, precision = operating_points(scores)
    risks, events = scores["score"].to_numpy(), scores["favourable"].to_numpy()
    rows, bins = events + scores["unfavourable"].to_numpy(), (risks * CALIBRATION_BINS).astype(int)
    size, predicted, observed = (np.bincount(bins, each) for each in (rows, rows * risks, events))
    people = scores.filter(like="_rows").sum(axis=1) if "favourable_rows" in scores else rows
    size[np.bincount(bins, people) < FEWEST_TO_CALIBRATE] = np.nan
    return [(false_positives, recall), (recall, precision), (predicted / size, observed / size)]
