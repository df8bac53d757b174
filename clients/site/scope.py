"""Check that a request is one which the approved study could make.

Its jobs, its rounds and the shapes of its arrays must all be the study's.
"""

from collections.abc import Callable

import numpy as np

from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.config.privacy import FEWEST_SITES
from fedfair.config.promises import FLAGGED
from fedfair.data.schema import Scaler
from fedfair.errors import Refusal
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.method import Method
from fedfair.methods.part import overrides
from fedfair.methods.postprocessor import PostProcessor
from fedfair.methods.strategy import Consortium, Strategy
from fedfair.protocol.capabilities import require
from fedfair.protocol.jobs import Job, all_seeds, main_jobs
from fedfair.protocol.magnitudes import compares_scales
from fedfair.protocol.messages import (
    Body,
    Close,
    Hello,
    Inquiry,
    Objective,
    Pooled,
    RoundRequest,
    Scales,
    Survey,
    Task,
)
from fedfair.protocol.rounds import State
from fedfair.workflow.parts import Parts, built_in_analyses


class Scope:
    """The requests that a study may make of a site. `method` gives each job's method."""

    def __init__(self, parts: Parts, method: Callable[[Job], Method]) -> None:
        self._parts, self._method, self._schema = parts, method, parts.study.schema
        self._experiment = experiment = parts.experiment
        self._jobs = set(main_jobs(experiment, len(experiment.sites)))
        for model in experiment.variants:  # whatever the coordinator has checked
            try:
                require(method(Job(0, model)).needs, experiment, self._schema, model)
            except ValueError as error:
                raise Refusal(f"the study cannot have {model}") from error

    def require(self, body: Body) -> None:
        """Raise `Refusal` unless the study could make this request."""
        if isinstance(body, Scales):
            allowed = compares_scales(self._experiment, self._schema)
        elif isinstance(body, Hello):
            allowed = body.usual is None or (
                compares_scales(self._experiment, self._schema) and self._has_width(body.usual)
            )
        else:
            allowed = self._allows(body)
        if not allowed:
            raise Refusal("the request is no part of the study that it approved")

    def _allows(self, body: Survey | RoundRequest | Inquiry | Close) -> bool:
        models = models_of(body)
        jobs = {job for job, _ in models}
        if len(jobs) < len(models) or not all(self._is_model_of(*each) for each in models):
            return False
        if not self._is_pooled_for(jobs, body.pooled):
            return False
        if isinstance(body, Survey):  # whose gate knows the counts that the budget pays for
            return self._experiment.mode.budget is not None
        if isinstance(body, RoundRequest):
            return all(map(self._allows_task, body.tasks))
        return jobs >= self._jobs if isinstance(body, Close) else self._allows_inquiry(body)

    def _is_model_of(self, job: Job, model: Array | None) -> bool:
        """Whether the study has this job, and the job has such a shared model, or has none."""
        if not (job in self._jobs or self._is_what_if(job)):
            return False
        if not (job.federated and self._experiment.trains(job.model)):
            return model is None
        return model is not None and model.dtype == np.float32 and model.shape == (self._size,)

    def _is_what_if(self, job: Job) -> bool:
        experiment, left_out = self._experiment, list(job.without)
        if not (left_out and job.model in experiment.variants and 0 <= job.seed < experiment.seeds):
            return False
        if experiment.only_tries(job.model) or left_out != sorted({*left_out}):
            return False
        staying = {*experiment.sites} - {*left_out}
        if len(staying) < FEWEST_SITES and not experiment.mode.offers("single updates"):
            return False
        if experiment.without == FLAGGED:
            return {*left_out} <= {*experiment.sites}
        if experiment.without == ["each"]:
            return len(left_out) == 1 and left_out[0] in experiment.sites
        return left_out == sorted(experiment.without)

    def _is_pooled_for(self, jobs: set[Job], pooled: Pooled) -> bool:
        """Scalers of other seeds, which a stored run may have, are never read."""
        scaled = self._experiment.pools_scaling and not all(job.alone for job in jobs)
        return (
            (not scaled or pooled.scalers.keys() >= {*all_seeds(self._experiment)})
            and all(map(self._has_width, pooled.scalers.values()))
            and all(0 <= each <= 1 for each in pooled.prevalences.values())
        )

    def _has_width(self, scaler: Scaler) -> bool:
        return scaler.mean.shape == scaler.scale.shape == (self._schema.width,)

    def _allows_inquiry(self, inquiry: Inquiry) -> bool:
        job, experiment = inquiry.job, self._experiment
        if job != Job(0, job.model) or not job.federated or len(inquiry.final) != experiment.seeds:
            return False
        asking = [each.name for each in self._parts.covering(job, "inquire")]
        if inquiry.analysis not in asking or not experiment.mode.offers("exact counts"):
            return False
        # Only an analysis of the study's own has anything to say beside the models.
        silent = inquiry.question in (b"", codec.encode(None)) and not inquiry.own
        return silent or inquiry.analysis not in built_in_analyses()

    def _allows_task(self, task: Task) -> bool:
        experiment, method = self._experiment, self._method(task.job)
        last = experiment.rounds + 1
        first = 0 if experiment.trains(task.job.model) else last
        if not (first <= task.round <= last and 0 <= task.confirmed <= task.round):
            return False
        if task.memory and not overrides(method.strategy, Strategy, "weights", "terms"):
            return False
        if not self._allows_influence(task):
            return False
        if task.query:
            return task.final is None and self._allows_query(task, method)
        if task.round < experiment.rounds:
            objectives = task.objectives.values()
            return task.final is None and all(self._allows_objective(o, method) for o in objectives)
        if task.final is None:
            return task.round < last and not task.objectives
        return (
            not task.objectives
            and self._is_model_of(task.job, task.final.model)
            and (task.round == last or not method.post)
            and (task.final.pooled is None or _asks(method.post))
            and (not task.final.named or bool(method.post and method.post.heeds_source_test))
        )

    def _allows_influence(self, task: Task) -> bool:
        """Exact influence measures a round's model without each site that made it."""
        experiment, others = self._experiment, task.leave_one_out
        if others is None:
            return experiment.influence == "exact" or not task.pooled_target
        return (
            experiment.influence == "exact"
            and task.model is not None
            and task.job.audited
            and experiment.explains(task.job.model)
            and 0 < task.round <= experiment.rounds
            and experiment.measures(task.round)
            and others.shape[1:] == (self._size,)
            and len(others) <= len(experiment.sites)
        )

    def _allows_query(self, task: Task, method: Method) -> bool:
        experiment, strategy = self._experiment, method.strategy
        if task.round > experiment.rounds:
            return _asks(method.post)
        if task.model is None or not overrides(strategy, Strategy, "query"):
            return False
        if not strategy.query.__module__.startswith("fedfair_strategies."):
            return True  # a plug-in's question may depend on what only the coordinator holds
        ours = self._parts.method(task.job).strategy
        ours.consortium = Consortium(experiment, self._schema, {}, task.job.seed)
        return task.query == ours.query(State(task.model), task.round)

    def _allows_objective(self, objective: Objective, method: Method) -> bool:
        if not overrides(method.strategy, Strategy, "objective"):
            return codec.encode(objective) == codec.encode(Objective())
        schema, cells = self._schema, objective.cell_weights
        attributes = np.atleast_1d(objective.attribute)
        most_cells = len(attributes) * schema.group_count * schema.logits
        like_models = objective.anchor, objective.control, objective.correction
        return (
            {*attributes} <= {*range(len(schema.attributes))}
            and (cells is None or (cells.ndim in (2, 3) and cells.size <= most_cells))
            and all(each is None or each.shape == (self._size,) for each in like_models)
            and not (objective.extra and type(method.local) is LocalRule)
        )

    @property
    def _size(self) -> int:
        return self._parts.study.backend.layout.size


def models_of(body: Survey | RoundRequest | Inquiry | Close) -> list[tuple[Job, Array | None]]:
    """Each job that a request is about, with its shared model."""
    if isinstance(body, RoundRequest):
        return [(task.job, task.model) for task in body.tasks]
    if isinstance(body, Inquiry):
        return [(Job(seed, body.job.model), model) for seed, model in enumerate(body.final)]
    return body.models


def _asks(post: PostProcessor | None) -> bool:
    return bool(post and overrides(post, PostProcessor, "query"))
