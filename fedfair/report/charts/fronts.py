"""Draws each method's front: its models that none of its others beats on accuracy and gap."""

from math import inf
from typing import NamedTuple

import pandas as pd

from fedfair.base.text import in_prose, paragraph
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, Spec, layer, number, panel
from fedfair.report.charts.strategies import ACCURACY, GAP, RINGS
from fedfair.report.sentences.sweeps import allowance, full_name, outside_budget, reference
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

FRONTED = ("dp_gap", "eo_gap", "opportunity_gap", "accuracy_gap")
GAP_ENDS, ACCURACY_ENDS = ["Gap, low", "Gap, high"], ["Accuracy, low", "Accuracy, high"]
FRONT = "On its front"
MOST_WITH_BARS = 4  # methods in one panel, beyond which their intervals hide their curves
FAR = 3  # points of accuracy between the budget and a model, beyond which curves are flattened
CURVES = (
    "A curve joins the models of a method that none of its others beats on both accuracy and gap. "
    "Its other models are faint. Up and to the left is better."
)


class Budget(NamedTuple):
    """The accuracy budget as a chart shows it. It is empty if the methods do not share one."""

    least: float = -inf  # accuracy on test rows, in percent
    line: tuple[Spec, ...] = ()
    reading: str = ""

    @property
    def lowest_drawn(self) -> float:
        """The accuracy below which a model would stretch the scale that the others share."""
        return self.least - FAR


def by_gap(view: ReportView, condition: str = "") -> Chart | None:
    """All methods' fronts together, with a panel of accuracy against each gap."""
    gaps = list(dict.fromkeys([view.metric, *FRONTED]))
    if (table := _points(view, condition, gaps)).empty:
        return None
    rows, budget = _rows(table), _budget(view, condition, table)
    rows.insert(0, PANEL, table["metric"].map(view.titles))
    far = rows[ACCURACY] < budget.lowest_drawn
    rows["_drawn"] = (~far).astype(str)
    x, y = number(GAP, "Pooled gap (points)", zero=True), number(ACCURACY, padding=12)
    looks = chart.kinds("Strategy", [*rows["Strategy"].unique()], "shape")
    for each in looks.values():
        each["legend"] |= {"symbolOpacity": 1}  # or it would be as faint as the faint marks
    if _methods(table)["strategy"].nunique() > MOST_WITH_BARS:
        marks = _curves(x, y, looks)
        notes = "The next chart has a panel for each method, with more detail."
    else:
        marks, notes = [*_bars(x, y, looks), *_curves(x, y, looks), _rings(x, y)], _notes(rows)
    marks = [*budget.line, *_only(marks, chart.among("_drawn", ["True"]))]
    left_off = in_prose(rows.loc[far, "Model"].unique(), 4)
    return Chart(
        f"The front of accuracy against each gap by {view.name}",
        paragraph(
            "Over everyone's test rows.",
            CURVES,
            budget.reading,
            f"Too far below the line to be drawn: {left_off}." * bool(far.any()),
            notes,
        ),
        rows,
        [
            panel(*marks, of=view.titles[each], height=260)
            for each in gaps
            if each in {*table["metric"]}
        ],
        one_legend=True,
    )


def by_method(view: ReportView, condition: str = "") -> Chart | None:
    """A panel for each method's front on the page's own gap. None if there is only one method."""
    table = _points(view, condition, [view.metric])
    if table.empty or (table := _methods(table))["strategy"].nunique() < 2:
        return None
    rows, outside = _rows(table), outside_budget(view, condition)
    budget = _budget(view, condition, table)
    apart = rows["Strategy"].isin(rows.loc[rows[ACCURACY] < budget.lowest_drawn, "Strategy"])
    across = f"Pooled {view.short[view.metric]} (points)"

    def of_method(strategy: str) -> Spec:
        own = rows["Strategy"] == strategy
        shown = rows[own | ~apart]
        ends = shown[[*GAP_ENDS, *ACCURACY_ENDS]].where(shown["_barred"] == "True", axis=0)
        x = number(GAP, across, domain=[0, chart.extent(ends[GAP_ENDS].join(shown[GAP]))[1]])
        low, high = chart.extent(ends[ACCURACY_ENDS].join(shown[ACCURACY]))
        y = number(ACCURACY, domain=[min(low, budget.least) if budget.line else low, high])
        y["scale"]["padding"] = 8
        grey = {"type": "line", "color": chart.GREY, "strokeWidth": 1, "opacity": 0.35}
        each_method = {"field": "Strategy", "type": "nominal"}
        others = [layer(grey, chart.among(FRONT, ["yes"]), x=x, y=y, detail=each_method)]
        marks = [*_bars(x, y, {}), *_curves(x, y, {}), _rings(x, y)]
        return panel(
            *budget.line,
            *_only(others, chart.among("Strategy", [*shown["Strategy"].unique()])),
            *_only(marks, chart.among("Strategy", [strategy])),
            title=strategy + ", outside the budget" * (strategy in outside),
            height=150,
        )

    longer = in_prose(rows.loc[apart, "Strategy"].unique(), 4)
    return Chart(
        f"Each method's front by {view.name}",
        paragraph(
            "Over everyone's test rows.",
            CURVES,
            "The grey curves are the other methods'.",
            budget.reading,
            _notes(rows),
            "The panels have the same scales"
            + f", except for longer ones for {longer}" * bool(apart.any())
            + ".",
        ),
        rows,
        list(map(of_method, rows["Strategy"].unique())),
    )


