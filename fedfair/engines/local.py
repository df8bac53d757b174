"""The local engine: the in-process grid, with jobs shared among worker processes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

import msgspec

from fedfair.children import child
from fedfair.engines.grid import serve
from fedfair.errors import RunError
from fedfair.jobs import Job
from fedfair.plan import Plan
from fedfair.record import is_finished
from fedfair.stages import stages

AUDITED_COST = 3  # of a federated job that is measured every round, against one that is not


def run(plan: Plan) -> None:
    for jobs in stages(plan) if plan.workers > 1 else ():
        shares = share_out([job for job in jobs if not is_finished(plan.folder, job)], plan.workers)
        _train(plan, shares)
    serve({"plan": str(plan.path)})  # trains whatever is left, and closes the run


def share_out(jobs: Sequence[Job], workers: int) -> list[list[Job]]:
    """Dearest first, each to whoever has least."""
    shares: list[list[Job]] = [[] for _ in range(workers)]
    for job in sorted(jobs, key=_cost, reverse=True):
        min(shares, key=lambda share: sum(map(_cost, share))).append(job)
    return [share for share in shares if share]


def _cost(job: Job) -> int:
    return AUDITED_COST if job.federated and job.audited else 1


def _train(plan: Plan, shares: Sequence[Sequence[Job]]) -> None:
    with ExitStack() as stack:
        running = [
            stack.enter_context(
                child("fedfair.engines.worker", str(plan.path), msgspec.json.encode(share).decode())
            )
            for share in shares
        ]
        while set(statuses := [process.poll() for process in running]) - {0}:
            if failed := next(filter(None, statuses), None):
                plan.journal.raise_failure()
                how = f"was killed by signal {-failed}" if failed < 0 else "crashed"
                raise RunError(f"A worker process {how}. Repeat the command to resume the run.")
            time.sleep(0.05)
