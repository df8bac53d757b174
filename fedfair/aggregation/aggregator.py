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
    """What the server learns from the parties' first replies, and what it tells them back."""

    introductions: dict[str, Introduction]  # each party's, their total under POOLED, or none
    pooled: Pooled  # what the parties are told in return
    notices: tuple[str, ...] = ()  # for whoever runs the audit


class Aggregator(ABC):
    """One way for statistics to get from the parties to the server.

    It has two halves. `gate` makes the half that runs at a party, and decides what leaves. The
    other methods run at the server, on what arrives.
    """

    def __init__(self, study: Study) -> None:
        self.study = study

    @abstractmethod
    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        """Make the gate through which all of one party's replies leave.

        Args:
            data: The party's rows.
            method: Gives the method of each job.
            budget: The party's privacy account, which only `Noised` draws on.
        """

    def collect(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        """Turn the parties' raw answers into those that the run uses, by party.

        Any total over all parties is under the name `POOLED`.
        """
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
        """The job's final model, with its risks corrected if this aggregator does that."""
        return model

    def before_closing(self, request: Close, ask: Ask) -> Close:
        """The run's last request, completed with anything that the parties must first be asked."""
        return request

    def outputs(self, found: RunOutputs, request: Close) -> RunOutputs:
        """All that the analyses are given, once the run's last request has been answered."""
        return found