def undominated(gap: pd.Series, accuracy: pd.Series) -> pd.Series:
    """For each point, whether no other is at least as good in both, and better in one."""
    gaps, accuracies = gap.to_numpy(float), accuracy.to_numpy(float)
    as_good = (gaps <= gaps[:, None]) & (accuracies >= accuracies[:, None])
    return pd.Series(~(as_good & ~as_good.T).any(axis=1), gap.index)


def _points(view: ReportView, condition: str, gaps: list[str]) -> pd.DataFrame:
    """The rows of `front` that can be placed. A run that stored no intervals has empty ones."""
    if (table := view.table("front", model=None, metric=None, condition=condition)).empty:
        return table
    measured = ["level", "low", "high", "accuracy_low", "accuracy_high"]
    table = table.reindex(columns=list(dict.fromkeys([*table, *measured])))
    table["level"] = table["level"].fillna(table["pooled_gap"])
    return table[table["metric"].isin(gaps)].dropna(subset=["level", "accuracy"])


def _methods(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["model"].isin([STANDALONE, CENTRALIZED])]


def _rows(table: pd.DataFrame) -> pd.DataFrame:
    models = list(map(full_name, table["model"], table["tuned"]))
    rows = pd.DataFrame({"Strategy": table["strategy"].map(model_name), "Model": models})
    by_method = table.groupby(["metric", "strategy"])
    kept = pd.concat(undominated(own["level"], own["accuracy"]) for _, own in by_method)
    rows[FRONT] = kept.map({True: "yes", False: "no"})
    rows[[*GAP_ENDS, *ACCURACY_ENDS]] = (
        100 * table[["low", "high", "accuracy_low", "accuracy_high"]]
    )
    rows[[GAP, ACCURACY]] = 100 * table[["level", "accuracy"]]
    swept = by_method["model"].transform("size") > 1
    swept &= table.index.isin(_methods(table).index)  # no rule chooses among baselines
    rows["_chosen"] = (table["chosen"] & swept).astype(str)
    # The chosen model is the one that the leaderboard reports, even if test rows put it behind.
    rows["_barred"] = (kept | table["chosen"]).astype(str)
    return rows


def _notes(rows: pd.DataFrame) -> str:
    has_bars, has_rings = rows[GAP_ENDS[0]].notna().any(), (rows["_chosen"] == "True").any()
    return paragraph("Bars are 95% intervals." * bool(has_bars), RINGS * bool(has_rings))


def _only(layers: list[Spec], kept: Spec) -> list[Spec]:
    """The layers, with one more filter on their rows."""
    return [each | {"transform": [*each["transform"], kept]} for each in layers]


def _bars(x: Spec, y: Spec, looks: Spec) -> list[Spec]:
    """The intervals on both axes, for the models on a front and the chosen ones."""
    bar = {"type": "rule", "strokeWidth": 1, "opacity": 0.5, "color": chart.BLUE}
    only = chart.among("_barred", ["True"])
    colour = {"color": looks["color"]} if looks else {}
    (left, right), (bottom, top) = GAP_ENDS, ACCURACY_ENDS
    return [
        layer(bar, only, x=x | {"field": left}, x2={"field": right}, y=y, **colour),
        layer(bar, only, y=y | {"field": bottom}, y2={"field": top}, x=x, **colour),
    ]


def _curves(x: Spec, y: Spec, looks: Spec) -> list[Spec]:
    """The fronts, and the models on and behind them."""
    on, behind = chart.among(FRONT, ["yes"]), chart.among(FRONT, ["no"])
    colour = {"color": looks["color"]} if looks else {}
    return [
        layer({"type": "point", "size": 60}, on, x=x, y=y, **looks),
        layer({"type": "point", "size": 40, "opacity": 0.3}, behind, x=x, y=y, **looks),
        layer("line", on, x=x, y=y, **colour),
    ]


def _rings(x: Spec, y: Spec) -> Spec:
    ring = {"type": "point", "filled": False, "size": 220, "color": chart.GREY, "strokeWidth": 1.5}
    return layer(ring, chart.among("_chosen", ["True"]), x=x, y=y)


def _budget(view: ReportView, condition: str, table: pd.DataFrame) -> Budget:
    """The line that marks the accuracy budget, if the methods share one, and its explanation.

    The budget itself is the average party's accuracy on validation rows, which can be points away
    from accuracy over everyone's test rows. So the line is measured from the same model on these.
    """
    if (row := reference(view, condition)) is None:
        return Budget()
    own = table[(table["model"] == row["model"]) & (table["tuned"].fillna("") == row["tuned"])]
    if own.empty:
        return Budget()
    least = 100 * float(own["accuracy"].iloc[0] - view.experiment.accuracy_tolerance)
    if least < 100 * table["accuracy"].min() - FAR:
        return Budget(reading="The accuracy budget is far below every model, and is not drawn.")
    line = chart.rule_at(y=least)
    line["mark"] |= {"strokeDash": [5, 3], "strokeWidth": 1.5}
    reading = (
        f"The dashed line is the accuracy budget, {allowance(view)} below "
        f"{full_name(row['model'], row['tuned'])}. Validation rows decided which models are within "
        "it, so a model near the line can fall on its other side here."
    )
    return Budget(least, (line,), reading)
