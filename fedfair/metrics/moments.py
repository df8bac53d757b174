"""Two models' measures over the test rows of all seeds, with all that their variances need.

Moments add up over parties, so the federation's measures come from the same code as a party's.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from fedfair.base.arrays import Array, ratio, share
from fedfair.metrics.bars import Bars
from fedfair.metrics.gaps import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Metrics
from fedfair.metrics.histogram import ScoreHistogram
from fedfair.metrics.metric import Metric
from fedfair.metrics.tabulator import ModelOutputs, Tabulator
from fedfair.metrics.tally import Tally


class Moments(Struct, omit_defaults=True):
    """The sums from which two models' measures, and their covariances, are worked out.

    Each array's first axes are (attribute, measure, group). A unit is a row, or all of one person's
    rows. Adding two parties' moments gives those of their rows together.
    """

    hits: np.ndarray  # (model): the measure times `totals`
    totals: np.ndarray  # (model): its support, with a row counted as often as it is tested
    units: np.ndarray  # (model): its support in distinct units
    # (over all seeds or within each, 4, 4): summed products of each unit's numerator and
    # denominator, under one model and then the other.
    products: np.ndarray
    by_seed: np.ndarray  # (seed, model): numerator, less the measure times the denominator
    # (model), and only if rows have weights: the rows behind `totals`, as often as each is tested,
    # and the sum of each unit's weight squared.
    people: np.ndarray | None = None
    squares: np.ndarray | None = None

    def each(self, change: Callable[..., Array], *others: "Moments") -> "Moments":
        """With `change` applied to each of its arrays, and to the same array of any `others`."""
        fields = zip(*map(astuple, (self, *others)), strict=True)
        return Moments(*[change(*arrays) for arrays in fields if arrays[0] is not None])

    def __add__(self, other: "Moments") -> "Moments":
        return self.each(np.add, other)

    def __getitem__(self, cells: Any) -> "Moments":
        return self.each(lambda array: array[cells])

    def keep(self, cells: Array) -> "Moments":
        """The same moments with all but these (attribute, measure, group) cells emptied."""
        return self.each(lambda array: (array.T * cells.T).T)

    def tally(self, model: int) -> Tally:
        """The numerators and denominators of the first model (0) or the second (1)."""
        return Tally(self.hits, self.totals, self.people, self.squares)[..., model]

    def set_tally(self, model: int, tally: Tally) -> None:
        """Overwrite one model's numerators and denominators, in place."""
        for own, given in zip(astuple(self.tally(model)), astuple(tally), strict=True):
            if own is not None:
                own[:] = given

    @property
    def rows(self) -> Array:
        """The rows behind `totals`, whatever they weigh."""
        return self.totals if self.people is None else self.people

    @property
    def effective(self) -> Array:
        """How many units of equal weight its units are worth (Kish 1965)."""
        return self.units if self.squares is None else share(self.totals**2, self.squares)

    def typical_weights(self) -> Array | None:
        """The weight of a typical person's unit, by (attribute, label, group), if rows have any."""
        if self.squares is None:
            return None
        return share(self.squares, self.totals)[..., 1][:, [FALSE_POSITIVE, TRUE_POSITIVE]]

    def values(self) -> Array:
        """Each measure under each model, or NaN where it has no rows."""
        return ratio(self.hits, self.totals)

    def covariances(self) -> Array:
        """The two models' sampling covariance, by (..., over all seeds or within each, 2, 2)."""
        centring = np.zeros((*self.hits.shape, 4))
        for model, value in enumerate(np.moveaxis(np.nan_to_num(self.values()), -1, 0)):
            centring[..., model, 2 * model], centring[..., model, 2 * model + 1] = 1, -value
        unbiased = np.sqrt(self.effective / np.maximum(self.effective - 1, 1))
        centring *= np.nan_to_num(ratio(unbiased, self.totals))[..., None]
        centring = centring[..., None, :, :]
        return centring @ self.products @ centring.swapaxes(-1, -2)


class _Side(NamedTuple):
    """What the moments need of one model: its tally, and the terms of each group's rows."""

    said: ModelOutputs
    tally: Tally
    terms: Iterable[tuple[tuple[int, int], Array, Array]]  # as `Tabulator.terms` yields them

    def is_of(self, said: ModelOutputs) -> bool:
        pairs: Iterable[tuple[Any, Any]] = zip(self.said, said, strict=True)
        return all(np.array_equal(*pair) for pair in pairs)


class _Group:
    """One group's rows, sorted by seed and by unit once for all the models that are compared."""

    def __init__(self, seeds: Array, units: Array, seed_count: int) -> None:
        self.in_each_seed = (seeds[:, None] == np.arange(seed_count)).astype(float)
        self._keys = {"unit": units, "unit and seed": units * seed_count + seeds}
        self._places: dict[str, Array] = {}

    def summed(self, terms: Array, by: str) -> Array:
        """Over the rows of each "unit", or of each "unit and seed", on the last axis."""
        if by not in self._places:
            self._places[by] = np.unique(self._keys[by], return_inverse=True)[1]
        sums = [np.bincount(self._places[by], each) for each in terms.reshape(-1, terms.shape[-1])]
        return np.reshape(sums, (*terms.shape[:-1], -1))


