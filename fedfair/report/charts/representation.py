"""What the model's inner representation still says about the group."""

import numpy as np

from fedfair.metrics import PICTURE_BINS
from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import model_name

MOST_MODELS = 8


def by_group(focus: Focus) -> Chart | None:
    cells = focus.table("pictures", model=None)
    if cells.empty:
        return None
    aucs = focus.table("probes", model=None).groupby("model", sort=False)["probe_auc"].mean()
    models = [model for model in aucs.index if model not in focus.baselines][:MOST_MODELS]
    columns = min(len(models), 4)
    rows = -(-len(models) // columns)
    figure, panels = style.panels(max(columns, 2), rows, height=0.5 + 2.4 * rows)
    for axes, model in zip(panels, models, strict=False):
        for at, group in enumerate(focus.groups[: style.MOST_GROUPS]):
            own = cells[(cells["model"] == model) & (cells["group"] == group)]
            areas = 40 * np.sqrt(own["rows"] / own["rows"].max())
            nudge = 0.2 * (-1) ** at
            look = {"color": style.PALETTE[at], "marker": style.MARKERS[at], "linewidths": 0}
            axes.scatter(
                own["x"] + nudge, own["y"], areas, alpha=0.55, label=style.short(group), **look
            )
        limits = (-1, PICTURE_BINS)
        title = f"{style.short(model_name(model))}\nprobe AUC {aucs[model]:.2f}"
        axes.set(title=title, xticks=[], yticks=[], xlim=limits, ylim=limits)
    for axes in panels[len(models) :]:
        axes.set_axis_off()
    style.legend(figure, panels[0])
    return Chart(
        "The representation, by group",
        "The first seed's test rows on the representation's two main axes; a larger mark is more "
        "rows. Groups that overlap here may still differ in other directions, so trust the probe.",
        figure,
    )
