"""What the model's inner representation still says about the group."""

import pandas as pd

from fedfair.report.charts import chart
from fedfair.report.charts.chart import PANEL, Chart, layer, number, panel
from fedfair.report.view import ReportView

MOST_MODELS = 6


def by_group(view: ReportView) -> Chart | None:
    """Where each group's test rows lie in a model's representation, drawn in two dimensions."""
    if (cells := view.table("pictures", model=None)).empty:
        return None
    aucs = view.table("probes", model=None).groupby("model", sort=False)["probe_auc"].mean()
    models = [model for model in aucs.index if model not in view.baselines][:MOST_MODELS]
    titles, shown = (
        {m: f"{m}: probe AUC {aucs[m]:.2f}" for m in models},
        view.groups[: chart.MOST_GROUPS],
    )
    cells = cells[cells["model"].isin(models) & cells["group"].isin(shown)]
    rows = pd.DataFrame({PANEL: cells["model"].map(titles), "Group": cells["group"]})
    rows = rows.assign(Across=cells["x"], Up=cells["y"], Rows=cells["rows"])
    rows["_x"] = cells["x"] + 0.2 * (-1) ** cells["group"].map(shown.index)
    places = {k: number(name) | {"axis": None} for k, name in (("x", "_x"), ("y", "Up"))}
    size = number("Rows", type="sqrt", range=[4, 70]) | {"legend": None}
    dots = layer(
        {"type": "point", "opacity": 0.55},
        size=size,
        **places,
        **chart.kinds("Group", shown, "shape"),
    )
    return Chart(
        "The representation, by group",
        "The first seed's test rows on the representation's two main axes; a larger mark is more "
        "rows. Groups that overlap here may still differ in other directions, so trust the probe.",
        rows,
        [panel(dots, of=each) for each in rows[PANEL].unique()],
    )
