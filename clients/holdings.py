"""A party's rows, split and encoded once for each seed."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedfair.arrays import Array
from fedfair.config import Experiment
from fedfair.data.rows import Part, Rows, split_rows
from fedfair.data.schema import Scaler, Schema, Sums
from fedfair.jobs import TWIN, Job

from .scoring import Scorer


class Sample(NamedTuple):
    features: Array
    labels: Array
    groups: Array


def joined(samples: Sequence[Sample]) -> Sample:
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


class Holdings:
    def __init__(self, name: str, rows: Rows, experiment: Experiment, schema: Schema) -> None:
        self.name, self.rows = name, rows
        self._experiment, self._schema = experiment, schema
        self._splits: dict[int, dict[Part, Array]] = {}
        self._samples: dict[tuple[int, Part, Part | None], Sample] = {}
        self._scorers: dict[tuple[int, Part], Scorer] = {}

    def indices(self, seed: int, part: Part) -> Array:
        if seed not in self._splits:
            count, units = len(self.rows.labels), self.rows.units
            split = split_rows(count, self._experiment.split, self.name, seed, units)
            self._splits[seed] = {name: rows.copy() for name, rows in split.items()}
        return self._splits[seed][part]

    def sums(self, seed: int, part: Part = "train") -> Sums:
        values = self.rows.values[self.indices(seed, part)]
        return self._schema.sums(values).only(self._schema.continuous())

    def own_scaler(self, job: Job) -> Scaler | None:
        """The scaler this party uses for a job, unless that is the federation's."""
        if self._experiment.data.scaling == "per-party":
            return self._whole_scaler
        return self.sums(job.seed, self.learns_from(job)).scaler() if job.alone else None

    def scaler(self, job: Job, pooled: dict[int, Scaler]) -> Scaler:
        return self.own_scaler(job) or pooled[job.seed]

    def learns_from(self, job: Job) -> Part:
        return "validation" if job.model == TWIN else "train"

    def sample(self, job: Job, part: Part, pooled: dict[int, Scaler]) -> Sample:
        own = job.alone and self._experiment.data.scaling == "pooled"
        key = job.seed, part, self.learns_from(job) if own else None
        if key not in self._samples:
            rows = self.indices(job.seed, part)
            features = self._schema.encode(self.rows.values[rows], self.scaler(job, pooled))
            self._samples[key] = Sample(features, self.rows.labels[rows], self.rows.groups[rows])
        return self._samples[key]

    def forget_samples(self) -> None:
        self._samples.clear()
        self._scorers.clear()

    def training_sample(self, job: Job, pooled: dict[int, Scaler]) -> Sample:
        """A twin gets no more rows than the standalone model that it stands in for."""
        sample = self.sample(job, self.learns_from(job), pooled)
        if job.model == TWIN:
            return Sample(*(array[: len(self.indices(job.seed, "train"))] for array in sample))
        # An unlabelled party's labels, if the simulation has them, are for scoring alone.
        return (
            sample
            if self.rows.labelled
            else sample._replace(labels=np.full_like(sample.labels, -1))
        )

    def fitting_sample(self, job: Job, pooled: dict[int, Scaler]) -> Sample:
        """All that is not for testing: training rows, and then validation rows."""
        return joined([self.sample(job, "train", pooled), self.sample(job, "validation", pooled)])

    def scorer(self, seed: int, part: Part = "test") -> Scorer:
        if (seed, part) not in self._scorers:
            self._scorers[seed, part] = self.scorer_of(self.indices(seed, part))
        return self._scorers[seed, part]

    def scorer_of(self, rows: Array | slice = np.s_[:]) -> Scorer:
        labels, groups = self.rows.labels[rows], self.rows.groups[rows]
        return Scorer(
            labels,
            groups,
            self._schema.group_count,
            self._experiment.groups,
            bool(self._schema.classes),
        )

    @cached_property
    def _whole_scaler(self) -> Scaler:
        return self._schema.sums(self.rows.values).scaler()
