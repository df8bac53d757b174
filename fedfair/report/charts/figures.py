"""The charts by name, and their files: SVG, PDF, and the rows as CSV."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from fedfair.base.files import atomic
from fedfair.report.charts import (
    benefit,
    fronts,
    groups,
    influence,
    mechanism,
    representation,
    rounds,
    strategies,
)
from fedfair.report.charts.chart import Chart
from fedfair.report.charts.drawing import drawers, drawn
from fedfair.report.view import ReportView
from fedfair.runs.tables import write_table

CHARTS: dict[str, Callable[[ReportView], Chart | None]] = {
    "benefit-by-party": benefit.by_party,
    "gap-by-party": benefit.gap_by_party,
    "benefit-spread": benefit.spread,
    "benefit-against-bias": benefit.against_bias,
    "bias-across-attributes": benefit.across_attributes,
    "make-up": groups.make_up,
    "classes": groups.classes,
    "curves": groups.curves,
    "decision-curves": groups.decision_curves,
    "source-ranking": influence.ranking,
    "influence-graph": influence.strongest,
    "influence-matrix": influence.matrix,
    "influence-against-bias": influence.against_bias,
    "learning": rounds.learning,
    "gap-by-round": rounds.tug_of_war,
    "reliance": rounds.reliance,
    "weights": rounds.weights,
    "direct-effect": mechanism.direct_effect,
    "attributions": mechanism.all_inputs,
    "proxies": mechanism.proxies,
    "scaling": mechanism.scaling,
    "trade-off": strategies.trade_off,
    "front": fronts.by_gap,
    "front-by-method": fronts.by_method,
    "representation": representation.by_group,
}

Save = Callable[[Mapping[str, Mapping[str, Chart | None]]], None]  # by files' stem, and by name


def file_stems(names: list[str]) -> dict[str, str]:
    """A file name for each: safe on any system, and distinct even where case is ignored."""
    stems = [re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] for name in names]
    reserved = any(re.fullmatch(r"(?i)|con|prn|aux|nul|(com|lpt)\d", stem) for stem in stems)
    if not reserved and len({stem.lower() for stem in stems}) == len(stems):
        return dict(zip(names, stems, strict=True))
    return {name: f"{at + 1}-{stems[at]}".rstrip("-") for at, name in enumerate(names)}


@contextmanager
def saving(folder: Path, synthetic: bool) -> Iterator[Save]:
    """The files are drawn on other cores while the block runs."""
    note, begun = "synthetic data" * synthetic, list[Future[None]]()
    with ThreadPoolExecutor(count := drawers()) as threads:

        def save(by_stem: Mapping[str, Mapping[str, Chart | None]]) -> None:
            named = [
                (folder / f"{stem}-{name}", chart)
                for stem, charts in by_stem.items()
                for name, chart in charts.items()
            ]
            named.sort(key=lambda each: len(each[1].rows) if each[1] else 0)  # so shares are even
            begun.extend(threads.submit(_draw, dict(named[at::count]), note) for at in range(count))

        yield save
        for each in begun:
            each.result()


def _draw(charts: Mapping[Path, Chart | None], note: str) -> None:
    present = {path: chart for path, chart in charts.items() if chart}
    for path in charts.keys() - present.keys():
        for suffix in (".csv", ".pdf", ".svg"):  # of an earlier report on another strategy or gap
            path.with_suffix(suffix).unlink(missing_ok=True)
    files = drawn([chart.whole(note) for chart in present.values()]) if present else []
    for (path, chart), contents in zip(present.items(), files, strict=True):
        write_table(path.with_suffix(".csv"), chart.table.round(6))
        for suffix, content in zip((".svg", ".pdf"), contents, strict=True):
            with atomic(path.with_suffix(suffix)) as partial:
                partial.write_bytes(content)
