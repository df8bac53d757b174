"""A request must be one that the approved study could make."""

from fedfair.errors import Refusal
from fedfair.methods.part import overrides
from fedfair.methods.strategy import Strategy
from fedfair.protocol.capabilities import require
from fedfair.protocol.jobs import Job, main_jobs
from fedfair.protocol.messages import Body, Close, Inquiry, Round, Task
from fedfair.protocol.noisy import NOISY
from fedfair.workflow.parts import Parts


def require_parts(parts: Parts) -> None:
    """Each method must keep the study's promises, whatever the coordinator has checked."""
    for model in parts.experiment.variants:
        try:
            require(parts.method(Job(0, model)).needs, parts.experiment, parts.study.schema, model)
        except ValueError as error:
            raise Refusal(f"the study cannot have {model}") from error


def require_within_study(body: Body, parts: Parts) -> None:
    experiment = parts.experiment
    jobs = main_jobs(experiment, len(experiment.sites))

    def known(job: Job) -> bool:
        what_if = job.without and experiment.mode.offers("counts by party")
        return (Job(job.seed, job.model) if what_if else job) in jobs

    match body:
        case Round():
            within = all(known(task.job) and _is_usual(task, parts) for task in body.tasks)
        case Inquiry():
            asking = [each.name for each in parts.covering(body.job, "inquire")]
            within = known(body.job) and body.job.federated and len(body.final) == experiment.seeds
            within &= body.analysis in ([NOISY] if experiment.privacy.epsilon else asking)
        case Close():
            within = all(known(job) for job, _ in body.models)
        case _:
            within = True
    if not within:
        raise Refusal("the request is no part of the study that it approved")


def _is_usual(task: Task, parts: Parts) -> bool:
    experiment, method = parts.experiment, parts.method(task.job)
    shared = task.job.federated and experiment.trains(task.job.model)
    after = task.round == experiment.rounds + 1
    asks = (
        bool(method.post)
        if after
        else shared and bool(overrides(method.strategy, Strategy, "query"))
    )
    return (
        0 <= task.round <= experiment.rounds + 1
        and (shared or task.model is None)
        and (asks if task.query else task.round < experiment.rounds or not task.objectives)
        and (task.leave_one_out is None or experiment.influence == "exact")
        and (task.final is None or task.round >= experiment.rounds)
    )
