"""Assemble report.html, the party pages, the figures and the LaTeX tables."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedfair.codec import atomic
from fedfair.data.rows import POOLED
from fedfair.jobs import STANDALONE
from fedfair.report import comparison, sheets, words
from fedfair.report.answers import answers
from fedfair.report.figures import drawing, file_stems
from fedfair.report.focus import Focus, focuses
from fedfair.report.parties import party_pages
from fedfair.results import Result

TEMPLATES = Environment(
    loader=PackageLoader("fedfair.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    result: Result, workers: int, strategy: str | None = None, metric: str | None = None
) -> None:
    if "site" in result.manifest:
        write_site_page(result, strategy, metric)
        return
    questions = focuses(result, strategy, metric)
    first, figures = questions[0], result.path / "figures"
    stems = file_stems([focus.attribute for focus in questions])
    shared = {"result": result, "experiment": result.experiment, "focus": first, "words": words}
    with drawing(questions, workers) as pictures:
        summary = sheets.summary(first)
        _write(figures / "summary.tex", summary.latex())
        chapters = [_chapter(focus, figures, stems[focus.attribute]) for focus in questions]
        pages = party_pages(questions)
        party, names = TEMPLATES.get_template("party.html"), file_stems(first.parties)
        for page in pages:
            path = result.path / "parties" / f"{names[page.name]}.html"
            _write(path, party.render(shared, page=page))
    for chapter, drawn in zip(chapters, pictures, strict=True):
        chapter["pictures"] = drawn
    report = TEMPLATES.get_template("report.html")
    _write(result.report, report.render(shared, summary=summary, chapters=chapters, pages=pages))


def write_site_page(result: Result, strategy: str | None = None, metric: str | None = None) -> None:
    """A real site's report is its own page."""
    questions = focuses(result, strategy, metric)
    (page,), template = party_pages(questions), TEMPLATES.get_template("party.html")
    _write(
        result.report, template.render(result=result, focus=questions[0], words=words, page=page)
    )


def _chapter(focus: Focus, figures: Path, stem: str) -> dict[str, Any]:
    """All that the report says about one attribute."""
    everyone = focus.table("verdicts", party=POOLED, metric=None)
    rates = (focus.table("groups", party=POOLED, model=m) for m in (STANDALONE, focus.model))
    tables = [
        sheets.verdicts(everyone, "The federation's verdicts, over everyone's rows"),
        sheets.group_rates(focus, *rates),
        sheets.tallies(focus),
        sheets.party_verdicts(focus),
        sheets.sources(focus),
        sheets.what_if(focus),
        comparison.strategies(focus),
        comparison.by_group(focus),
        comparison.probes(focus),
        comparison.costs(focus),
        comparison.repairs(focus),
    ]
    for table in tables:
        path = figures / f"{stem}-{table.name}.tex"
        if table.rows:
            _write(path, table.latex())
        else:
            path.unlink(missing_ok=True)  # of an earlier report on another strategy or gap
    return {
        "focus": focus,
        "answers": answers(focus),
        "sheets": {table.name: table for table in tables},
    }


def _write(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
