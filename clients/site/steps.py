"""Divide a run into steps, each of which the coordinator may ask about only once.

A coordinator that could repeat a question with small changes would learn from how the answers
differ. `record` enforces the limit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from fedfair.config.promises import FLAGGED
from fedfair.methods.method import Method
from fedfair.protocol.jobs import Job, all_seeds
from fedfair.protocol.messages import (
    Body,
    Close,
    Hello,
    Inquiry,
    RoundRequest,
    Scales,
    Survey,
    Task,
)
from fedfair.workflow.parts import Parts

from .scope import models_of

MOST_COMPARISONS = 3  # with pooled figures, which change each time that another site mends a unit


class Step(NamedTuple):
    """One point in a run, such as a round of one job, and what a request asks there."""

    what: str  # in words, for the site's errors.log
    asked: object
    round: int = 0
    times: int = 1  # how many different things may be asked there


def questions(body: Body, parts: Parts, method: Callable[[Job], Method]) -> list[Step]:
    """The steps that a request answers: one for each task of a round, or else one in all."""
    final = " with a final model" * parts.experiment.final  # which may be added to a run
    match body:
        case Hello():
            return [Step(f"the introduction{final}", None)]
        case Scales():  # whose answer may change, until the site has introduced its rows
            return []
        case Survey():
            of = "".join(f" of {job.key}" for job, _ in body.models)
            return [Step(f"the survey of the {body.about}{of}", (body.edges, body.models))]
        case RoundRequest():
            return [_task_step(task, parts, method(task.job)) for task in body.tasks]
        case Inquiry():
            times = 1
            if body.analysis in parts.experiment.analyses:
                (analysis,) = (each for each in parts.analyses if each.name == body.analysis)
                times = analysis.exchanges
            what = f"the {body.analysis} inquiry into {body.job.key}"
            return [Step(what, (body.question, body.own), times=times)]
        case Close():
            return [Step(f"the close{final}", ([job for job, _ in body.models], body.pooled.cuts))]


def choices(body: Body, parts: Parts) -> Iterator[Step]:
    """The values, such as the final model, that must be the same in every request of a run."""
    if isinstance(body, Hello) and body.usual:
        yield Step("the usual scales", body.usual, times=MOST_COMPARISONS)
    if isinstance(body, Hello | Scales) or (isinstance(body, Survey) and not body.models):
        return
    pooled = body.pooled
    yield Step("the pace", pooled.pace)
    for seed in all_seeds(parts.experiment):
        yield Step(
            f"the pooled scaling of seed {seed}",
            (pooled.scalers.get(seed), pooled.prevalences.get(seed)),
        )
    if isinstance(body, Survey) and body.about == "calibration":  # which makes the final model
        return
    experiment = parts.experiment
    finals = models = models_of(body)
    if isinstance(body, RoundRequest):
        finals = [(t.job, t.model) for t in body.tasks if t.round > experiment.rounds]
        finals += [(t.job, t.final.model) for t in body.tasks if t.final]
    for job, model in finals:
        yield Step(f"the final model of {job.key}", model)
    for job, _ in models:
        if job.without and experiment.without == FLAGGED:
            yield Step(f"the flagged sites of {job.model}", job.without)


def _task_step(task: Task, parts: Parts, method: Method) -> Step:
    """`confirmed` only tells the site what it may forget."""
    asked, job = replace(task, confirmed=0), task.job.key
    if not task.query:
        return Step(f"the task of {job}", asked, task.round)
    if task.pooled and method.post and task.round > parts.experiment.rounds:
        return Step(f"the further queries of {job}", asked, task.round, method.post.exchanges - 1)
    return Step(f"the query of {job}", asked, task.round)
