"""Draw the charts, on every core, and save each as SVG and PDF."""

import base64
import gc
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import msgspec
from matplotlib.layout_engine import ConstrainedLayoutEngine

from fedfair.children import child, when_parent_ends
from fedfair.errors import RunError
from fedfair.report.charts import (
    benefit,
    groups,
    influence,
    mechanism,
    representation,
    strategies,
    style,
)
from fedfair.report.focus import Focus, focuses
from fedfair.results import Result

CHARTS: dict[str, Callable[[Focus], style.Chart | None]] = {
    "benefit-by-party": benefit.by_party,
    "benefit-spread": benefit.spread,
    "benefit-against-bias": benefit.against_bias,
    "bias-across-attributes": benefit.across_attributes,
    "make-up": groups.make_up,
    "classes": groups.classes,
    "curves": groups.curves,
    "source-ranking": influence.ranking,
    "influence-graph": influence.graph,
    "influence-matrix": influence.matrix,
    "influence-against-bias": influence.against_bias,
    "gap-by-round": mechanism.tug_of_war,
    "direct-effect": mechanism.direct_effect,
    "attributions": mechanism.all_inputs,
    "proxies": mechanism.proxies,
    "reliance": mechanism.reliance,
    "weights": mechanism.weights,
    "scaling": mechanism.scaling,
    "trade-off": strategies.trade_off,
    "representation": representation.by_group,
}


class Picture(NamedTuple):
    title: str
    reading: str
    source: str  # a data URL, so that the report is one file


def file_stems(names: list[str]) -> dict[str, str]:
    """A file name for each: safe on any system, and distinct even where case is ignored."""
    stems = [re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] for name in names]
    reserved = any(re.fullmatch(r"(?i)|con|prn|aux|nul|(com|lpt)\d", stem) for stem in stems)
    if not reserved and len({stem.lower() for stem in stems}) == len(stems):
        return dict(zip(names, stems, strict=True))
    return {name: f"{at + 1}-{stems[at]}".rstrip("-") for at, name in enumerate(names)}


@contextmanager
def drawing(questions: Sequence[Focus], workers: int) -> Iterator[list[dict[str, Picture | None]]]:
    """Other cores start on the charts while the block runs, and this one joins them after it.

    The list then holds every chart by name, for each attribute. One that cannot be drawn is None.
    """
    first = questions[0]
    pictures: list[dict[str, Picture | None]] = []
    (first.result.path / "figures").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as board, ExitStack() as stack:
        arguments = __name__, board, str(first.result.path), first.model, first.metric
        helpers = [stack.enter_context(child(*arguments)) for _ in range(min(workers, 8) - 1)]
        yield pictures
        _draw_unclaimed(questions, Path(board))
        if any(helper.wait() for helper in helpers):
            raise RunError("Drawing the figures failed. `fedfair report` tries again.")
        decode = msgspec.json.Decoder(Picture | None).decode
        pictures += [
            {name: decode(Path(board, f"{at}-{name}").read_bytes()) for name in CHARTS}
            for at in range(len(questions))
        ]


def _draw_unclaimed(questions: Sequence[Focus], board: Path) -> None:
    """Whichever process first creates a chart's file on the board draws it."""
    stems = file_stems([focus.attribute for focus in questions])
    for (at, focus), name in product(enumerate(questions), CHARTS):
        with suppress(FileExistsError), (board / f"{at}-{name}").open("xb") as claim:
            path = focus.result.path / "figures" / f"{stems[focus.attribute]}-{name}"
            claim.write(msgspec.json.encode(_draw(focus, name, path)))


def _draw(focus: Focus, name: str, path: Path) -> Picture | None:
    """Save one chart at `path`, with each suffix."""
    with mpl.rc_context(style.RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        if (chart := CHARTS[name](focus)) is None:
            for suffix in (".pdf", ".svg"):  # of an earlier report on another strategy or gap
                path.with_suffix(suffix).unlink(missing_ok=True)
            return None
        figure = chart.figure
        strip = 0.0
        if focus.result.synthetic:
            figure.text(1, 0, "synthetic data", ha="right", va="bottom", size=7, color=style.GREY)
            strip = 0.12 / figure.get_figheight()
        # Laid out once, rather than for each format.
        ConstrainedLayoutEngine(rect=(0, strip, 1, 1 - strip)).execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        figure.savefig(path.with_suffix(".svg"), metadata={"Date": None})
    svg = path.with_suffix(".svg").read_bytes().replace(b"'DejaVu Sans'", b"'DejaVu Sans', Verdana")
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return Picture(chart.title, chart.reading, source)


if __name__ == "__main__":
    when_parent_ends(lambda: os._exit(1))
    gc.freeze()  # figures make much garbage, and each collection would walk the libraries too
    _draw_unclaimed(focuses(Result(sys.argv[2]), *sys.argv[3:]), Path(sys.argv[1]))
