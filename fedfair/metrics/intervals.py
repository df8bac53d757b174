"""95% intervals: for a measure, and for what a party gains by federating.

Every estimate is of the test rows of all seeds together. A gap is the largest signed difference
between two groups, over one measure or more. Its interval treats two errors apart: scatter, from
test rows and training seeds, and the upward bias of picking the largest of several differences.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from fedfair.base.arrays import Array, ratio, share
from fedfair.metrics.moments import Moments
from fedfair.metrics.noise import largest_biases

Z_CONFIDENCE = float(ndtri(0.975))
Z_POWER = float(ndtri(0.8))
Z_LARGEST = 10.0  # p-values stop near 1e-23

# Variance added to each model's numerator in a group, so that a rate of 0 or 1, or two models
# that never disagree, is not taken as certain. It fades as the group grows.
PRIOR_VARIANCE = 1.0
UNSEEN_ROWS = 3.0  # the same for a signed measure's own interval, whose rare rows may be absent
MOST_PER_UNIT = 4.0  # a share's precision is at most that of this many trials for each unit


class Interval(NamedTuple):
    """How much better a second model is than a first, with a 95% interval.

    `before` and `after` are the two models' gaps or levels. A `benefit` above 0 means that the
    second is better, and `low` and `high` bound it.
    """

    before: float = math.nan
    after: float = math.nan
    benefit: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan  # two-sided; under 0.05 exactly when the interval omits 0
    detectable: float = math.nan  # about the least benefit or harm that is called 80% of the time
    after_low: float = math.nan  # the interval of the second model's own gap
    after_high: float = math.nan


class Cells(NamedTuple):
    """The parts of `Moments` that intervals need, worked out once. The first axes are the same."""

    values: Array  # 0 if unknown
    units: Array  # as many of equal weight as they are worth
    by_seed: Array  # as shares of the totals
    covariances: Array
    priors: Array

    @classmethod
    def of(cls, moments: Moments) -> "Cells":
        """Work them out from the moments of a pair of models."""
        values, by_seed = share(moments.hits, moments.totals), moments.by_seed
        priors = PRIOR_VARIANCE * share(np.ones(1), moments.effective) ** 2
        by_seed = share(by_seed, moments.totals[..., None, :])
        return cls(values, moments.effective, by_seed, moments.covariances(), priors)

    def at(self, *cells: Any) -> "Cells":
        """The same, with every array indexed in this way."""
        return Cells(*(array[cells] for array in self))


class _Scatter(NamedTuple):
    """The variance of an estimate, split by how well each part is known."""

    seeds: int
    between_seeds: float  # sample variance / S: training, and the rows that seeds do not share
    shared_rows: float  # common to all seeds, so their sample variance cannot see it
    all_rows: float

    @classmethod
    def of_each(cls, cells: Cells, weights: Array) -> list["_Scatter"]:
        """For each case, of the sum of measures with these weights, shaped like the values."""
        by_seed = np.einsum("crga,crgsa->cs", weights, cells.by_seed)
        rows, within = np.einsum("crga,crgkab,crgb->kc", weights, cells.covariances, weights)
        seeds = by_seed.shape[1]
        scale = seeds / max(seeds - 1, 1)
        between = scale * np.square(by_seed - by_seed.sum(axis=1)[:, None] / seeds).sum(axis=1)
        prior = np.einsum("crga,crga->c", weights * weights, cells.priors)
        parts = np.array([between, scale * np.maximum(rows - within, 0), rows + prior])
        return [cls(seeds, *each) for each in parts.T.tolist()]

    def margin(self, z: float) -> float:
        """sqrt(max(t^2 between_seeds + z^2 shared_rows, z^2 all_rows)), with t at the level of z.

        Each part keeps its own quantile: pooled degrees of freedom undercover with 2 or 3 seeds.
        """
        t = _students(self.seeds - 1, z) if self.seeds > 1 and z > 0 else 0.0
        with_seeds = t * t * self.between_seeds + z * z * self.shared_rows
        return math.sqrt(max(with_seeds, z * z * self.all_rows))

    def p_value(self, distance: float) -> float:
        """The two-sided level at which the margin equals `distance`."""
        if distance <= 0:
            return 1.0
        if self.seeds == 1:  # the margin is then a multiple of z
            return float(2 * ndtr(-distance / max(self.margin(1), distance / Z_LARGEST)))
        from scipy.optimize import brentq  # slow to import, and needed only when a run closes

        z = Z_LARGEST
        if self.margin(z) > distance:
            z = brentq(lambda z: self.margin(z) - distance, 0.0, Z_LARGEST)
        return float(2 * ndtr(-z))


@lru_cache(maxsize=64)
def _students(freedom: int, z: float) -> float:
    """Student's quantile at the level of the normal quantile -z."""
    return float(stdtrit(freedom, ndtr(-z)))