class Pairing:
    """Makes the moments of any two models on one set of rows."""

    def __init__(self, tabulator: Tabulator, seeds: Array, units: Array, seed_count: int) -> None:
        """The tabulator has each seed's test rows; `seeds` and `units` say whose each is."""
        self.tabulator, self._seeds, self._units, self._count = tabulator, seeds, units, seed_count
        self._units_recur, self._recur_in_a_seed = map(_recur, (units, units * seed_count + seeds))
        self._first: _Side | None = None  # since one baseline is compared with many models
        self._groups: dict[tuple[int, int], _Group] = {}

    def moments(self, first: ModelOutputs, second: ModelOutputs) -> Moments:
        """The moments of two models, given each one's outputs on these rows."""
        if not (self._first and self._first.is_of(first)):
            self._first = (side := self._side(first))._replace(terms=list(side.terms))
        sides = self._first, self._first if self._first.is_of(second) else self._side(second)
        both = sides[0].tally.each(lambda *arrays: np.stack(arrays, -1), sides[1].tally)
        hits, totals, *weighted = astuple(both)
        cells = hits.shape[:3]
        products, by_seed = np.zeros((*cells, 2, 4, 4)), np.zeros((*cells, self._count, 2))
        found = Moments(hits, totals, np.zeros_like(hits), products, by_seed, *weighted)
        for (cell, rows, before), (_, _, after) in zip(*(s.terms for s in sides), strict=True):
            if cell not in self._groups:
                self._groups[cell] = _Group(self._seeds[rows], self._units[rows], self._count)
            terms = np.concatenate([before, after], axis=1)
            self._fill(found[cell[0], :, cell[1]], self._groups[cell], terms)
        return found

    def _side(self, said: ModelOutputs) -> _Side:
        tally = self.tabulator.tally(said)
        return _Side(said, tally, self.tabulator.terms(said, tally))

    def _fill(self, group: Moments, rows: _Group, terms: Array) -> None:
        """From `terms` by (measure, numerator and denominator of each model, row)."""
        values, count = share(group.hits, group.totals), terms.shape[-1]
        sums = (terms.reshape(-1, count) @ rows.in_each_seed).reshape(*terms.shape[:2], -1)
        group.by_seed[:] = (sums[:, ::2] - values[..., None] * sums[:, 1::2]).swapaxes(1, 2)
        by_unit = rows.summed(terms, "unit") if self._units_recur else terms
        group.products[:] = (by_unit @ by_unit.swapaxes(1, 2))[:, None]
        if self._units_recur:
            within = rows.summed(terms, "unit and seed") if self._recur_in_a_seed else terms
            group.products[:, 1] = within @ within.swapaxes(1, 2)
        counted = (by_unit[:, 1::2] != 0).sum(axis=-1)
        group.units[:] = np.where(counted, counted, group.rows * (by_unit.shape[-1] / count))
        if group.squares is not None:  # which were each row's
            by_row = group.squares * (count / by_unit.shape[-1])
            group.squares[:] = np.where(counted, np.square(by_unit[:, 1::2]).sum(axis=-1), by_row)


def rebinned(
    moments: Moments, counts: Array, metrics: Metrics, bars: Sequence[Bars | None] = (None, None)
) -> Moments:
    """Pooled moments, whose binned measures come from the pooled counts by score.

    `counts` is shaped (model, attribute, group, label, decision, bin), and `bars` are by model.
    A party's own effects rank its rows among themselves only, so they give no more than the two
    models' correlation.
    """
    found, typical = moments.each(np.copy), moments.typical_weights()
    distinct = np.nan_to_num(ratio(found.units[:, SELECTION], found.rows[:, SELECTION]))
    variances = np.zeros(found.hits.shape)
    for model, histograms in enumerate(counts):
        tally = metrics.rebinned(found.tally(model), histograms)
        finer = metrics.finer_aurocs(histograms, bars[model], typical)
        found.set_tally(model, tally)
        # The typical weights are of whole units, and so allow for a unit's rows themselves.
        shares = distinct[..., model] if typical is None else np.ones(distinct.shape[:2])
        for attribute, at, group in np.argwhere(tally.totals > 0):
            if at == metrics.auroc and (attribute, group) in finer:
                auroc, spread = finer[attribute, group]
                found.hits[attribute, at, group, model] = auroc * tally.totals[attribute, at, group]
                variances[attribute, at, group, model] = spread / shares[attribute, group]
            elif at in metrics.binned:
                weights = None if typical is None else typical[attribute, :, group]
                spread = _variance(metrics.figures[at], histograms[attribute, group], weights)
                variances[attribute, at, group, model] = spread / shares[attribute, group]
    for at in metrics.binned:
        found.units[:, at] = found.rows[:, at] * distinct
        own = found.products[:, at, :, :, ::2, ::2]
        before = np.sqrt(np.einsum("...aa->...a", own[:, :, 0]))
        after = np.sqrt(variances[:, at]) * found.totals[:, at]
        if typical is not None:  # only the parties' own know which scores the heavy rows have
            after = np.maximum(after, before)
        scale = np.nan_to_num(ratio(after, before))[:, :, None]
        own *= scale[..., None] * scale[..., None, :]
        for model in (0, 1):
            unknown = before[..., model, None] == 0
            own[..., model, model] += unknown * after[..., model, None] ** 2
    return found


def _variance(figure: Metric, counts: Array, typical: Array | None) -> float:
    """Of a measure, from one group's counts by score and any `typical` weight of each label."""
    rows = counts.astype(float).take(places := np.flatnonzero(counts))
    effects = figure.effects(ScoreHistogram(counts.astype(float)), places)
    squares = (effects - np.average(effects, weights=rows)) ** 2
    if typical is not None:  # rows with no label are taken to weigh as the heavier label's do
        squares *= np.append(typical, typical.max())[places // counts[0].size]
    return rows @ squares


def _recur(keys: Array) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())
