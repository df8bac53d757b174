"""What fixes it, and at what cost in accuracy?"""

import pandas as pd

from fedfair.base.table_rows import marked
from fedfair.base.text import paragraph
from fedfair.report.charts import chart
from fedfair.report.charts.chart import Chart, Spec, layer, number, panel
from fedfair.report.text.words import model_name
from fedfair.report.view import ReportView

GAP, ACCURACY = "Gap (points)", "Accuracy (%)"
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


def _points(rows: pd.DataFrame, across: str) -> list[Spec]:
    x, y = number(GAP, across, zero=True), number(ACCURACY, padding=12)
    ring = {"type": "point", "filled": False, "size": 260, "color": chart.GREY, "strokeWidth": 1.5}
    looks = chart.kinds("Strategy", [*rows["Strategy"].unique()], "shape")
    return [
        layer(ring, chart.among("_chosen", ["True"]), x=x, y=y),
        layer({"type": "point", "size": 80}, x=x, y=y, **looks),
    ]
