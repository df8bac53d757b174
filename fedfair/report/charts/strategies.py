"""What fixes it, and at what cost in accuracy?"""

import pandas as pd

from fedfair.base.table_rows import marked
from fedfair.base.text import paragraph
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, Spec, layer, number, panel
from fedfair.report.sentences.sweeps import full_name
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

GAP, ACCURACY = "Gap (points)", "Accuracy (%)"
FRONTED = ("dp_gap", "eo_gap", "opportunity_gap", "accuracy_gap")
RINGS = "A ring marks each model that validation rows chose."


def trade_off(view: ReportView) -> Chart | None:
    """Each model's accuracy against its gap. None if there is one strategy, or `front` is drawn."""
    points, variants = (
        view.compared()[["gap", "accuracy"]].dropna(),
        view.result.experiment.variants,
    )
    if len(view.result.strategies) < 2 or points.empty or len(view.table("front")):
        return None
    families = [variants[m].family if m in variants else model_name(m) for m in points.index]
    chosen = points.index.isin(marked(view.result.sweep, "chosen")["model"])
    rows = pd.DataFrame({"Strategy": families, "Model": points.index.map(model_name)})
    rows[[GAP, ACCURACY]], rows["_chosen"] = 100 * points.to_numpy(), chosen.astype(str)
    return Chart(
        f"Accuracy against the gap by {view.name}",
        paragraph(
            "Up and to the left is better. The positions are from test rows.",
            RINGS * bool(chosen.any()),
        ),
        rows,
        [panel(*_points(rows, f"{view.short[view.metric]} (points)"), height=300)],
    )


def front(view: ReportView, condition: str = "") -> Chart | None:
    """Every model of a sweep on the test rows, with a panel of accuracy against each gap."""
    if (table := view.table("front", model=None, metric=None, condition=condition)).empty:
        return None
    gaps = list(dict.fromkeys([view.metric, *FRONTED]))
    table = table[table["metric"].isin(gaps)].dropna(subset=["pooled_gap", "accuracy"])
    if table.empty:
        return None
    models = list(map(full_name, table["model"], table["tuned"]))
    rows = pd.DataFrame(
        {
            PANEL: table["metric"].map(view.titles),
            "Strategy": table["strategy"].map(model_name),
            "Model": models,
        }
    )
    rows[[GAP, ACCURACY]] = 100 * table[["pooled_gap", "accuracy"]]
    swept = table.groupby(["metric", "strategy"])["model"].transform("size") > 1
    swept &= ~table["model"].isin([STANDALONE, CENTRALIZED])  # no rule chooses among baselines
    rows["_chosen"], rows["_front"] = (
        (table["chosen"] & swept).astype(str),
        table["on_front"].astype(str),
    )
    x, y = number(GAP, "Pooled gap (points)", zero=True), number(ACCURACY)
    steps = {"type": "line", "interpolate": "step-after", "color": chart.GREY, "strokeWidth": 1}
    marks = (
        layer(steps, chart.among("_front", ["True"]), x=x, y=y),
        *_points(rows, "Pooled gap (points)"),
    )
    return Chart(
        f"The front of accuracy against each gap by {view.name}",
        paragraph(
            "Over everyone's test rows. Each mark is one model, and the legend gives its strategy. "
            "Up and to the left is better.",
            "The grey line joins the models that no other beats on both."
            * bool(table.groupby("metric")["on_front"].sum().max() > 1),
            RINGS * bool((rows["_chosen"] == "True").any()),
        ),
        rows,
        [
            panel(*marks, of=view.titles[each], height=260)
            for each in gaps
            if each in {*table["metric"]}
        ],
    )


def _points(rows: pd.DataFrame, across: str) -> list[Spec]:
    x, y = number(GAP, across, zero=True), number(ACCURACY, padding=12)
    ring = {"type": "point", "filled": False, "size": 260, "color": chart.GREY, "strokeWidth": 1.5}
    looks = chart.kinds("Strategy", [*rows["Strategy"].unique()], "shape")
    return [
        layer(ring, chart.among("_chosen", ["True"]), x=x, y=y),
        layer({"type": "point", "size": 80}, x=x, y=y, **looks),
    ]