def gap_intervals(cells: Cells, present: Array, binomial: bool) -> list[Interval]:
    """For each case, the interval for the first model's gap less the second's.

        low  = benefit - margin - most that noise inflates the first gap
        high = benefit + margin + most that noise inflates the second

    The cells are by (case, measure, group), and `present` says which count, for each model. Each
    measure needs two groups. Measures are `binomial` if each row is a hit or a miss.
    """
    values, shown = (each.transpose(0, 3, 1, 2) for each in (cells.values, present))
    known = (shown.sum(axis=-1) >= 2).all(axis=-1)
    contrast = _widest_contrast(values, shown)
    gaps = np.where(known, (contrast * values).sum(axis=(2, 3)), np.nan).tolist()
    # Where the first model has no gap, the second stands in for it, and only its bias is used.
    sides = np.arange(len(known))[:, None], np.where(known[:, :1], [0, 1], 1)
    spreads = errors(cells, binomial).transpose(0, 3, 1, 2)
    biases, judged = np.zeros(known.shape), known[:, 1]
    biases[judged] = largest_biases(*(each[sides][judged] for each in (values, spreads, shown)))

    weights = contrast.transpose(0, 2, 3, 1)
    own, paired, swapped, signed = (
        _Scatter.of_each(cells, each)
        for each in (weights * [0, 1], weights * [1, -1], weights, weights[..., :1] * [1, -1])
    )
    highest = _highest_of_measures(cells, values, shown).tolist()
    two_groups = (shown.any(axis=1).sum(axis=(1, 2)) == 2) & (values.shape[2] == 1)
    changed_places = two_groups & (contrast[:, 0] != contrast[:, 1]).any(axis=(1, 2))

    def interval(at: int, before: float, after: float, up: float, down: float) -> Interval:
        if not known[at, 1]:
            return Interval(before, after)
        lowest = max(after - down - own[at].margin(Z_CONFIDENCE), 0)
        ends = {"after_low": lowest, "after_high": min(highest[at], max(after, 1))}
        if not known[at, 0]:
            return Interval(before, after, **ends)
        found = _interval(before, after, before - after, paired[at], up, down)._replace(**ends)
        found = found if binomial else _allowing_for_swaps(found, swapped[at])
        return _within_signed_change(found, signed[at]) if changed_places[at] else found

    return [interval(at, *gaps[at], *bias) for at, bias in enumerate(biases.tolist())]


def _highest_of_measures(cells: Cells, values: Array, shown: Array) -> Array:
    """For each case, the high end of the second model's gap.

    The measure whose gap looks the narrower may be less sure, and truly the wider.
    """
    ends = []
    for at in range(values.shape[2]):
        weights, one = np.zeros(cells.values.shape), np.s_[:, 1, at : at + 1]
        weights[:, at, :, 1] = _widest_contrast(values[one], shown[one])[:, 0]
        margins = [each.margin(Z_CONFIDENCE) for each in _Scatter.of_each(cells, weights)]
        ends.append((weights * cells.values).sum(axis=(1, 2, 3)) + margins)
    return np.max(ends, axis=0)


def _allowing_for_swaps(found: Interval, swapped: _Scatter) -> Interval:
    """Either model's two groups may truly stand the other way round.

    Two models' calibration shares all the noise of the labels, so their paired interval is far
    narrower than what is known of that order.
    """
    both, margin = found.before + found.after, swapped.margin(Z_CONFIDENCE)
    low = max(min(found.low, both - margin), min(found.benefit, -1.0))
    high = min(max(found.high, margin - both), max(found.benefit, 1.0))
    return found._replace(
        low=low,
        high=high,
        detectable=min(max(found.detectable, (high - low) / 2), 1.0),
        p_value=max(found.p_value, swapped.p_value(both)),
    )


