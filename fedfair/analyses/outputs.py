"""All that the server has when a run ends."""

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
    """Both are by party."""

    findings: dict[str, bytes]
    answers: dict[str, Packed]  # to the last question


class Opened(Mapping[str, Any]):
    """By party. Each is opened when it is asked for, since hundreds of histograms fill memory."""

    def __init__(self, packed: dict[str, Packed], part: Callable[[Any], Any] | None = None) -> None:
        self._packed, self._part = packed, part

    def each(self, part: Callable[[Any], Any]) -> "Opened":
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
    """Each party's answer has a reply for each job of `measured`, in order. The pool's has none."""
    for party, answer in answers.items():
        for job, reply in zip(measured, answer, strict=False):
            for section, named in reply.items():
                found = (compared if section == "compare" else measured)[job]
                for name, packed in named.items():
                    found.setdefault(name, {})[party] = packed


@dataclass(frozen=True)
class RunOutputs:
    study: Study
    parties: list[str]
    introductions: dict[str, Introduction]  # each party's, their total under POOLED, or none
    traced: dict[Job, dict[str, Trace]]
    measured: dict[Job, ByName]
    compared: dict[Job, ByName]  # a model's first seed stands for it
    inquiries: dict[str, dict[str, Inquired]]  # by model, and then by analysis
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # of the analyses so far
    shared: dict[str, Any] = field(default_factory=dict)  # what one has worked out for later ones

    @property
    def attributes(self) -> list[str]:
        return [attribute.name for attribute in self.study.schema.attributes]

    @property
    def group_axes(self) -> dict[str, object]:
        return {"attribute": self.attributes, "group": range(self.study.schema.group_count)}

    def of_job(self, name: str, job: Job) -> dict[str, Any]:
        """What the analysis of that name measured, by party."""
        return {party: each.open() for party, each in self.measured[job].get(name, {}).items()}

    def by_seed(self, name: str) -> dict[str, list[dict[str, Any]]]:
        """By model in the main tables, by seed and by party."""
        models: dict[str, list[dict[str, Any]]] = {}
        for job in self.measured:
            if job.audited:
                models.setdefault(job.model, []).append(self.of_job(name, job))
        return {model: seeds for model, seeds in models.items() if any(seeds)}

    def by_party(self, name: str) -> dict[str, dict[str, list[Any]]]:
        """By model in the main tables, by party and by seed."""
        return {
            model: {
                party: [seed[party] for seed in seeds if party in seed]
                for party in dict.fromkeys(party for seed in seeds for party in seed)
            }
            for model, seeds in self.by_seed(name).items()
        }

    def traces(self, name: str) -> dict[str, list[Trace]]:
        """By model, for each seed that has one."""
        models: dict[str, list[Trace]] = {}
        for job, traces in self.traced.items():
            if traces.get(name):
                models.setdefault(job.model, []).append(traces[name])
        return models

    def comparisons(self, name: str) -> Iterator[tuple[Job, Opened]]:
        """For each model that has any, by party."""
        for job, found in self.compared.items():
            if name in found:
                yield job, Opened(found[name])
