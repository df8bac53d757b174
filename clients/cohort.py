"""A round of training for all of a node's simulated parties at once.

Going party by party spends more time in Python than in arithmetic. Here one job's round is done for
every party together, and their decisions are counted as one array. Each party's draft is the very
one that `Party` would make, which a test checks.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import ConfigRecord
from msgspec import Struct

from fedfair.aggregation.gate import Draft
from fedfair.analyses.base import Analysis, Moment
from fedfair.analyses.cohort import CohortMoment, StackedTests, WatchesCohorts
from fedfair.base import codec
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.method import Method
from fedfair.party.context import PartyContext
from fedfair.party.training import train
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import RoundRequest, Task
from fedfair.protocol.rounds import Best
from fedfair.protocol.statistics import Statistic
from fedfair.runs.checkpoints import PartyState
from fedfair.workflow.parts import Parts

from .failures import naming
from .party import Party, update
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

    def takes(self, task: Task) -> bool:
        """Whether it is an ordinary round, with no local rule or analysis of a user's own."""
        method, watching = self._method(task.job), self._parts.covering(task.job, "watch")
        ordinary = not (task.query or task.final) and task.round < self._rounds
        plain = type(method.local) is LocalRule and "own models" not in method.needs
        ours = all(type(each).__module__.startswith("fedfair.") for each in watching)
        return ordinary and plain and ours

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
        assert task.model is not None
        method, moments = self._method(task.job), []
        for party, context, _, draft in members:
            trained, name = None, party.data.name
            if name not in task.job.without and (objective := task.objectives.get(name)):
                with naming(name):
                    draft["update"], trained = update(context, method, task, objective, party.gate)
            moments.append(Moment(context, task, task.model, trained))
        if watching := self._parts.covering(task.job, "watch"):
            if task.job.seed not in self._tests:
                self._tests[task.job.seed] = StackedTests([each.context for each in members])
            cohort = CohortMoment(moments, self._tests[task.job.seed])
            seen = {each.name: _watched(each, cohort) for each in watching}
            for at, member in enumerate(members):
                member.draft["watch"] = {name: by_party[at] for name, by_party in seen.items()}

    def _train_alone(
        self, task: Task, save: bool, members: list[Member], held: ConfigRecord
    ) -> None:
        learners = [each for each in members if each.party.has_own(each.context)]
        if not learners:
            return
        local, watching = self._method(task.job).local, self._parts.covering(task.job, "watch")
        states = _recalled(task, held) or [
            party.resumed_state(context, task, store) for party, context, store, _ in learners
        ]
        for (party, context, store, draft), state in zip(learners, states, strict=True):
            stopped, received = party.stops(context, task, state, store), state.model
            assert received is not None
            if not stopped and context.name in task.objectives:
                plan = local.plan_own(context, received, None)
                state.model = train(context, received, plan, own=True).model
            moment = Moment(context, task, received, None)
            draft["watch"] = {each.name: each.watch(context, moment) for each in watching}
            if save or task.round + 1 == self._rounds:  # each does its last round itself
                store.keep(task.job, state)
            if save:
                store.save(task.job, state, task.confirmed)
        models, best = np.array([each.model for each in states]), [each.best for each in states]
        held[_slot(task.job, task.round + 1)] = codec.encode(
            OwnModels(task.round + 1, models, best)
        )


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
