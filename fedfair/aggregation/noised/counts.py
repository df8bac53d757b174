"""The exact counts to which a site adds noise.

What a row adds to a count depends on that row alone. That bounds how far one row can move the
count, and so how much noise it needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fedfair.aggregation.noised.inputs import SIZE_EDGES, centred, numeric
from fedfair.base.arrays import Array
from fedfair.data.sample import Sample
from fedfair.data.schema import Scaler
from fedfair.models.row_by_row import margins_apart
from fedfair.party.data import PartyData
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Pooled


class ExactCounts(NamedTuple):
    """Counts with no noise yet, which must never be sent as they are."""

    values: Array
    reach: float  # the square of the farthest that one row can move them


class Scored(NamedTuple):
    """Some of the site's rows, with a model's score and decision for each."""

    places: Array  # among the site's
    log_odds: Array
    flagged: Array  # with more than two classes, whether the row was got right


class Counter:
    """Makes each kind of count that a study under a budget needs, from one site's rows."""

    def __init__(self, data: PartyData) -> None:
        self._data, self._study, self._rows = data, data.study, data.rows

    def fitting(self, job: Job, pooled: Pooled) -> Sample:
        """What a shared model learns from. No round is chosen, so validation rows are in it."""
        places = self._fitting(job.seed)
        return self._data.kept(("private", job.seed), lambda: self._sample(job, places, pooled))

    def rows(self) -> ExactCounts:
        """The rows that the first seed learns from, by label, and then all the others."""
        labels = self._rows.labels[self._fitting(0)]
        others = len(self._rows.labels) - len(labels)
        return ExactCounts(np.append(_counted([labels], [self._study.schema.logits]), others), 2)

    def categories(self) -> ExactCounts:
        """Of the rows that it learns from, the ones with each category or flag that is centred."""
        schema, wanted = self._study.schema, centred(self._study)
        unscaled = Scaler(np.zeros(schema.width), np.ones(schema.width))
        values = self._rows.values[self._fitting(0)]
        ones = schema.encode(values, unscaled)[:, wanted].clip(0, 1).sum(axis=0, dtype=float)
        widths = [column.width for column, span in schema.spans() if wanted[span.start]]
        return ExactCounts(ones, sum(min(width, 2) for width in widths))

    def sizes(self) -> ExactCounts:
        """Their numbers, by input and by sign and power of two."""
        return self._numbers(np.tile(SIZE_EDGES, (numeric(self._study).sum(), 1)))

    def spreads(self, edges: Array) -> ExactCounts:
        """Their numbers, by input and bin. One beyond an input's edges is in the nearest bin."""
        return self._numbers(edges[:, 1:-1])

    def calibration(self, scored: Scored, edges: Array) -> ExactCounts:
        """Rows by label and score."""
        bins = self._rows.labels[scored.places], np.searchsorted(edges, scored.log_odds)
        return ExactCounts(_counted(bins, (2, len(edges) + 1)), 2)

    def mean_risk(self, scored: Scored, prevalence: float) -> ExactCounts:
        """By how much the rows' risks exceed the prevalence, summed."""
        return ExactCounts(np.array([(expit(scored.log_odds) - prevalence).sum()]), 1)

    def scores(self, scored: Scored, edges: Array) -> ExactCounts:
        """By score, the rows of which the threshold's rule flags a share."""
        by_label = self.calibration(scored, edges).values
        cases_only = self._study.threshold.kind == "sensitivity"
        return ExactCounts(by_label[1] if cases_only else by_label.sum(axis=0), 2)

    def people(self, scored: Scored) -> ExactCounts:
        """How many rows those are, and how many units."""
        own = self._rows.units
        units = len(scored.places if own is None else np.unique(own[scored.places]))
        return ExactCounts(np.array([len(scored.places), units]), 2)

    def flagged(self, scored: Scored, overall: bool) -> ExactCounts:
        """Rows by decision."""
        return self._by_group(scored, overall, scored.flagged, 2)

    def recorded(self, scored: Scored, overall: bool) -> ExactCounts:
        """Rows by label."""
        return self._by_group(scored, overall, self._rows.labels[scored.places], 2)

    def outcomes(self, scored: Scored, overall: bool) -> ExactCounts:
        """Rows by label and decision, as a Tabulator has them; with more classes, by decision."""
        if self._study.schema.classes:
            return self.flagged(scored, overall)
        cells = 2 * self._rows.labels[scored.places] + scored.flagged
        return self._by_group(scored, overall, cells, 4)

    def errors(self, scored: Scored, overall: bool) -> ExactCounts:
        """By label, how far the rows' risks are from it, summed."""
        labels = self._rows.labels[scored.places]
        return self._by_group(scored, overall, labels, 2, np.abs(expit(scored.log_odds) - labels))

    def score(self, job: Job, weights: Array | None, sample: Sample, cut: float = 0.0) -> Scored:
        """Score the sample's rows, and flag those whose log-odds are above `cut`.

        That is the threshold which all sites share, since any row could move the site's own.
        """
        assert sample.places is not None
        if given := self._study.score_of(job.model):
            log_odds = sample.values()[:, self._study.schema.columns.index(given)]
            cut *= given.tells != "decision"
        else:
            assert weights is not None
            log_odds = margins_apart(self._study.backend, weights, sample.features, sample.labels)
        log_odds = np.nan_to_num(log_odds.astype(float))
        return Scored(sample.places, log_odds, log_odds > cut)

    def tested(self, seeds: list[tuple[Job, Array | None]], pooled: Pooled) -> Scored:
        """The test rows of a model's seeds. One that several test is scored by the first."""
        each = []
        for job, weights in seeds:
            sample = self._sample(job, self._data.indices(job.seed, "test"), pooled)
            each.append(self.score(job, weights, sample, pooled.cuts[job.key]))
        found = Scored(*map(np.concatenate, zip(*each, strict=True)))
        firsts = np.unique(found.places, return_index=True)[1]
        return Scored(*(array[firsts] for array in found))

    def in_use(self, job: Job, weights: Array | None, pooled: Pooled) -> Scored:
        """All rows, by the model that `predict` uses. How many it flags rests on no label.

        Test rows that a column chooses may be unlike the others, and then stand alone.
        """
        places = np.arange(len(self._rows.labels))
        if self._study.experiment.split.by:
            places = self._data.indices(0, "test")
        return self.score(job, weights, self._sample(job, places, pooled), pooled.cuts[job.key])

    def _fitting(self, seed: int) -> Array:
        return np.append(self._data.indices(seed, "train"), self._data.indices(seed, "validation"))

    def _sample(self, job: Job, places: Array, pooled: Pooled) -> Sample:
        schema, rows = self._study.schema, self._rows.take(places)
        features = schema.encode(
            rows.values, self._data.own_scaler(job) or pooled.scalers[job.seed]
        )
        return Sample(features, rows.labels, rows.groups, schema, rows.values.view, places)

    def _numbers(self, edges: Array) -> ExactCounts:
        schema, values = self._study.schema, self._rows.values[self._fitting(0)]
        if schema.images:
            columns = schema.images.at(values)
        else:
            columns = values[:, [column.is_standardised for column in schema.columns]]
        counts = [
            _counted([np.searchsorted(own, cells[~np.isnan(cells)])], [len(own) + 1])
            for own, cells in zip(edges, columns.T, strict=True)
        ]
        return ExactCounts(np.array(counts), 2 * len(counts))

    def _by_group(
        self, scored: Scored, overall: bool, cells: Array, count: int, values: Array | None = None
    ) -> ExactCounts:
        """By cell, `overall` or by (attribute, group). The first group is of rows with none."""
        if overall:
            return ExactCounts(_counted([cells], [count], values), 2)
        shape = self._study.schema.group_count + 1, count
        groups = self._rows.groups[scored.places].T + 1
        return ExactCounts(
            np.array([_counted([g, cells], shape, values) for g in groups]), 2 * len(groups)
        )


def _counted(bins: Sequence[Array], shape: Sequence[int], values: Array | None = None) -> Array:
    """Rows, or the sum of their `values`, by their bin on each axis."""
    counts = np.zeros(shape)
    np.add.at(counts, tuple(each.astype(np.intp) for each in bins), 1 if values is None else values)
    return counts
