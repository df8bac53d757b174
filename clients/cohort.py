"""A round of training for all of a node's simulated parties at once.

Going party by party spends more time in Python than in arithmetic. Here one job's round is done for
every party together: one call trains them, and their test rows are scored and counted as one array.
Each party's draft is the very one that `Party` would make, which a test checks.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import ConfigRecord
from msgspec import Struct

from fedfair.aggregation.gate import Draft
from fedfair.analyses.base import Analysis, Moment
from fedfair.analyses.cohort import CohortMoment, StackedTests, WatchesCohorts
from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.method import Method
from fedfair.party.context import PartyContext
from fedfair.party.planning import reused_planner
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Objective, RoundRequest, Task
from fedfair.protocol.rounds import Best
from fedfair.protocol.statistics import Statistic
from fedfair.runs.checkpoints import PartyState
from fedfair.workflow.parts import Parts

from .cohort_training import CohortTraining
from .failures import naming
from .party import Party, update_of
from .state import StateStore


class OwnModels(Struct):
    """The models that a cohort's parties train alone, as they stand at the start of a round."""

    round: int
    models: np.ndarray  # by (party, weight)
    best: list[Best | None]


class Member(NamedTuple):
    """One party of a cohort in one task, with the draft that is being made for it."""

    party: Party
    context: PartyContext
    store: StateStore
    draft: Draft


class Cohort:
    """The parties of one node, in a simulation whose aggregation is open."""

    def __init__(
        self, parties: Sequence[Party], parts: Parts, method: Callable[[Job], Method]
    ) -> None:
        self._parties, self._parts, self._method = parties, parts, method
        self._rounds = parts.experiment.rounds
        self._tests: dict[int, StackedTests] = {}  # by seed
        self._trainings: dict[Job, tuple[bytes, CohortTraining]] = {}  # with what it was asked

    def takes(self, task: Task) -> bool:
        """Whether it is an ordinary round, with no local rule or analysis of a user's own."""
        method, watching = self._method(task.job), self._parts.covering(task.job, "watch")
        ordinary = not (task.query or task.final) and task.round < self._rounds
        plain = type(method.local) is LocalRule and "own models" not in method.needs
        ours = all(type(each).__module__.startswith("fedfair.") for each in watching)
        return ordinary and plain and ours

    def keep_only(self, jobs: Collection[Job]) -> None:
        """Free what it holds for the training of any other job."""
        self._trainings = {job: kept for job, kept in self._trainings.items() if job in jobs}

    def drafts(
        self, task: Task, request: RoundRequest, stores: Sequence[StateStore], held: ConfigRecord
    ) -> list[Draft]:
        """Each party's draft of its reply to the task. `stores` are the parties' own."""
        members = [
            Member(party, party.context(task.job, task.round, request.pooled, store), store, {})
            for party, store in zip(self._parties, stores, strict=True)
        ]
        if task.job.alone:
            self._train_alone(task, request.save, members, held)
        else:
            self._train_shared(task, members)
        return [each.draft for each in members]

    def _train_shared(self, task: Task, members: list[Member]) -> None:
        method, model, trained = self._method(task.job), task.model, dict[str, Array]()
        assert model is not None
        asked = task.objectives.keys() - task.job.without
        if trainers := [each for each in members if each.context.name in asked]:
            training = self._training(task, trainers, len(model))
            models = np.broadcast_to(model, (len(trainers), len(model)))
            models = training.train([each.context for each in trainers], models)
            for (party, context, _, draft), planner, own in zip(
                trainers, training.planners, models, strict=True
            ):
                rate, trained[context.name] = planner.rate(task.round), own
                update = update_of(context, method, model, own, planner.common, rate, {})
                draft["update"] = party.gate.update(method.strategy, task, update)
        self._watch(
            [Moment(e.context, task, model, trained.get(e.context.name)) for e in members], members
        )

    def _watch(self, moments: list[Moment], members: list[Member]) -> None:
        job = moments[0].task.job
        if watching := self._parts.covering(job, "watch"):
            if job.seed not in self._tests:
                self._tests[job.seed] = StackedTests([each.context for each in members])
            cohort = CohortMoment(moments, self._tests[job.seed])
            seen = {each.name: _watched(each, cohort) for each in watching}
            for at, member in enumerate(members):
                member.draft["watch"] = {name: by_party[at] for name, by_party in seen.items()}

    def _train_alone(
        self, task: Task, save: bool, members: list[Member], held: ConfigRecord
    ) -> None:
        learners = [each for each in members if each.party.has_own(each.context)]
        if not learners:
            return
        states = _recalled(task, held) or [
            party.resumed_state(context, task, store) for party, context, store, _ in learners
        ]
        chooses = learners[0].context.training.chooses_round  # or else none can stop early
        going = [
            at
            for at, (party, context, store, _) in enumerate(learners)
            if not (chooses and party.stops(context, task, states[at], store))
            and context.name in task.objectives
        ]
        models = np.array([each.model for each in states])
        for analysis in self._parts.covering(task.job, "watch"):
            for (_, context, _, draft), model in zip(learners, models.copy(), strict=True):
                seen = _watched_at_one(analysis, Moment(context, task, model, None))
                draft.setdefault("watch", {})[analysis.name] = seen
        if trainers := [learners[at] for at in going]:
            training = self._training(task, trainers, models.shape[1])
            models[going] = training.train([each.context for each in trainers], models[going])
        if save or task.round + 1 == self._rounds:  # each does its last round itself
            for learner, state, model in zip(learners, states, models, strict=True):
                state.model = model
                learner.store.keep(task.job, state)
                if save:
                    learner.store.save(task.job, state, task.confirmed)
        held[_slot(task.job, task.round + 1)] = codec.encode(
            OwnModels(task.round + 1, models, [each.best for each in states])
        )

    def _training(self, task: Task, trainers: list[Member], weights: int) -> CohortTraining:
        """The job's last one, unless other parties train now, or toward other objectives."""
        job, names = task.job, [each.context.name for each in trainers]
        objectives = dict.fromkeys(names, Objective()) if job.alone else task.objectives
        asked = codec.encode((names, objectives))
        if job not in self._trainings or self._trainings[job][0] != asked:
            planners = []
            for name, (_, context, _, _) in zip(names, trainers, strict=True):
                with naming(name):
                    sample = context.training_sample(shielded=not job.alone)
                    planners.append(reused_planner(context, sample, weights, objectives[name]))
            self._trainings[job] = asked, CohortTraining(trainers[0].context, planners)
        return self._trainings[job][1]


def _recalled(task: Task, held: ConfigRecord) -> list[PartyState] | None:
    """The parties' states for this round, unless they must be read from a checkpoint."""
    data = held.get(_slot(task.job, task.round))
    if not isinstance(data, bytes) or (kept := codec.decode(data, OwnModels)).round != task.round:
        return None
    pairs = zip(kept.models, kept.best, strict=True)
    return [PartyState(task.round + 1, model, best=best) for model, best in pairs]


def _slot(job: Job, round_: int) -> str:
    """Two rounds are kept, so that a repeated request gets the same reply."""
    return repr((job, round_ % 2))


def _watched(analysis: Analysis, cohort: CohortMoment) -> Sequence[Statistic | None]:
    together = isinstance(analysis, WatchesCohorts) and analysis.watch_cohort(cohort)
    return together or [_watched_at_one(analysis, each) for each in cohort.moments]


def _watched_at_one(analysis: Analysis, moment: Moment) -> Statistic | None:
    with naming(moment.party.name):  # since a user's own metric may fail here
        return analysis.watch(moment.party, moment)
