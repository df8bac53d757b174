"""95% intervals: for a measure, and for what a party gains by federating.

Every estimate is of the test rows of all seeds together. A gap is the largest signed difference
between two groups, over one measure or more. Its interval treats two errors apart: scatter, from
test rows and training seeds, and the upward bias of picking the largest of several differences.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from fedfair.base.arrays import Array, ratio, share
from fedfair.metrics.moments import Moments
from fedfair.metrics.noise import largest_bias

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
    def of(cls, cells: Cells, weights: Array) -> "_Scatter":
        """Of the sum of measures with these weights, which are shaped like the values."""
        by_seed = np.einsum("rga,rgsa->s", weights, cells.by_seed).tolist()
        rows, within = np.einsum("rga,rgkab,rgb->k", weights, cells.covariances, weights).tolist()
        seeds, others, mean = (
            len(by_seed),
            max(len(by_seed) - 1, 1),
            math.fsum(by_seed) / len(by_seed),
        )
        between = seeds * math.fsum((each - mean) ** 2 for each in by_seed) / others
        prior = float(np.vdot(weights * weights, cells.priors))
        return cls(seeds, between, max(rows - within, 0) * seeds / others, rows + prior)

    def margin(self, z: float) -> float:
        """sqrt(max(t^2 between_seeds + z^2 shared_rows, z^2 all_rows)), with t at the level of z.

        Each part keeps its own quantile: pooled degrees of freedom undercover with 2 or 3 seeds.
        """
        t = stdtrit(self.seeds - 1, ndtr(-z)) if self.seeds > 1 and z > 0 else 0.0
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


def gap_interval(cells: Cells, present: Array, binomial: bool) -> Interval:
    """The interval for the first model's gap less the second's, from cells by (measure, group).

        low  = benefit - margin - most that noise inflates the first gap
        high = benefit + margin + most that noise inflates the second

    `present` says which cells count, for each model. Each measure needs two groups. Measures are
    `binomial` if each row is a hit or a miss.
    """
    values, shown = (each.transpose(2, 0, 1) for each in (cells.values, present))
    known = (shown.sum(axis=-1) >= 2).all(axis=-1)
    contrast = _widest_contrast(values, shown)
    before, after = np.where(known, (contrast * values).sum(axis=(1, 2)), np.nan)
    if not known[1]:
        return Interval(before, after)
    weights, sides = contrast.transpose(1, 2, 0), [int(not known[0]), 1]
    spreads = errors(cells, binomial).transpose(2, 0, 1)
    biases = largest_bias(values[sides], spreads[sides], shown[sides])
    margin = _Scatter.of(cells, weights * [0, 1]).margin(Z_CONFIDENCE)
    highest = after + margin if values.shape[1] == 1 else _highest_of_several(cells, values, shown)
    ends = {
        "after_low": max(after - biases[1] - margin, 0),
        "after_high": min(highest, max(after, 1)),
    }
    if not known[0]:
        return Interval(before, after, **ends)
    scatter = _Scatter.of(cells, weights * [1, -1])
    found = _interval(before, after, before - after, scatter, *biases)._replace(**ends)
    if not binomial:
        found = _allowing_for_swaps(found, cells, contrast)
    if (
        len(contrast[0]) == 1
        and shown.any(axis=0).sum() == 2
        and (contrast[0] != contrast[1]).any()
    ):
        found = _within_signed_change(found, cells, contrast[0])
    return found


def _highest_of_several(cells: Cells, values: Array, shown: Array) -> float:
    """The measure whose gap looks the narrower may be less sure, and truly the wider."""
    ends = []
    for at in range(values.shape[1]):
        contrast = np.zeros(values.shape)
        contrast[1, at] = _widest_contrast(values[:, [at]], shown[:, [at]])[1, 0]
        margin = _Scatter.of(cells, contrast.transpose(1, 2, 0)).margin(Z_CONFIDENCE)
        ends.append((contrast * values).sum() + margin)
    return max(ends)


def _allowing_for_swaps(found: Interval, cells: Cells, contrast: Array) -> Interval:
    """Either model's two groups may truly stand the other way round.

    Two models' calibration shares all the noise of the labels, so their paired interval is far
    narrower than what is known of that order.
    """
    swapped = _Scatter.of(cells, contrast.transpose(1, 2, 0))
    both, margin = found.before + found.after, swapped.margin(Z_CONFIDENCE)
    low = max(min(found.low, both - margin), min(found.benefit, -1.0))
    high = min(max(found.high, margin - both), max(found.benefit, 1.0))
    return found._replace(
        low=low,
        high=high,
        detectable=min(max(found.detectable, (high - low) / 2), 1.0),
        p_value=max(found.p_value, swapped.p_value(both)),
    )


def _within_signed_change(found: Interval, cells: Cells, contrast: Array) -> Interval:
    """Two groups that change places undo the pairing, but their gap cannot have changed by more
    than their signed difference has."""
    paired = _Scatter.of(cells, contrast[..., None] * [1, -1])
    most = found.before + found.after + paired.margin(Z_CONFIDENCE)
    detectable = min(found.detectable, most + paired.margin(Z_POWER))
    return found._replace(
        low=max(found.low, -most), high=min(found.high, most), detectable=detectable
    )


def gain_interval(cells: Cells) -> Interval:
    """The interval for the second model's value less the first's, for one measure and group."""
    before, after = cells.values[0, 0]
    return _interval(
        before, after, after - before, _Scatter.of(cells, np.array([[[-1.0, 1]]])), 0, 0
    )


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
