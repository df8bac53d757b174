"""The ServerApp. Every engine runs this one; only the Grid differs."""

import contextlib
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from fedfair.errors import InputError, RunError
from fedfair.experiments import parse_assignments, resolve
from fedfair.jobs import Job
from fedfair.journal import Done, Failure, Stage
from fedfair.plan import Plan, read_plan

from .loop import Coordinator

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    if "plan" not in config:
        _serve_flwr_run(grid, config)
        return
    plan = read_plan(str(config["plan"]))
    with contextlib.ExitStack() as stack:
        if plan.deployment:
            stack.enter_context(plan.lock("server"))
            stack.enter_context(contextlib.chdir(plan.directory))
            plan.journal.post(Stage("Checking the sites"))
        try:
            if "jobs" in config:
                _work(grid, plan, msgspec.json.decode(str(config["jobs"]), type=list[Job]))
            else:
                _audit(grid, plan)
        except (InputError, RunError) as error:
            plan.journal.post(Failure(str(error), isinstance(error, InputError)))
            raise


def _work(grid: Grid, plan: Plan, jobs: list[Job]) -> None:
    """As one of the local engine's workers."""
    with threadpool_limits(1):
        coordinator = Coordinator(grid, plan)
        for job in filter(plan.claim, jobs):
            coordinator.train([job])


def _audit(grid: Grid, plan: Plan) -> None:
    # Imported here, like the preparation below, to spare workers pandas and matplotlib.
    from fedfair.publish import publish
    from fedfair.stages import stages

    done = []
    with threadpool_limits(1):
        coordinator = Coordinator(grid, plan)
        plan.journal.post(Stage("Training"))
        for jobs in stages(plan):
            coordinator.train(jobs)
            done += jobs
        plan.journal.post(Stage("Reaching verdicts"))
        evidence = coordinator.close(done)
    plan.journal.post(Stage("Writing the report"))
    publish(evidence, plan)
    plan.journal.post(Done())


def _serve_flwr_run(grid: Grid, config: Mapping[str, Any]) -> None:
    """Started by `flwr run`, with no `fedfair` command to prepare the run."""
    from fedfair.deploy.folders import FEDERATION_VARIABLE, FederationFolder
    from fedfair.prepare import prepare

    overrides = parse_assignments(shlex.split(config["set"]))
    if config["data"]:
        overrides["data.path"] = config["data"]
    deployment = None
    if folder := os.environ.get(FEDERATION_VARIABLE):  # this SuperLink has real sites
        deployment, overrides["silos"] = FederationFolder(Path(folder)).deployment(), True
    experiment = resolve(config["experiment"], overrides)
    with prepare(experiment, config["out"] or None, deployment=deployment) as plan:
        print(f"Auditing {len(plan.parties)} parties into {plan.out}", flush=True)
        _audit(grid, plan)
    print(f"Done. Open {plan.folder.report}", flush=True)
