"""Assemble report.html, the party pages, the card, the figures and the LaTeX tables."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedfair.base.files import atomic
from fedfair.base.text import counted
from fedfair.data.rows import POOLED
from fedfair.errors import InputError
from fedfair.report.answers.together import answers
from fedfair.report.charts import fronts
from fedfair.report.charts.chart import CONFIG, Chart
from fedfair.report.charts.figures import CHARTS, Save, file_stems, saving
from fedfair.report.pages import scripts
from fedfair.report.pages.card import card
from fedfair.report.pages.explorer import explorer
from fedfair.report.pages.parties import party_pages
from fedfair.report.pages.subject import Subject
from fedfair.report.sentences.period import period_sentence
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.sentences.sweeps import place_in_grid
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.tables import comparison, gaps, groups, leaderboard, noisy, service
from fedfair.report.tables.choices import choices
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.follow_up import follow_up
from fedfair.report.tables.summary import summary
from fedfair.report.text import words
from fedfair.report.view import ReportView, grid_views, report_views
from fedfair.runs.finished import FinishedRun

TEMPLATES = Environment(
    loader=PackageLoader("fedfair.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"counted": counted, "words": words, "scripts": scripts, "config": CONFIG}
TEMPLATES.globals |= {"period": period_sentence, "place_in_grid": place_in_grid}
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_report(
    result: FinishedRun, strategy: str | None = None, metric: str | None = None
) -> None:
    """Write a run's report, with its figures and its parties' pages, from the run's tables.

    A card that is in the folder is written again too, about the same strategy and gap.

    Args:
        result: A run, a grid of runs, or a real site's own folder.
        strategy: The model that the report is about. By default, the run's first.
        metric: The gap that the report is about. By default, the run's own.

    Raises:
        InputError: The run has no such strategy or metric.
    """
    if "site" in result.manifest:
        write_site_page(result, strategy, metric)
        return
    with saving(result.path / "figures", result.synthetic) as save:
        if result.runs:
            _write_grid(result, metric, save)
        else:
            _write_run(report_views(result, strategy, metric), save)


def _write_run(views: list[ReportView], save: Save) -> None:
    first, result = views[0], views[0].result
    stems, names = file_stems([view.attribute for view in views]), file_stems(first.parties)
    charts = [{name: make(view) for name, make in CHARTS.items()} for view in views]
    for each in charts[1:]:
        each["learning"] = each["classes"] = None  # which are the same for every attribute
    save(dict(zip(stems.values(), charts, strict=True)))
    chapters = [
        _chapter(view, stems[view.attribute], own) for view, own in zip(views, charts, strict=True)
    ]
    overall = summary(first)
    _write(result.path / "figures" / "summary.tex", overall.latex())
    shared, pages = (
        {"result": result, "experiment": result.experiment, "view": first},
        party_pages(views),
    )
    for page in pages:
        _render(
            "party.html", result.path / "parties" / f"{names[page.name]}.html", shared, page=page
        )
    _render(
        "report.html",
        result.report,
        shared,
        about=Subject.of_view(first),
        summary=overall,
        chapters=chapters,
        pages=pages,
        explorer=explorer(views),
        unconverged=convergence_notice(first),
    )
    if (result.path / "card.html").exists():  # it must not outlast its tables
        _write_card(views)


def _write_grid(result: FinishedRun, metric: str | None, save: Save) -> None:
    views, chapters, by_stem = grid_views(result, metric), [], {}
    worlds = (
        list(result.leaderboard["condition"].unique())
        if "leaderboard" in result.manifest["tables"]
        else []
    )
    asked = {
        f"{world} {view.attribute}".strip(): (world, view) for world in worlds for view in views
    }
    for (world, view), stem in zip(asked.values(), file_stems(list(asked)).values(), strict=True):
        charts = by_stem[stem] = {
            "front": fronts.by_gap(view, world),
            "front-by-method": fronts.by_method(view, world),
        }
        tables = leaderboard.leaderboard(view, world), leaderboard.contrasts(view, world)
        chapters.append(
            {
                "world": world,
                "view": view,
                "charts": charts,
                "tables": _saved(tables, result, stem),
            }
        )
    save(by_stem)
    _render(
        "grid.html",
        result.report,
        {"result": result, "experiment": result.experiment, "view": views[0]},
        chapters=chapters,
        choices=[choices(views[0], world) for world in worlds],
    )


def write_site_page(
    result: FinishedRun, strategy: str | None = None, metric: str | None = None
) -> None:
    """A real site's report is its own page."""
    (page,) = party_pages(views := report_views(result, strategy, metric))
    _render("party.html", result.report, {"result": result, "view": views[0]}, page=page)


