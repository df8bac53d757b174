"""The ServerApp. Every engine runs this one; only the Grid differs."""

import contextlib
import gc
import os
import shlex
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from fedfair.base.memory import release_memory
from fedfair.base.processes import claim
from fedfair.base.tracebacks import showing_own_code
from fedfair.config.loading import parse_assignments, resolve
from fedfair.deploy.folders import FEDERATION_VARIABLE, FederationFolder
from fedfair.engines.grid import LocalGrid
from fedfair.engines.runtime import OUTCOME_VARIABLE
from fedfair.errors import InputError, RunError
from fedfair.models.backends.select import is_compiled
from fedfair.protocol.jobs import Job
from fedfair.runs.journal import Done, Failure, Journal, Notice, Stage
from fedfair.runs.plan import Plan, read_plan
from fedfair.workflow.publish import publish, write_its_report
from fedfair.workflow.result import Result

from .loop import RoundLoop

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """Run the audit that the run config describes.

    It names a prepared `plan`, and for a worker of the local engine the `jobs` to take. Without a
    plan, the app was started by `flwr run`, and prepares one itself.
    """
    config = context.run_config
    if "plan" not in config:
        outcome = Journal(Path(os.environ.get(OUTCOME_VARIABLE, os.devnull)))
        with _telling(outcome):
            report = _serve_flwr_run(grid, config)
        outcome.post(Done(str(report)))
        if OUTCOME_VARIABLE not in os.environ:
            print(f"Done. Open {report}", flush=True)
        return
    plan = read_plan(str(config["plan"]))
    with contextlib.ExitStack() as stack:
        if plan.deployment:
            stack.enter_context(plan.lock("server"))
            stack.enter_context(contextlib.chdir(plan.directory))
            stack.enter_context(_logging_faults())
            plan.journal.post(Stage("Checking the sites"))
        with _telling(plan.journal):
            if config.get("jobs"):
                _work(grid, plan, msgspec.json.decode(str(config["jobs"]), type=list[list[Job]]))
            else:
                _audit(grid, plan)


@contextlib.contextmanager
def _telling(journal: Journal) -> Iterator[None]:
    try:
        with showing_own_code():
            yield
    except (InputError, RunError) as error:
        journal.post(Failure(str(error), isinstance(error, InputError)))
        raise


@contextlib.contextmanager
def _logging_faults() -> Iterator[None]:
    """In the federation's log, since Flower throws away what a ServerApp prints."""
    try:
        yield
    except Exception as error:
        folder = os.environ.get(FEDERATION_VARIABLE)
        if folder and not isinstance(error, InputError | RunError):
            with FederationFolder(Path(folder)).log.open("a", encoding="utf-8") as log:
                traceback.print_exception(error, file=log)
        raise


def _work(grid: Grid, plan: Plan, lots: list[list[Job]]) -> None:
    """As one of the local engine's workers."""
    with threadpool_limits(1):
        loop, journal = RoundLoop(grid, plan), plan.journal
        for jobs in lots:
            journal.raise_failure()  # of another worker
            if claim(Path(plan.scratch), jobs[0].key):
                loop.run(jobs)


def _audit(grid: Grid, plan: Plan) -> None:
    if plan.spent:
        plan.journal.post(Notice("This run has spent its budget, so its tables stay as they are."))
        if plan.report:
            write_its_report(Result(plan.folder.path))
        plan.journal.post(Done())
        return
    with threadpool_limits(1):
        loop = RoundLoop(grid, plan)
        for notice in loop.notices:
            plan.journal.post(Notice(notice))
        plan.journal.post(Stage("Measuring" if plan.experiment.score else "Training"))
        for jobs in loop.schedule.stages(loop.flagged):
            for lot in _lots(jobs, plan, grid):
                loop.run(lot)
        plan.journal.post(Stage("Reaching verdicts"))
        found, closed = loop.close()
    if plan.large:
        gc.collect()  # simulated parties refer to each other, and hold the rows
        release_memory()
    plan.journal.post(Stage("Writing the results"))
    publish(found, closed, loop.schedule.parts, plan)
    plan.journal.post(Done())


def _lots(jobs: list[Job], plan: Plan, grid: Grid) -> list[list[Job]]:
    """Divide jobs into lots, which run one after another. A seed's jobs read the same rows.

    Seeds take turns where that keeps the rows in memory, or in the processor's cache. Elsewhere
    they are one lot, which needs the fewest messages and makes the largest batches. So they are in
    a rehearsal, which must stop and resume just as real sites would.
    """
    seeds = dict.fromkeys(job.seed for job in jobs)
    by_seed = [[job for job in jobs if job.seed == seed] for seed in seeds]
    in_this_process = isinstance(grid, LocalGrid) and len([*grid.get_node_ids()]) == 1
    is_open = plan.experiment.mode.offers("pooled rows")
    compiled = is_compiled(plan.experiment.model, plan.schema)
    if plan.large or (in_this_process and is_open and compiled):
        return by_seed
    return [[job for own in by_seed for job in own]]


def _serve_flwr_run(grid: Grid, config: Mapping[str, Any]) -> Path:
    """Started by `flwr run`, with no `fedfair` command to prepare the run."""
    from fedfair.models.backends.device import left_to_clients
    from fedfair.workflow.prepare import prepare

    overrides = parse_assignments(shlex.split(config["set"]))
    if config["data"]:
        overrides["data.path"] = config["data"]
    deployment = None
    if folder := os.environ.get(FEDERATION_VARIABLE):  # this SuperLink has real sites
        deployment, overrides["silos"] = FederationFolder(Path(folder)).deployment(), True
    experiment = resolve(config["experiment"], overrides)
    out = config["out"] or None
    with prepare(experiment, out, deployment=deployment, place=left_to_clients) as plan:
        print(f"Auditing {len(plan.parties)} parties into {plan.out}", flush=True)
        _audit(grid, plan)
    return plan.folder.report
