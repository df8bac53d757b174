"""Vega-Lite to SVG and PDF, in a process of its own, since vl-convert blocks all threads."""

import json
import sys
from typing import Any

import msgspec
import vl_convert

from fedfair.base.processes import child, failure

Files = tuple[bytes, bytes]


def drawn(specs: list[dict[str, Any]]) -> list[Files]:
    with child(__name__, talks=True) as process:
        said, _ = process.communicate(json.dumps(specs).encode())
    if process.returncode:
        raise failure(process.returncode)
    return msgspec.msgpack.decode(said, type=list[Files])


def _files(spec: dict[str, Any]) -> Files:
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return svg.encode(), vl_convert.svg_to_pdf(svg)


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    sys.stdout.buffer.write(msgspec.msgpack.encode([_files(each) for each in asked]))
