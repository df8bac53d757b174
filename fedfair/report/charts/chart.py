"""A chart: its rows, which are also its table, and how Vega-Lite is to draw them.

The page and the files under `figures` are drawn from this one definition. Columns have the names
and the units that a reader sees. No user's text is ever a field's name or part of an expression.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.text import printable

Spec = dict[str, Any]

# Okabe and Ito's palette, which reads on white and on black. Shapes or dashes double each colour.
BLUE, VERMILION, GREEN, ORANGE = "#2383C4", "#D55E00", "#009E73", "#E69F00"
PINK, SKY, OLIVE, GREY = "#CC79A7", "#56B4E9", "#A39B1E", "#848D97"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, OLIVE, GREY]
SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "triangle-right"]
DASHES = [[1, 0], [6, 3], [6, 2, 1, 2], [1, 2]]
MOST_NAMED = 60  # on an axis
MOST_GROUPS = 4  # in one panel of curves
HEIGHT = 220
PANEL = "Panel"

CONFIG: Spec = {
    "font": "Liberation Sans, Arial, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 13, "fontWeight": 600, "frame": "group"},
    "axis": {
        **{"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"},
        **{"gridColor": GREY, "gridOpacity": 0.2, "domainColor": GREY, "tickColor": GREY},
    },
    "axisQuantitative": {"tickCount": 5},
    "legend": {"orient": "bottom", "labelFontSize": 12, "titleFontSize": 12, "labelLimit": 260},
    "point": {"filled": True, "size": 55, "opacity": 0.9},
    "line": {"strokeWidth": 1.8},
    "mark": {"color": BLUE},
}


class Chart(NamedTuple):
    """A chart's caption, its rows, and a Vega-Lite specification for each of its panels."""

    title: str
    reading: str  # how to read it
    rows: pd.DataFrame
    panels: list[Spec]
    one_legend: bool = False  # whether a file has one for all panels, which then come in pairs

    @property
    def table(self) -> pd.DataFrame:
        """Columns that only place a mark start with an underscore."""
        return self.rows[[name for name in self.rows if not name.startswith("_")]]

    def embedded(self) -> Spec:
        """The chart as JSON for a page, whose script draws it at the reader's width."""
        return {"title": self.title, "panels": self.panels} | by_column(self.rows)

    def whole(self, note: str) -> Spec:
        """For a file, with the panels side by side."""
        columns, values = min(len(self.panels), 2 if self.one_legend else 3), self.embedded()
        panels = [each | {"width": 660 // columns} for each in self.panels]
        rows = [dict(zip(values["columns"], row, strict=True)) for row in values["rows"]]
        sharing = "shared" if self.one_legend else "independent"
        apart = dict.fromkeys(("color", "shape", "strokeDash", "size"), sharing)
        title = (
            {"title": {"text": note, "fontSize": 10, "color": GREY, "anchor": "end"}}
            if note
            else {}
        )
        layout = {"concat": panels, "columns": columns, "resolve": {"scale": apart}}
        return {"data": {"values": rows}, "config": CONFIG, **layout, **title}


def by_column(rows: pd.DataFrame, digits: int = 5) -> Spec:
    """As JSON can hold them."""
    cells = json.loads(rows.to_json(orient="values", double_precision=digits))
    shown = [[printable(each) if isinstance(each, str) else each for each in row] for row in cells]
    return {"columns": list(rows), "rows": shown}


def panel(*layers: Spec, of: str = "", title: str = "", height: float = HEIGHT) -> Spec:
    """Of the rows whose PANEL is `of`, or of all."""
    only = {"transform": [among(PANEL, [of])]} if of else {}
    heading = {"title": {"text": short(title or of, 44)}} if title or of else {}
    return {"layer": list(layers), "height": height, **only, **heading}


def among(column: str, values: Sequence[str]) -> Spec:
    """A Vega-Lite filter that keeps the rows whose `column` has one of these values."""
    return {"filter": {"field": column, "oneOf": list(map(printable, values))}}


def layer(mark: str | Spec, only: Spec | None = None, **encoding: Spec) -> Spec:
    """One kind of mark with its encodings. `only` is a filter on its rows, from `among`."""
    return {"mark": mark, "encoding": encoding} | ({"transform": [only]} if only else {})


def number(column: str, title: str | list[str] | None = None, **scale: Any) -> Spec:
    """The encoding of a numeric column. Further keywords are settings of its Vega-Lite scale."""
    return {
        "field": column,
        "type": "quantitative",
        "title": title or column,
        "scale": {"zero": False} | scale,
    }


def rounds() -> Spec:
    """The encoding of the column Round, with ticks at whole numbers only."""
    return number("Round", nice=False) | {"axis": {"tickMinStep": 1, "format": "d"}}


def names(column: str, count: int = 0) -> Spec:
    """An axis in the rows' order."""
    axis = {"labelLimit": 130, "labels": count <= MOST_NAMED, "ticks": False, "labelPadding": 6}
    return {"field": column, "type": "nominal", "sort": None, "title": None, "axis": axis}


def tall(count: int) -> float:
    """The height that gives each of so many names a line."""
    return count * (24 if count <= 20 else 14) if count <= MOST_NAMED else 400


def kinds(
    column: str, present: Sequence[str] | Mapping[str, int], *channels: str, legend: bool = True
) -> Spec:
    """Encodings that tell these values apart. A mapping gives each its place in the palette."""
    places = (
        present if isinstance(present, Mapping) else {each: at for at, each in enumerate(present)}
    )
    looks: dict[str, list[Any]] = {"color": PALETTE, "shape": SHAPES, "strokeDash": DASHES}
    return {
        channel: {
            "field": column,
            "type": "nominal",
            "legend": {"title": None, "columns": 3} if legend else None,
            "scale": {
                "domain": list(map(printable, places)),
                "range": [looks[channel][at % len(looks[channel])] for at in places.values()],
            },
        }
        for channel in ("color", *channels)
    }


def lines(
    x: Spec,
    y: Spec,
    column: str,
    present: Sequence[str],
    legend: bool = True,
    size: float = 6,
    **more: Spec,
) -> list[Spec]:
    """A line for each of these values, with a mark for the reader to point at."""
    looks = kinds(column, present, "strokeDash", legend=legend)
    for each in looks.values() if legend else ():
        each["legend"] |= {"symbolType": "stroke", "symbolSize": 400}
    dots = {"type": "point", "size": size, "filled": False, "strokeWidth": 2}
    return [layer("line", x=x, y=y, **looks, **more), layer(dots, x=x, y=y, color=looks["color"])]


def rule_at(**place: float) -> Spec:
    """A grey reference line across a panel, as in `rule_at(x=0)`."""
    encoding = {channel: {"datum": value} for channel, value in place.items()}
    return {"data": {"values": [{}]}} | layer(
        {"type": "rule", "color": GREY, "aria": False}, **encoding
    )


def whiskers(y: Spec, value: Spec, **look: Spec) -> list[Spec]:
    """Dots with their intervals, from the columns Low and High."""
    colour = {"color": look["color"]} if look else {}
    ends = {"x": value | {"field": "Low"}, "x2": {"field": "High"}}
    return [layer("point", y=y, x=value, **look), layer("rule", y=y, **ends, **colour)]


def extent(values: pd.Series | pd.DataFrame) -> list[float]:
    """For panels that share a scale."""
    return [float(np.nanmin(values)), float(np.nanmax(values))]


def short(name: str, most: int = 22) -> str:
    """The name in at most so many characters, with an ellipsis in place of its middle."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def with_r(title: str, r: float) -> str:
    """The title, followed by a correlation if that is known."""
    return title if pd.isna(r) else f"{title} (r = {r:z.2f})".replace("= -", "= \N{MINUS SIGN}")
