"""Everything that the server holds when a run ends, from which the analyses make their tables."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from fedfair.base.arrays import Array
from fedfair.party.study import Study
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Answer
from fedfair.protocol.statistics import Packed

Trace = dict[str, Array]  # what the server keeps of one job's rounds, for one analysis
ByName = dict[str, dict[str, Packed]]  # by analysis, and then by party


class Inquired(NamedTuple):
    """What came of one analysis's `inquire` about one model.

    Attributes:
        findings: What each party is told, encoded.
        answers: Each party's answer to the last question.
    """

    findings: dict[str, bytes]
    answers: dict[str, Packed]


class Opened(Mapping[str, Any]):
    """A mapping from each party to its statistic, which is decoded anew at every look-up.

    Nothing decoded is kept, since the histograms of hundreds of parties would fill memory.
    """

    def __init__(self, packed: dict[str, Packed], part: Callable[[Any], Any] | None = None) -> None:
        self._packed, self._part = packed, part

    def each(self, part: Callable[[Any], Any]) -> "Opened":
        """Return a view that gives `part(statistic)` in place of each party's whole statistic."""
        return Opened(self._packed, part)

    def __getitem__(self, party: str) -> Any:
        statistic = self._packed[party].open()
        return self._part(statistic) if self._part else statistic

    def __contains__(self, party: object) -> bool:
        return party in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


def file_answers(
    answers: dict[str, Answer], measured: dict[Job, ByName], compared: dict[Job, ByName]
) -> None:
    """Sort the parties' final replies into `measured` and `compared`, which are changed in place.

    Each party's answer has one reply for each job of `measured`, in the same order. The answer for
    the pooled rows may have none.
    """
    for party, answer in answers.items():
        for job, reply in zip(measured, answer, strict=False):
            for section, named in reply.items():
                found = (compared if section == "compare" else measured)[job]
                for name, packed in named.items():
                    found.setdefault(name, {})[party] = packed


@dataclass(frozen=True)
class RunOutputs:
    """What the parties sent during a run. Each analysis's `tables` method is given this.

    The methods take an analysis's name, which is `self.name` inside that analysis. Under secure
    aggregation, the total over all sites is filed as one party called `POOLED`.

    Attributes:
        study: The run's settings, schema and metrics.
        parties: The parties' names.
        introductions: Each party's counts of its rows, or only their total, or nothing.
        traced: What `fold` kept of the rounds, by job and then by analysis.
        measured: What `measure` returned, by job, analysis and party.
        compared: What `compare` returned, likewise. A model is filed under its first seed's job.
        inquiries: What came of `inquire`, by model and then by analysis.
        tables: The tables of the analyses that have already run.
        shared: Results that an analysis leaves for later ones, under its own name.
    """

    study: Study
    parties: list[str]
    introductions: dict[str, Introduction]
    traced: dict[Job, dict[str, Trace]]
    measured: dict[Job, ByName]
    compared: dict[Job, ByName]
    inquiries: dict[str, dict[str, Inquired]]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)

    @property
    def attributes(self) -> list[str]:
        """The names of the sensitive attributes, in the order of every attribute axis."""
        return [attribute.name for attribute in self.study.schema.attributes]

    @property
    def group_axes(self) -> dict[str, object]:
        """The attribute and group axes, as `frames.long` takes them. Groups are indices."""
        return {"attribute": self.attributes, "group": range(self.study.schema.group_count)}

    def of_job(self, name: str, job: Job) -> dict[str, Any]:
        """Return what the analysis called `name` measured on one job's model, by party."""
        return {party: each.open() for party, each in self.measured[job].get(name, {}).items()}

    def by_seed(self, name: str) -> dict[str, list[dict[str, Any]]]:
        """Return what an analysis measured, as `result[model][seed][party]`.

        Only models of the main tables are included, and only if something was measured on them.
        """
        models: dict[str, list[dict[str, Any]]] = {}
        for job in self.measured:
            if job.audited:
                models.setdefault(job.model, []).append(self.of_job(name, job))
        return {model: seeds for model, seeds in models.items() if any(seeds)}

    def by_party(self, name: str) -> dict[str, dict[str, list[Any]]]:
        """Return what an analysis measured, as `result[model][party]`, a list over the seeds.

        A seed for which the party sent nothing is left out of its list.
        """
        return {
            model: {
                party: [seed[party] for seed in seeds if party in seed]
                for party in dict.fromkeys(party for seed in seeds for party in seed)
            }
            for model, seeds in self.by_seed(name).items()
        }

    def traces(self, name: str) -> dict[str, list[Trace]]:
        """Return what an analysis kept of the rounds: for each model, one trace a seed.

        A seed whose trace is empty is left out.
        """
        models: dict[str, list[Trace]] = {}
        for job, traces in self.traced.items():
            if traces.get(name):
                models.setdefault(job.model, []).append(traces[name])
        return models

    def comparisons(self, name: str) -> Iterator[tuple[Job, Opened]]:
        """Yield each model's first job with what the analysis's `compare` returned, by party."""
        for job, found in self.compared.items():
            if name in found:
                yield job, Opened(found[name])
