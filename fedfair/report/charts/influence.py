"""Whose updates did it?"""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from fedfair.report.charts import style
from fedfair.report.charts.style import Chart
from fedfair.report.focus import Focus
from fedfair.report.words import count

PAIRS = 10  # of each sign, in the graph
TRACKED = 5  # parties at each end, in the cumulative chart
DIVERGING = LinearSegmentedColormap.from_list("influence", [style.VERMILION, "white", style.BLUE])
SHADES = colormaps["cividis"].with_extremes(bad="white")
DIRECTION = "← widens · narrows →"


def _label(focus: Focus, unit: str = "points per round") -> str:
    return f"Influence{focus.approximate}\nin {unit}"


def ranking(focus: Focus) -> Chart | None:
    if (rows := focus.sources).empty:
        return None
    figure, (axes,) = style.panels(height=2.9)
    flagged, scale = rows["flagged"].fillna(False), 100 / focus.rounds
    size = style.dot_size(len(rows))
    style.intervals(
        axes, rows[~flagged], "influence", scale, color=style.GREY, marker="o", markersize=size
    )
    if flagged.any():
        look = {
            "color": style.VERMILION,
            "marker": "v",
            "markersize": max(size, 5),
            "label": "stands out",
        }
        style.intervals(axes, rows[flagged], "influence", scale, **look)
        axes.legend(loc="lower right")
    style.zero_line(axes)
    style.name_ticks(axes, rows["party"], f"{len(rows)} parties, ranked")
    axes.set_ylabel(f"{_label(focus)}\n{DIRECTION}")
    return Chart(
        f"The effect of each party's updates on everyone's gap{focus.approximate}",
        "Below the line, the party's update made the gap wider in an average round than it would "
        "have been without it. Effects are relative to the other parties', so some always lie "
        "below. Whiskers, given several seeds, cover the luck of training only.",
        figure,
    )


def graph(focus: Focus) -> Chart | None:
    if focus.sources.empty or focus.only_pooled:
        return None
    pairs = focus.pairs.stack().dropna().sort_values(kind="stable")
    pairs = pairs[[source != target for source, target in pairs.index]]
    pairs = pd.concat([pairs[pairs < 0].head(PAIRS), pairs[pairs > 0].tail(PAIRS)])
    if pairs.empty:
        return None
    figure, (axes,) = style.panels(height=3.2)
    places = []
    for level, height in enumerate((1, 0)):
        names = pairs.groupby(level=level).mean().sort_values(kind="stable").index
        places.append(pd.Series((np.arange(len(names)) + 0.5) / len(names), names))
        dots = axes.scatter(
            places[-1],
            [height] * len(names),
            s=170,
            c=100 * focus.bias.reindex(names),
            cmap=SHADES,
            vmin=100 * focus.bias.min(),
            vmax=100 * focus.bias.max(),
            edgecolors=style.INK,
            plotnonfinite=True,
            zorder=3,
        )
        labels, turn = [style.short(name) for name in names], 0
        if max(map(len, labels)) * len(labels) > 85:
            turn = 90
            style.make_room(axes, labels)
        for name, x in places[-1].items():
            offset = {"xytext": (0, 10 if height else -10), "va": "bottom" if height else "top"}
            look = {"textcoords": "offset points", "ha": "center", "rotation": turn, "fontsize": 8}
            axes.annotate(style.short(name), (x, height), **offset, **look)
    for (source, target), value in pairs.items():
        colour, dashes = (style.VERMILION, "-") if value < 0 else (style.BLUE, "--")
        width = 0.5 + 2.5 * abs(value) / pairs.abs().max()
        axes.plot(
            [places[0][source], places[1][target]], [1, 0], dashes, c=colour, lw=width, alpha=0.7
        )
    axes.set(xlim=(0, 1), ylim=(-0.08, 1.08), xticks=[], frame_on=False)
    axes.set_yticks([1, 0], ["Updates from", "Felt by"])
    axes.tick_params(length=0)
    figure.colorbar(dots, label="Gap alone (points)", shrink=0.8)
    return Chart(
        f"The strongest pairs{focus.approximate}",
        f"Up to {PAIRS} pairs each way. Solid lines widen the lower party's gap and dashed lines "
        "narrow it; thicker is stronger. A dot's shade is that party's gap when it trains alone, "
        "or white if that is unknown.",
        figure,
    )


def matrix(focus: Focus) -> Chart | None:
    if (ranked := focus.sources).empty or focus.only_pooled:
        return None
    order = list(dict.fromkeys([*ranked["party"], *focus.parties]))
    values = focus.pairs.reindex(index=ranked["party"], columns=order)
    figure, (axes,) = style.panels(height=min(6.5, 2.8 + 0.12 * len(order)))
    reach = float(np.nanquantile(values.abs(), 0.995)) or 1.0
    image = axes.imshow(
        values,
        cmap=DIVERGING.with_extremes(bad="#DDE1E6"),
        norm=CenteredNorm(halfrange=reach),
        aspect="auto",
        interpolation="none",
    )
    style.name_ticks(axes, order, "", inches=5.5)
    axes.set(xlabel="Felt by", ylabel="Updates from", xlim=(-0.5, len(order) - 0.5), yticks=[])
    if len(values) <= style.MOST_NAMED:
        labels = [style.short(name) for name in values.index]
        axes.set_yticks(range(len(values)), labels, fontsize=9 if len(values) <= 20 else 6.5)
    figure.colorbar(image, label=f"{_label(focus)}\n{DIRECTION}", shrink=0.8)
    return Chart(
        f"Every pair{focus.approximate}",
        "A row of one colour means that a party's updates move everyone the same way. "
        "Parties are in ranked order; grey marks one that cannot measure the gap.",
        figure,
    )


def against_bias(focus: Focus) -> Chart | None:
    if (ranked := focus.sources).empty or len(focus.bias) < 2:
        return None
    figure, (left, right) = style.panels(2)
    influence = 100 * ranked.set_index("party")["influence"] / focus.rounds
    style.scatter(left, 100 * focus.bias, influence, [influence.index[0], influence.index[-1]])
    title = style.with_r("Against bias", focus.correlation("influence"))
    left.set(title=title, xlabel="Gap alone (points)", ylabel=_label(focus))

    running = focus.table("cumulative_influence").pivot(
        index="round", columns="source", values=focus.metric
    )
    each = min(TRACKED, len(focus.bias) // 2)
    ends = {
        "widest": (focus.bias.index[-each:], {"color": style.VERMILION}),
        "narrowest": (focus.bias.index[:each], {"color": style.BLUE, "linestyle": "--"}),
    }
    for end, (parties, look) in ends.items():
        lines = right.plot(100 * running.reindex(columns=parties), linewidth=1.2, **look)
        lines[0].set_label(f"{count(each, 'party', 'parties')} with the {end} gap alone")
    right.set(title="Summed over rounds", ylabel=_label(focus, "points"))
    style.round_axis(right)
    style.legend(figure, right)
    for axes in (left, right):
        style.zero_line(axes)
    return Chart(
        f"Does a party's own bias spread to the others?{focus.approximate}",
        "On the left, a falling trend means that the updates of more biased parties widen "
        "everyone's gap. On the right, a steady slope means that they do so all through training.",
        figure,
    )
