"""Vega-Lite to SVG and PDF, in a process of its own, since vl-convert blocks all threads."""

import json
import re
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
import vl_convert

from fedfair.base.processes import child, failure, head_start, usable_cores

Files = tuple[bytes, bytes]
MOST_DRAWERS = 2  # each takes 200 MB
# vl-convert reopens a system font for each letter, which doubles its time. Its own has these.
OWN_FONT_ONLY = {"FONTCONFIG_FILE": str(Path(__file__).parents[1] / "templates" / "fonts.conf")}
IN_OWN_FONT = re.compile("[\x00-\u017f\u2013\u2014\u2018-\u201e\u2026\u2190\u2192\u2212]*")


def drawers() -> int:
    """How many processes should draw at once."""
    return min(usable_cores(), MOST_DRAWERS)


def warming_up() -> AbstractContextManager[None]:
    """For a block that will draw soon, and leaves other cores idle until then."""
    return head_start(__name__, drawers() if usable_cores() > 1 else 0, OWN_FONT_ONLY)


def drawn(specs: list[dict[str, Any]]) -> list[Files]:
    """The SVG and the PDF of each Vega-Lite specification, drawn in one child process."""
    asked = json.dumps(specs, ensure_ascii=False)
    fonts = OWN_FONT_ONLY if IN_OWN_FONT.fullmatch(asked) else {}
    with child(__name__, environment=fonts, talks=True) as process:
        said, _ = process.communicate(asked.encode(errors="replace"))
    if process.returncode:
        raise failure(process.returncode)
    return msgspec.msgpack.decode(said, type=list[Files])


def _files(spec: dict[str, Any]) -> Files:
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return svg.encode(), vl_convert.svg_to_pdf(svg)


if __name__ == "__main__":
    _files({"data": {"values": [{}]}, "mark": "point"})  # the first chart takes half a second
    if asked := sys.stdin.buffer.read():
        sys.stdout.buffer.write(msgspec.msgpack.encode(list(map(_files, json.loads(asked)))))
