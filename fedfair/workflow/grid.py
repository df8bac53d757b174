"""Run every condition of an experiment, and set the methods of a sweep side by side."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.runs.finished import FinishedRun
from fedfair.runs.folder import RunFolder
from fedfair.runs.manifest import Manifest, without_paths
from fedfair.workflow.bench import Run, bench_tables
from fedfair.workflow.conditions import Condition, conditions
from fedfair.workflow.earlier_defaults import defaults_of_a_grid, with_earlier
from fedfair.workflow.prepare import Reader, Reported, default_folder, examine
from fedfair.workflow.publish import add_answers, add_tables, begin_tables

GATHERED = ("performance", "metrics", "verdicts", "comparison")  # from each run, into the grid's
OWN_CHOICE = ("sweep", "accuracy_budget")  # which a single run has written already

Audit = Callable[[Experiment, str | Path | None, Reader, Reported], Path]


def run_all(
    experiment: Experiment,
    out: str | Path | None,
    read: Reader,
    report: bool,
    audit: Audit,
) -> Path:
    """Run an experiment, as one audit or as a grid of them, and return its folder.

    A sweep also gets the tables that compare its chosen models. That folder's own report is left
    to the caller.

    Args:
        experiment: What to run, with any sweep.
        out: The folder to write, or None for the default.
        read: Reads an experiment's rows.
        report: Whether the runs of a grid get reports.
        audit: Runs one experiment that needs no grid, and returns its folder.
    """
    first, *others = found = conditions(experiment)
    if not (others or first.draw is not None or experiment.sweep) or (
        experiment.score and not others
    ):
        return audit(first.experiment, out, read, "later")
    read = _remembering(read)
    if others or first.draw is not None:
        folder = _run_grid(experiment, found, out, read, report, audit)
    else:
        folder = RunFolder(audit(first.experiment, out, read, "later"))
        tables = bench_tables([Run(first, FinishedRun(folder.path))], read)
        add_tables(folder, {name: each for name, each in tables.items() if name not in OWN_CHOICE})
        add_answers(folder)  # again, since the choice of a remedy reads the contrasts
    return folder.path


def _run_grid(
    experiment: Experiment,
    found: list[Condition],
    out: str | Path | None,
    read: Reader,
    report: bool,
    audit: Audit,
) -> RunFolder:
    manifest = _manifest(experiment, found, read)
    folder = RunFolder(Path(out).expanduser().absolute()) if out else default_folder(manifest)
    with folder.claim(manifest):
        if not (folder.path / "run.json").exists():
            folder.write_manifest(manifest)
        earlier = defaults_of_a_grid(folder, experiment)
        runs = [
            Run(
                each,
                FinishedRun(
                    audit(
                        with_earlier(each.experiment, earlier),
                        folder.path / each.folder,
                        read,
                        report and each.draw is None,
                    )
                ),
            )
            for each in found
        ]
        tables = {
            name: pd.concat(
                {run.condition.name: run.result.read(name) for run in runs}, names=["condition"]
            ).reset_index(0)
            for name in GATHERED
        }
        tables |= {} if experiment.score else bench_tables(runs, read)
        begin_tables(folder, manifest, tables)
        add_tables(folder, tables)
    return folder


def _manifest(experiment: Experiment, found: list[Condition], read: Reader) -> Manifest:
    """Every condition is checked before any trains. Each run guards its own data and code."""
    first, *_ = [
        examine(each.experiment, read)[2] for each in found if each.draw in (None, found[0].draw)
    ]
    config = without_paths(experiment).model_dump(mode="json")
    runs = {each.name: each.folder for each in found}
    return first | {
        "config": config,
        "runs": runs,
        "data_fingerprint": "",
        "recipes": {},
        "seeds": [],
    }


def _remembering(read: Reader) -> Reader:
    """The last rows that it read, which the next condition often shares."""
    last: dict[bytes, Federation] = {}

    def again(experiment: Experiment) -> Federation:
        key = experiment.model_dump_json(include={"data", "split", "score", "baseline"}).encode()
        key += repr((experiment.model.factory, experiment.mode.offers("exact counts"))).encode()
        if key not in last:
            last.clear()
            last[key] = read(experiment)
        return last[key]

    return again
