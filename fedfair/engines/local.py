"""The local engine: the in-process grid, with jobs shared among worker processes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

import msgspec

from fedfair.children import child
from fedfair.engines.grid import serve
from fedfair.errors import RunError
from fedfair.jobs import CENTRALIZED, Job
from fedfair.plan import Plan
from fedfair.record import is_finished
from fedfair.stages import stages


def run(plan: Plan) -> None:
    # Workers take one job at a time, which also bounds the memory of a large run.
    for jobs in stages(plan) if plan.workers > 1 or plan.large else ():
        _train(plan, sorted((job for job in jobs if not is_finished(plan.folder, job)), key=_turn))
    serve({"plan": str(plan.path)})  # trains whatever is left, and closes the run


def _turn(job: Job) -> int:
    """The dearest jobs go first, so that the workers end together."""
    return 0 if job.federated and job.audited else 1 if job.model == CENTRALIZED else 2


def _train(plan: Plan, jobs: Sequence[Job]) -> None:
    arguments = str(plan.path), msgspec.json.encode(jobs).decode()
    with ExitStack() as stack:
        running = [
            stack.enter_context(child("fedfair.engines.worker", *arguments))
            for _ in range(min(plan.workers, len(jobs)))
        ]
        while set(statuses := [process.poll() for process in running]) - {0}:
            if failed := next(filter(None, statuses), None):
                plan.journal.raise_failure()
                how = f"was killed by signal {-failed}" if failed < 0 else "crashed"
                raise RunError(f"A worker process {how}. Repeat the command to resume the run.")
            time.sleep(0.05)