def write_card(result: FinishedRun, strategy: str | None = None, metric: str | None = None) -> Path:
    """Write `card.html`, and return its path.

    A folder's card and report are always about the same strategy and gap. So whichever of
    `strategy` and `metric` is not given is the report's, and if another is given, the report is
    written again.

    Raises:
        InputError: The folder is a grid's or a site's, or the run has no such strategy or metric.
    """
    if result.runs or "site" in result.manifest:
        where = f"one of those under {result.path / 'runs'}" if result.runs else "the coordinator's"
        raise InputError(f"A card is of one whole run. Name {where}.")
    reported = Subject.of_page(result.report)
    asked = Subject(strategy or reported.strategy, metric or reported.metric)
    views = report_views(result, *asked)
    path = _write_card(views)
    if result.report.exists() and Subject.of_view(views[0]) != Subject.of_view(
        report_views(result, *reported)[0]
    ):
        write_report(result, *asked)
    return path


def _write_card(views: list[ReportView]) -> Path:
    result = views[0].result
    path, files = result.path / "card.html", [result.path / "run.json"]
    if result.experiment.trains(model := views[0].model):
        files.append(result.model_path(model))
    digests = {
        each.name: hashlib.sha256(each.read_bytes()).hexdigest()[:16]
        for each in files
        if each.exists()
    }
    shared = {"result": result, "experiment": result.experiment, "view": views[0]}
    _render("card.html", path, shared | card(views), digests=digests)
    return path


def in_a_notebook(result: FinishedRun) -> str:
    """The HTML that a notebook shows for a result: the answers on its first attribute."""
    party = result.manifest.get("site", POOLED)
    found = [] if result.runs else answers(report_views(result)[0], party).values()
    return TEMPLATES.get_template("notebook.html").render(result=result, answers=found)


def _chapter(view: ReportView, stem: str, charts: Mapping[str, Chart | None]) -> dict[str, Any]:
    """All that the report says about one attribute."""
    tables = (
        gaps.federation_gaps(view, view.rows("verdicts", metric=None)),
        groups.group_rates(view),
        groups.group_intervals(view),
        *(
            make(view)
            for make in (
                gaps.cuts,
                gaps.tallies,
                gaps.party_verdicts,
                noisy.served if view.noisy else service.served,
                follow_up,
                service.skews,
                gaps.what_if,
            )
        ),
        *(
            make(view)
            for make in (
                comparison.strategies,
                comparison.by_group,
                comparison.probes,
                comparison.costs,
            )
        ),
        *(
            make(view)
            for make in (
                comparison.repairs,
                comparison.group_cuts,
                leaderboard.leaderboard,
                choices,
                leaderboard.contrasts,
            )
        ),
    )
    found = {"answers": [*answers(view).values()], "unjudged": unjudged(view), "charts": charts}
    return found | {"view": view, "tables": _saved(tables, view.result, stem)}


def _saved(
    tables: tuple[DisplayTable, ...], result: FinishedRun, stem: str
) -> dict[str, DisplayTable]:
    for table in tables:
        path = result.path / "figures" / f"{stem}-{table.name}.tex"
        if table.rows:
            _write(path, table.latex())
        else:
            path.unlink(missing_ok=True)  # of an earlier report on another strategy or gap
    return {table.name: table for table in tables}


def _render(template: str, path: Path, shared: Mapping[str, Any], **more: Any) -> None:
    _write(path, TEMPLATES.get_template(template).render(shared, **more))


def _write(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
