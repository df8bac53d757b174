"""The base of every analysis: what a party measures, and the tables made of that."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.base.arrays import Array
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.models.base import Comparer
from fedfair.party.context import Model, PartyContext
from fedfair.party.study import Study
from fedfair.party.training import require_finite
from fedfair.protocol.capabilities import Capability
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Task
from fedfair.protocol.rounds import Update
from fedfair.protocol.statistics import Statistic


@dataclass
class Moment:
    """A round, at a party."""

    party: PartyContext
    task: Task
    received: Array
    trained: Array | None  # the shared model after this party's training, if it trained it

    @cached_property
    def model(self) -> Model:
        return self.party.model(self.received)

    @cached_property
    def said(self) -> ModelOutputs:
        """By the model received, of the test rows."""
        if "reach" in vars(self):
            log_odds = self.reach[0]
        else:
            log_odds = self.model.scorer(self.received, self.party.sample("test"))
        require_finite(log_odds, self.party)
        return ModelOutputs(log_odds - np.float64(self.model.cut), log_odds)

    @cached_property
    def comparer(self) -> Comparer:
        """Of the model received with each leave-one-out model."""
        assert self.task.leave_one_out is not None
        return self.party.study.comparer(self.party.job, self.received, self.task.leave_one_out)

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        test = self.party.sample("test")
        return self.comparer.reach(test.features, test.labels)


@dataclass
class Tested:
    """A job's final model at a party."""

    party: PartyContext
    model: Model

    @cached_property
    def said(self) -> ModelOutputs:
        """Of the seed's test rows."""
        return self.model.say(self.party.sample("test"))


class TrainedJob(NamedTuple):
    """At the server."""

    model: Array | None  # None for a given score
    trace: Trace  # the analysis's own


class Ask(Protocol):
    parties: int

    def __call__(self, question: Any, own: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Put a question to every party, with a part for each one alone, and get their answers."""


class Exchange(NamedTuple):
    """A round, at the server."""

    task: Task
    parties: dict[str, int]  # each one's place in name order
    updates: list[Update]  # none in a user's own Flower app, whose models fedfair cannot read
    sources: list[int]  # whose updates made the task's model; -1 for one that is in no table
    leave_one_out: Array | None  # that model without each of them
    trained: Mapping[str, float]  # the training rows of each party that sent an update


class Analysis:
    """Subclasses define `tables`, and whichever of the methods before it they need."""

    needs: Set[Capability] = frozenset()
    explains = False  # if so, it passes over a sweep's points
    exchanges = 10  # how many different questions a real site answers, of a user's `inquire`
    after: tuple[str, ...] = ()  # the analyses whose tables, or shared results, its own need

    def __init__(self, name: str, study: Study) -> None:
        self.name, self.study = name, study
        self.experiment, self.schema = study.experiment, study.schema

    def covers(self, job: Job) -> bool:
        """By default, every model in the main tables."""
        return job.audited

    def watch(self, party: PartyContext, moment: Moment) -> Statistic | None:
        """At a party, in every round."""
        return None

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        """At the server: add what the parties saw in a round to the job's trace."""

    def measure(self, party: PartyContext, model: Model) -> Statistic | None:
        """At a party, on a final model. With "pooled rows" among its needs, once, on the pool."""
        return None

    def inquire(self, seeds: list[TrainedJob], ask: Ask) -> dict[str, Any]:
        """At the server, once a model's seeds are trained. Each party is told its own finding."""
        return {}

    def answer(self, final: list[Tested], question: bytes, own: bytes | None) -> Statistic | None:
        """At a party, given each seed's shared model, and what `ask` was given, encoded."""
        return None

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> Statistic | None:
        """At a party, once for each model, given every job's final model."""
        return None

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        raise NotImplementedError(f"{type(self).__name__} must define tables(found)")


def seeds_of(job: Job | None, final: Mapping[Job, Tested]) -> list[Tested]:
    """The job's model for each seed, if the party has one."""
    same = [
        each for each in final if job and (each.model, each.without) == (job.model, job.without)
    ]
    return [final[each] for each in sorted(same, key=lambda each: each.seed)]
