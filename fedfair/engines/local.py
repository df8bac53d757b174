"""The local engine: runs a simulation in this process and in worker processes on this machine."""

from collections.abc import Sequence

import msgspec

from fedfair.base.registry import CLIENT_APP, load_object
from fedfair.engines.grid import serve
from fedfair.engines.helpers import Helper, SharedGrid, Train, deal_cards, helpers
from fedfair.errors import RunError
from fedfair.models.backends.device import cards_of
from fedfair.models.backends.select import is_compiled
from fedfair.protocol.jobs import CENTRALIZED, Job, main_jobs
from fedfair.runs.plan import Plan
from fedfair.workflow.schedule import Schedule


def run(plan: Plan) -> None:
    """Run the plan to its end, sharing out either whole jobs or the parties among the workers.

    Whole jobs need no waiting for each other, so they are preferred. Sharing out the parties can
    use more cores, and needs less memory.
    """
    jobs, parties = len(main_jobs(plan.experiment, len(plan.parties))), len(plan.parties)
    by_job = jobs >= min(plan.workers, parties) and not plan.large
    workers = 1 if plan.experiment.score else min(plan.workers, jobs if by_job else parties)
    with helpers(workers - 1) as others:
        if cards := cards_of(plan.device):
            deal_cards(others, cards)
        for stage in Schedule(plan).stages() if by_job and others else ():
            _train(plan, stage, others)
        # This trains whatever is left, and closes the run.
        shared = SharedGrid(load_object(CLIENT_APP), others[: parties - 1]) if others else None
        serve(str(plan.path), grid=shared)


def _train(plan: Plan, jobs: Sequence[Job], others: list[Helper]) -> None:
    order = Train(str(plan.path), msgspec.json.encode(_lots(plan, jobs)).decode())
    try:
        for helper in others:
            helper.begin(order)
        serve(order.plan, order.jobs)
        for helper in others:
            helper.end()
    except RunError:
        plan.journal.raise_failure()
        raise


def _lots(plan: Plan, jobs: Sequence[Job]) -> list[list[Job]]:
    """The dearest go first, so that the workers end together."""
    stacked = not (is_compiled(plan.experiment.model, plan.schema) or plan.schema.pixels)
    together = [job for job in jobs if job.model == CENTRALIZED and stacked]  # in one batched step
    alone = sorted(
        (job for job in jobs if job not in together),
        key=lambda job: (
            0 if job.federated and job.audited else 1 if job.model == CENTRALIZED else 2
        ),
    )
    return [together] * bool(together) + [[job] for job in alone]
