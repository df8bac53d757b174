"""The interface that the four aggregators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple

from fedfair.aggregation.gate import Gate
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array
from fedfair.methods.method import Method
from fedfair.party.budget import Budget
from fedfair.party.cuts import prevalences
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import Job, all_seeds
from fedfair.protocol.messages import Answer, Body, Close, Hello, Pooled

Ask = Callable[[Body], dict[str, Answer]]  # every party, and collect their answers
Methods = Callable[[Job], Method]


class Introduced(NamedTuple):
    """What the server has of the parties' first replies."""

    introductions: dict[str, Introduction]  # each party's, their total under POOLED, or none
    pooled: Pooled  # what the parties are told in return
    notices: tuple[str, ...] = ()  # for whoever runs the audit


class Aggregator(ABC):
    """How statistics get from the parties to the server.

    `gate` makes its half at a party. The other methods are its half at the server.
    """

    def __init__(self, study: Study) -> None:
        self.study = study

    @abstractmethod
    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        """For the party with these rows. `budget` is its account, which only noise draws on."""

    def collect(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        """What the run goes on with, by party. Any total stands under POOLED."""
        return answers

    def introduce(self, hello: Hello, ask: Ask) -> Introduced:
        """Greet the parties, and pool what they say of their rows."""
        hellos = ((party, answer[0]) for party, answer in ask(hello).items() if answer)
        said = {party: reply["hello"]["introduction"].open() for party, reply in hellos if reply}
        experiment = self.study.experiment
        scalers = {
            seed: reduce(add, (each.sums[seed] for each in said.values())).scaler()
            for seed in all_seeds(experiment)
            if experiment.pools_scaling
        }
        return Introduced(said, Pooled(scalers, prevalences(said.values(), experiment)))

    def first_model(self, initial: Array) -> Array:
        """The shared model that training starts from, given the backend's own."""
        return initial

    def recalibrates(self, job: Job) -> bool:
        """Whether the job's trained model must go through `recalibrated` before it is measured."""
        return False

    def recalibrated(self, job: Job, model: Array, ask: Ask) -> Array:
        """The job's final model."""
        return model

    def before_closing(self, request: Close, ask: Ask) -> Close:
        """The last request, with anything that the parties must first be asked for."""
        return request

    def outputs(self, found: RunOutputs, request: Close) -> RunOutputs:
        """All that the analyses are given, once that request is answered."""
        return found
