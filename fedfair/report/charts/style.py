"""What all the figures share: size, a colour-blind-safe palette, and a few marks."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from fedfair.report.words import printable

# Okabe and Ito's palette. Every use of colour is doubled by a shape, a dash or a position.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PINK, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A929B", "#1F2933"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, INK, GREY]
MARKERS = "osD^vPX*"
DASHES = ["-", "--", "-.", ":"]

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
        each.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def legend(figure: Figure, *panels: Axes, **look: Any) -> None:
    """One legend above all panels, from the labelled marks in these."""
    found: dict[str, Any] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        found |= dict(zip(labels, handles, strict=True))
    if found:
        figure.legend(
            list(found.values()), list(found), loc="outside upper center", **{"ncols": 4} | look
        )


def short(name: str, most: int = 22) -> str:
    name = printable(name)
    name = name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
    return f" {name}" if name.startswith("_") else name  # a legend hides a leading underscore


def name_ticks(axes: Axes, names: Sequence[str], otherwise: str, inches: float = 8) -> None:
    """Name the parties along an axis of this length: level if they fit, or else turned."""
    axes.set_xlim(-0.6, len(names) - 0.4)
    if len(names) > MOST_NAMED:
        axes.set(xticks=[], xlabel=otherwise)
        return
    size = 9 if len(names) <= 30 else 7.5
    room = int(72 * inches / len(names) / (0.68 * size)) - 1  # letters under one party
    labels, turn = [short(name) for name in names], 0
    longest = max(map(cell_len, labels))
    if room >= 10:
        labels = [textwrap.fill(short(name, 2 * room), room) for name in names]
    elif room < longest <= 2 * room:
        labels = ["\n" * (at % 2) + label for at, label in enumerate(labels)]
    elif room < longest:
        turn = 90
        make_room(axes, labels)
    axes.set_xticks(range(len(names)), labels, rotation=turn, fontsize=size)
    axes.tick_params(axis="x", length=2)


def make_room(axes: Axes, turned: Sequence[str]) -> None:
    """Heighten the figure, so that names set on end do not squash the plot."""
    if figure := axes.get_figure(root=True):
        figure.set_figheight(figure.get_figheight() + 0.05 * max(map(cell_len, turned)))


def round_axis(axes: Axes) -> None:
    axes.set_xlabel("Round")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def intervals(axes: Axes, rows: pd.DataFrame, value: str, scale: float, **look: Any) -> None:
    """Dots with whiskers, placed by the rows' index."""
    if len(rows):
        low, high = rows["low"] * scale, rows["high"] * scale
        width = min(1.2, look["markersize"] / 4)
        axes.vlines(rows.index, low, high, colors=look["color"], alpha=0.55, linewidth=width)
        axes.plot(rows.index, rows[value] * scale, linestyle="", **look)


def dot_size(count: int) -> float:
    return float(np.clip(35 / np.sqrt(max(count, 1)), 2, 7))


def scatter(axes: Axes, x: pd.Series, y: pd.Series, named: Sequence[str] = ()) -> None:
    """One dot for each index that both series know, with some of them named."""
    both = pd.concat([x, y], axis=1, keys=["x", "y"]).dropna()
    axes.plot(
        both["x"], both["y"], "o", color=BLUE, alpha=0.65, markersize=dot_size(len(both)), mew=0
    )
    axes.margins(0.08)
    for name in both.index.intersection(named):
        left = both["x"][name] > (both["x"].min() + both["x"].max()) / 2
        axes.plot(*both.loc[name], "o", color=INK, fillstyle="none", markersize=7)
        axes.annotate(
            short(name, 16),
            tuple(both.loc[name]),
            xytext=(-7 if left else 7, 4),
            textcoords="offset points",
            ha="right" if left else "left",
            fontsize=8,
            bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 1},
            in_layout=False,
        )


def zero_line(axes: Axes) -> None:
    axes.axhline(0, color=INK, linewidth=0.7, zorder=0)


def with_r(title: str, r: float) -> str:
    return title if pd.isna(r) else f"{title} (r = {r:z.2f})".replace("= -", "= \N{MINUS SIGN}")
