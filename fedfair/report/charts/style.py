"""What all the figures share: size, a colour-blind-safe palette, and a few marks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette. Every use of colour is doubled by a shape, a dash or a position.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PINK, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A929B", "#1F2933"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, INK, GREY]
MARKERS = "osD^vPX*"

WIDTH = 9.0  # inches
MOST_NAMED = 60  # parties on an axis
MOST_GROUPS = 4  # in one panel of curves

RC: dict[Any, Any] = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,  # a dollar in a name is a dollar
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedfair",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.6,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
}


class Chart(NamedTuple):
    title: str
    reading: str  # how to read it
    figure: Figure


def panels(
    columns: int = 1, rows: int = 1, height: float = 3.1, **shared: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for each in axes:
        each.locator_params(nbins=5)
    return figure, axes


def legend(figure: Figure, axes: Axes) -> None:
    """One legend above all panels, from the lines in this one."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=min(max(len(labels), 1), 5))


def short(name: str, most: int = 22) -> str:
    name = name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
    return f" {name}" if name.startswith("_") else name  # a legend hides a leading underscore


def name_ticks(axes: Axes, names: Sequence[str], otherwise: str) -> None:
    axes.set_xlim(-0.8, len(names) - 0.2)
    if len(names) > MOST_NAMED:
        axes.set(xticks=[], xlabel=otherwise)
        return
    labels = [short(name) for name in names]
    size = 9 if len(names) <= 30 else 7
    upright = max(map(len, labels)) * len(names) * size <= 740
    axes.set_xticks(range(len(names)), labels, rotation=0 if upright else 90, fontsize=size)
    axes.tick_params(axis="x", length=0)


def intervals(axes: Axes, rows: pd.DataFrame, value: str, scale: float, **look: Any) -> None:
    """Dots with whiskers, placed by the rows' index."""
    if len(rows):
        low, high = rows["low"] * scale, rows["high"] * scale
        axes.vlines(rows.index, low, high, colors=look["color"], alpha=0.55, linewidth=1.2)
        axes.plot(rows.index, rows[value] * scale, linestyle="", **look)


def dot_size(count: int) -> float:
    return float(np.clip(35 / np.sqrt(max(count, 1)), 2, 7))


def scatter(axes: Axes, x: pd.Series, y: pd.Series, named: Sequence[str] = ()) -> None:
    """One dot for each index that both series know, with some of them named."""
    both = pd.concat([x, y], axis=1, keys=["x", "y"]).dropna()
    axes.plot(
        both["x"], both["y"], "o", color=BLUE, alpha=0.65, markersize=dot_size(len(both)), mew=0
    )
    for name in both.index.intersection(named):
        left = both["x"][name] > both["x"].mean()
        axes.annotate(
            short(name),
            tuple(both.loc[name]),
            xytext=(-5 if left else 5, 3),
            textcoords="offset points",
            ha="right" if left else "left",
            fontsize=8,
        )


def zero_line(axes: Axes) -> None:
    axes.axhline(0, color=INK, linewidth=0.7, zorder=0)


def with_r(title: str, r: float) -> str:
    return title if pd.isna(r) else f"{title} (r = {r:z.2f})"
