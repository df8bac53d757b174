"""The groups themselves: who each party holds, and how the scores treat them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fedfair.arrays import Array, ratio
from fedfair.data.rows import POOLED
from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import model_name

CALIBRATION_BINS = 10
FEWEST_TO_CALIBRATE = 20  # rows in a bin
ACROSS = "False-positive rate", "Recall", "Predicted probability"
UP = "True-positive rate", "Precision", "Share favourable"


def make_up(focus: Focus) -> Chart | None:
    table = focus.table("make_up")
    if table.empty:
        return None
    shares = table.pivot(index="party", columns="group", values="share")[focus.groups].fillna(0)
    shares = shares.sort_values(focus.groups[0], kind="stable")
    rates = table.pivot(index="party", columns="group", values="favourable_rate").loc[shares.index]
    reading = "Each party's groups, stacked in the legend's order. "
    if focus.schema.classes:
        figure, panels = style.panels(height=2.6)
    else:
        figure, panels = style.panels(1, 2, height=4.4, sharex=True)
        size = style.dot_size(len(shares))
        for at, group in enumerate(focus.groups[: style.MOST_GROUPS]):
            look = {"color": style.PALETTE[at], "markersize": size}
            panels[1].plot(100 * rates[group].to_numpy(), style.MARKERS[at], **look)
        panels[1].set_ylabel("Favourable (%)")
        reading += (
            "Below, how often the largest groups have the favourable outcome in the party's own "
            "records, before any model. "
        )
    _stack(panels[0], shares)
    style.name_ticks(panels[-1], shares.index, f"{len(shares)} parties")
    style.legend(figure, panels[0])
    return Chart(
        "Who each party holds", reading + "Groups too small to report are left blank.", figure
    )


def classes(focus: Focus) -> Chart | None:
    rows = focus.table("classes").pivot(index="party", columns="class", values="rows")
    if not rows.any(axis=None):
        return None
    rows = rows[rows.sum().sort_values(ascending=False, kind="stable").index]
    figure, (axes,) = style.panels(height=2.9)
    _stack(axes, rows.div(rows.sum(axis=1), axis=0).fillna(0))
    style.name_ticks(axes, rows.index, f"{len(rows)} parties")
    style.legend(figure, axes, ncols=8)
    return Chart(
        "The classes that each party holds",
        "Stacked in the legend's order. A class with too few rows to report is left out.",
        figure,
    )


def _stack(axes: Axes, shares: pd.DataFrame) -> None:
    """A bar for each row, with the columns that the palette has no colour for merged."""
    if len(shares.columns) > (most := len(style.PALETTE)):
        rest = shares.iloc[:, most - 1 :].sum(axis=1).rename("(the rest)")
        shares = pd.concat([shares.iloc[:, : most - 1], rest], axis=1)
    edges, floor = np.arange(len(shares) + 1) - 0.5, np.zeros(len(shares))
    for colour, (name, share) in zip(style.PALETTE, shares.items(), strict=False):
        ceiling = floor + 100 * share.to_numpy()
        axes.stairs(
            ceiling, edges, baseline=floor, fill=True, color=colour, label=style.short(name)
        )
        floor = ceiling
    if len(shares) <= style.MOST_NAMED:
        axes.vlines(edges, 0, 100, color="white", linewidth=1)
    axes.set(ylabel="Share of rows (%)", ylim=(0, 100))
    axes.tick_params(axis="x", length=0)


def curves(focus: Focus) -> Chart | None:
    if focus.table("scores").empty:
        return None
    models = [*focus.baselines, focus.model]
    figure, flat = style.panels(len(models), 3, height=7, sharex=True, sharey=True)
    grid = flat.reshape(3, -1)
    widest = [
        party for party in list(focus.extremes)[:1] if len(focus.table("scores", party=party))
    ]
    whose = {POOLED: "-", **dict.fromkeys(widest, "--")}
    for column, model in zip(grid.T, models, strict=True):
        for party, dashes in whose.items():
            scores = focus.table("scores", model=model, party=party)
            for at, group in enumerate(focus.groups[: style.MOST_GROUPS]):
                look: dict[str, object] = {"color": style.PALETTE[at], "linestyle": dashes}
                if party == POOLED:
                    look |= {"label": style.short(group), "marker": style.MARKERS[at]}
                if len(rows := scores[scores["group"] == group]):
                    _draw_curves(column, rows, linewidth=1.2, markersize=3.5, **look)
        column[0].set_title(style.short(model_name(model)))
        for axes, label in zip(column, ACROSS, strict=True):
            axes.set(xlabel=label, xlim=(0, 1), ylim=(0, 1.02))
        for axes in column[::2]:
            axes.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.6)
    for axes, label in zip(grid[:, 0], UP, strict=True):
        axes.set_ylabel(label)
    style.legend(figure, grid[0, -1])
    dashed = "".join(f"; dashed, {party}, whose gap alone is widest" for party in widest)
    return Chart(
        "ROC, precision-recall and calibration by group",
        f"Solid lines are all parties together{dashed}. In the top two rows higher is better. "
        "In the bottom row, a group above the diagonal has the favourable outcome more often "
        f"than predicted. At most the {style.MOST_GROUPS} largest groups are drawn, and only where "
        "they have enough rows.",
        figure,
    )


def operating_points(scores: pd.DataFrame) -> tuple[Array, Array, Array]:
    """False-positive rate, recall and precision as the threshold falls through the bins."""
    falling = scores.sort_values("score", ascending=False)
    right, wrong = (np.append(0, falling[name].cumsum()) for name in ("favourable", "unfavourable"))
    return ratio(wrong, wrong[-1]), ratio(right, right[-1]), ratio(right, right + wrong)


def _draw_curves(column: list[Axes], scores: pd.DataFrame, **look: object) -> None:
    false_positives, recall, precision = operating_points(scores)
    rows = scores["favourable"] + scores["unfavourable"]
    bins = (scores["score"] * CALIBRATION_BINS).astype(int)
    size, predicted, observed = (
        values.groupby(bins).sum()
        for values in (rows, rows * scores["score"], scores["favourable"])
    )
    size = size.where(size >= FEWEST_TO_CALIBRATE)
    lines = (false_positives, recall), (recall, precision), (predicted / size, observed / size)
    for axes, (x, y) in zip(column, lines, strict=True):
        axes.plot(x, y, markevery=max(1, len(x) // 6))[0].set(**look)
