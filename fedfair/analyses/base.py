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
    """An analysis's line to the parties, during an inquiry. `parties` is their number."""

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
    """The base class of an analysis: something that each party measures, and tables made of it.

    A subclass defines `tables`, and whichever other methods it needs. Most need only `measure`.
    Name it in the `analyses` setting as `module:name`, and its tables join the run folder.

    The methods come in this order. In each round, parties `watch` and the server calls `fold`. When
    a model is trained, parties `measure` it. Once all its seeds are trained, the server may
    `inquire`, and parties `answer`. At the end parties `compare` the models, and the server makes
    `tables`. The server and the parties may be in different processes, so only the statistics that
    these methods return pass between them.

    Args:
        name: The name that the experiment gives the analysis.
        study: What the server and all parties know of the run.

    Attributes:
        name: The analysis's name, under which `tables` finds what it measured.
        experiment: The run's settings.
        schema: The table's columns, label, attributes and groups.
        needs: What it needs of a run, as for `Strategy`.
        explains: Set it to True for an analysis that only explains a result, so that it is skipped
            for the points of a sweep.
        exchanges: How many different questions from `inquire` a real site will answer about a
            model.
        after: The names of other analyses whose tables this one reads.

    Example:
        This analysis reports how often each model flags each group of the first attribute.

        >>> import pandas as pd
        >>> import fedfair
        >>> class Flagged(fedfair.Analysis):
        ...     def measure(self, party, model):
        ...         test = party.sample("test")
        ...         return fedfair.GroupSums.of(model(test) > 0, test, "test")
        ...
        ...     def tables(self, found):
        ...         groups, rows = self.schema.attributes[0].groups, []
        ...         for model, by_party in found.by_party(self.name).items():
        ...             for party, seeds in by_party.items():
        ...                 shares = sum(seeds[1:], seeds[0]).means[0]
        ...                 rows += [(model, party, *each) for each in zip(groups, shares)]
        ...         columns = ["model", "party", "group", "share"]
        ...         return {"flagged": pd.DataFrame(rows, columns=columns)}
    """

    needs: Set[Capability] = frozenset()
    explains = False
    exchanges = 10
    after: tuple[str, ...] = ()

    def __init__(self, name: str, study: Study) -> None:
        self.name, self.study = name, study
        self.experiment, self.schema = study.experiment, study.schema

    def covers(self, job: Job) -> bool:
        """Say whether to look at a job. It is called both at the server and at the parties.

        Args:
            job: The training of one `model` for one `seed`.

        Returns:
            Whether the other methods are called for it. By default, True for every model in the
            main tables.
        """
        return job.audited

    def watch(self, party: PartyContext, moment: Moment) -> Statistic | None:
        """Measure a model while it trains. It is called at each party, in every round.

        Args:
            party: The party. `party.round` is the number of rounds trained so far.
            moment: The round. `received` is the flat weights that the party began it with, and
                `model` is those as a model. `trained` is the shared weights after this party's
                training, or None if it did not train them.

        Returns:
            A statistic for `fold`, or None to send nothing.
        """
        return None

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        """Keep what the parties saw in a round. It is called at the server, in every round.

        Args:
            trace: This analysis's arrays for the job, by name. Change it in place. It is saved in
                checkpoints, and `tables` finds it in `found.traces(self.name)`.
            exchange: The round as the server saw it, with its `task` and the parties' `updates`.
            found: What `watch` returned, by party. Under secure aggregation there is only the
                total, under `"(all)"`.
        """

    def measure(self, party: PartyContext, model: Model) -> Statistic | None:
        """Measure a final model. It is called at each party, for each model and seed.

        If the analysis needs `"pooled rows"`, it is called once on everyone's rows instead.

        Args:
            party: The party. `party.sample("test")` gives the seed's held-out rows.
            model: The model, with any repair. `model(sample)` gives each row's margin, which is
                above 0 if the row is flagged. `model.say(sample).log_odds` gives the risks as
                log-odds.

        Returns:
            A statistic, which `tables` finds in `found.by_party(self.name)`, or None.
        """
        return None

    def inquire(self, seeds: list[TrainedJob], ask: Ask) -> dict[str, Any]:
        """Put further questions to the parties. The server calls it once a model is trained.

        Args:
            seeds: For each seed, the final shared weights as `model`, and this analysis's `trace`.
            ask: A function `ask(question, own=None)` that sends a question to every party's
                `answer`, and returns their statistics by party. `own` maps a party's name to
                something that only that party is sent.

        Returns:
            A finding for each party, by name. Each party is told its own alone.
        """
        return {}

    def answer(self, final: list[Tested], question: bytes, own: bytes | None) -> Statistic | None:
        """Answer a question from `inquire`. It is called at each party.

        Args:
            final: For each seed, the `party` and the shared `model` before any repair, and as
                `said` that model's outputs on the test rows.
            question: The question, encoded. Read it with `fedfair.base.codec.decode(question,
                type)`.
            own: What was sent to this party alone, encoded in the same way, or None.

        Returns:
            A statistic, or None to send nothing.
        """
        return None

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> Statistic | None:
        """Compare final models on the same rows. It is called at each party, once for each model.

        Args:
            party: The party. `party.job` is the first seed's job of the model in question.
            final: For every job of the run, its final `model` at this party, and as `said` that
                model's `margins` and `log_odds` on the seed's test rows.

        Returns:
            A statistic, which `tables` finds in `found.comparisons(self.name)`, or None.
        """
        return None

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        """Make the analysis's tables. It is called at the server, when the run ends.

        Args:
            found: All that the server has. `found.by_party(self.name)` has what `measure` returned,
                as a list over seeds by model and party. `found.tables` has the built-in tables, and
                those of the analyses in `after`.

        Returns:
            DataFrames by name. Each is written to the run folder as `NAME.csv`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define tables(found)")


def seeds_of(job: Job | None, final: Mapping[Job, Tested]) -> list[Tested]:
    """The job's model for each seed, if the party has one."""
    same = [
        each for each in final if job and (each.model, each.without) == (job.model, job.without)
    ]
    return [final[each] for each in sorted(same, key=lambda each: each.seed)]
