"""Write a finished run's models, tables and report."""

import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext

import pandas as pd

from fedfair.analyses.base import Analysis
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.memory import release_memory
from fedfair.errors import RunError
from fedfair.protocol.messages import Close
from fedfair.report.answers.together import answers_table
from fedfair.report.charts.drawing import warming_up
from fedfair.runs.folder import RunFolder
from fedfair.runs.manifest import Manifest, code_of, describe
from fedfair.runs.model_files import OwnModel, save_model
from fedfair.runs.plan import Plan
from fedfair.runs.tables import checksum, write_table
from fedfair.workflow.descriptions import described_models
from fedfair.workflow.parts import Parts
from fedfair.workflow.progress import showing_stage
from fedfair.workflow.recorded import recorded_table
from fedfair.workflow.result import Result

AT_A_SITE = {
    "estimates": ("groups", "performance", "decision_curves"),
    "follow-up": ("follow_up",),
    "performance": ("metrics",),
    "verdicts": ("verdicts", "group_verdicts"),
    "shortfalls": ("shortfalls",),
    "cuts": ("cuts",),
    "served": ("served",),
    "updates": ("update_gains", "update_terms"),
    "sources": ("sources", "missing_rates"),
    "repairs": ("group_cuts",),
}


def publish(found: RunOutputs, closed: Close, parts: Parts, plan: Plan) -> None:
    """Make the analyses' tables, and write them to the run folder with the models and report.

    It empties `found`, to free memory for the report.
    """
    with warming_up() if plan.report else nullcontext():
        folder, tables = plan.folder, _tables(found, parts.analyses)
        begin_tables(folder, plan.manifest, tables)
        _save_models(found, closed, parts, folder)
        add_tables(folder, tables)
        for held in (
            tables,
            found.tables,
            found.shared,
            found.traced,
            found.measured,
            found.compared,
        ):
            held.clear()
        release_memory()
        add_answers(folder)
        release_memory()
        if plan.report:
            write_its_report(Result(folder.path))


def begin_tables(folder: RunFolder, manifest: Manifest, coming: Iterable[str]) -> None:
    """Mark the run as unfinished, and delete any earlier tables but those that are `coming`.

    The `manifest` that is written lists no tables, until `add_tables` adds them.
    """
    stored = folder.read_manifest() if (folder.path / "run.json").exists() else {}
    earlier = {*stored.get("tables", ())} - {*coming}
    folder.write_manifest(manifest)
    for path in folder.path.glob("*.csv"):
        if path.stem in earlier:
            path.unlink()


def add_tables(folder: RunFolder, tables: dict[str, pd.DataFrame]) -> None:
    """Write these tables, and add their names and checksums to `run.json`."""
    for name, table in tables.items():
        write_table(folder.path / f"{name}.csv", table)
    manifest = folder.read_manifest()
    folder.write_manifest(manifest | _listing(folder, [*manifest["tables"], *tables]))


def add_answers(folder: RunFolder) -> None:
    """Write `answers.csv`, deciding it from the stored tables just as a later report would."""
    add_tables(folder, {"answers": answers_table(Result(folder.path))})


def present(
    result: Result, report: bool, progress: bool, on_answers: Callable[[Result], object] | None
) -> None:
    """Give out the answers first, and then write any report, which takes longer."""
    wanted = result.folder.needs_report(report)
    with warming_up() if wanted else nullcontext():
        if on_answers:
            on_answers(result)
        if wanted:
            with showing_stage("Writing the report", progress):
                write_its_report(result)


def write_its_report(result: Result) -> None:
    """Write the report, on the run's first strategy and its own gap."""
    from fedfair.report.pages.writing import write_report  # which is slow to import

    write_report(result)


def publish_site(
    found: RunOutputs, closed: Close, parts: Parts, folder: RunFolder, code: dict[str, list[str]]
) -> None:
    """Write a real site's own tables, models and page, from outputs with it as the only party.

    `code` has the digests of the study's own code that the site has loaded.
    """
    from fedfair.report.pages.writing import write_site_page

    (name,) = found.parties
    tables = _tables(found, (each for each in parts.analyses if each.name in AT_A_SITE))
    kept = [title for titles in AT_A_SITE.values() for title in titles if title in tables]
    _save_models(found, closed, parts, folder)
    for title in kept:
        write_table(folder.path / f"{title}.csv", tables[title][tables[title]["party"] == name])
    own = {"site": name, "strategies": described_models(parts)}
    own |= code_of(parts.experiment, code)
    folder.write_manifest(describe(found.study, [name]) | own | _listing(folder, kept))
    add_answers(folder)
    write_site_page(Result(folder.path))


def _listing(folder: RunFolder, names: Iterable[str]) -> Manifest:
    checksums = {name: checksum(folder.path / f"{name}.csv") for name in names}
    return {"tables": list(checksums), "checksums": checksums}


def _tables(found: RunOutputs, analyses: Iterable[Analysis]) -> dict[str, pd.DataFrame]:
    """A table that the aggregator has made stands in place of the analysis's empty one."""
    given = {*found.tables}
    found.tables.update(recorded_table(found))
    for analysis in analyses:
        try:
            for name, table in analysis.tables(found).items():
                if name in given and table.empty:
                    continue
                if name in (*found.tables, "answers", *dir(Result)) or not re.fullmatch(
                    r"[a-z]\w*", name
                ):
                    raise ValueError(f"'{name}' is taken, or is no name for a table")
                found.tables[name] = table
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise RunError(f"The analysis {analysis.name} failed: {cause}") from error
    seeds = dict(enumerate(found.study.experiment.seed_list))
    return {
        name: table.assign(seed=table["seed"].map(seeds)) if seeds and "seed" in table else table
        for name, table in found.tables.items()
    }


def _save_models(found: RunOutputs, closed: Close, parts: Parts, folder: RunFolder) -> None:
    for job, weights in closed.models:
        if job.kept and parts.experiment.trains(job.model):
            post = parts.experiment.variants[job.model][1:3] if parts.method(job).post else None
            shared = (
                None if weights is None else OwnModel(weights, closed.pooled.scalers.get(job.seed))
            )
            save_model(
                folder.model(job),
                parts.study,
                post,
                shared,
                found.of_job("own model", job),
                found.of_job("cut", job),
            )