def _within_signed_change(found: Interval, paired: _Scatter) -> Interval:
    """Two groups that change places undo the pairing, but their gap cannot have changed by more
    than their signed difference has."""
    most = found.before + found.after + paired.margin(Z_CONFIDENCE)
    detectable = min(found.detectable, most + paired.margin(Z_POWER))
    return found._replace(
        low=max(found.low, -most), high=min(found.high, most), detectable=detectable
    )


def gain_interval(cells: Cells) -> Interval:
    """The interval for the second model's value less the first's, for one measure and group."""
    before, after = cells.values[0, 0]
    (scatter,) = _Scatter.of_each(cells.at(None), np.array([[[[-1.0, 1]]]]))
    return _interval(before, after, after - before, scatter, 0, 0)


def errors(cells: Cells, binomial: bool) -> Array:
    """Each measure's standard error, kept from 0 where its rows happen to agree."""
    units = np.maximum(cells.units, 1)
    if binomial:
        smoothed = (cells.values * units + 1) / (units + 2)
        return np.sqrt(smoothed * (1 - smoothed) / units)
    variances = np.einsum("...aa->...a", cells.covariances[..., 0, :, :])
    return np.sqrt(variances.clip(0) + PRIOR_VARIANCE / 4 / units**2)


def level_interval(moments: Moments, signed: bool, binomial: bool) -> tuple[Array, Array]:
    """The two ends of each measure's own 95% interval, taking the trained models as given.

    A share's interval is Clopper and Pearson's.
    """
    values, units = moments.values(), np.maximum(moments.effective, 1)
    variances = np.einsum("...aa->...a", moments.covariances()[..., 0, :, :]).clip(0)
    if signed:
        margin = Z_CONFIDENCE * np.sqrt(variances + UNSEEN_ROWS / units**2)
        return values - margin, values + margin
    # As many trials as would give that variance (Korn and Graubard 1998).
    values = values.clip(0, 1)
    trials = np.fmin(
        ratio(values * (1 - values), variances), units * (1 if binomial else MOST_PER_UNIT)
    )
    if binomial and moments.squares is None:  # a unit that is one row is one trial
        trials = np.where(moments.units == moments.totals, units, trials)
    hits, misses = values * trials, (1 - values) * trials
    low, high = betaincinv(hits, misses + 1, 0.025), betaincinv(hits + 1, misses, 0.975)
    return np.where(values == 0, 0, low), np.where(values == 1, 1, high)


def _interval(
    before: float, after: float, benefit: float, scatter: _Scatter, bias_up: float, bias_down: float
) -> Interval:
    """For an estimate whose bias lies in [-bias_down, bias_up]."""
    margin = scatter.margin(Z_CONFIDENCE)
    return Interval(
        before,
        after,
        benefit,
        low=max(benefit - bias_up - margin, min(benefit, -1.0)),
        high=min(benefit + bias_down + margin, max(benefit, 1.0)),
        p_value=scatter.p_value(max(benefit - bias_up, -benefit - bias_down)),
        # An effect must clear one bias allowance while the other bias may be working against it.
        detectable=min(margin + scatter.margin(Z_POWER) + bias_up + bias_down, 1.0),
    )


def _widest_contrast(rates: Array, present: Array) -> Array:
    """Weights like `rates`: +1 and -1 on the two cells whose difference is the gap."""
    kinds, groups = rates.shape[-2:]
    for_max, for_min = np.where(present, rates, -np.inf), np.where(present, rates, np.inf)
    highest = for_max.argmax(axis=-1)
    # Search from the other end, so that equal rates still give two different groups.
    lowest = groups - 1 - for_min[..., ::-1].argmin(axis=-1)
    widest = (for_max.max(axis=-1) - for_min.min(axis=-1)).argmax(axis=-1)
    one_group = np.eye(groups)
    return (one_group[highest] - one_group[lowest]) * np.eye(kinds)[widest][..., None]
