"""How much chance alone widens a gap, which is the highest of some noisy values less the lowest."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]

# Both were set by simulation: run benchmarks/intervals/interval_coverage.py after changing either.
SHORTEST_REACH = 0.6
REACH_GROWTH = 0.23

BIAS_DRAWS = 512
SHUFFLED_COUNTS = 2000  # counts that one noise floor may draw, over all its cells
FEWEST_SHUFFLES = 100


def noise_floor(hits: NDArray[np.number], totals: NDArray[np.number]) -> float:
    """The gap to expect from a model that is exactly fair, found by shuffling its decisions.

    Shuffling among the rows of each rate makes the hits multivariate hypergeometric. `hits` and
    `totals` are shaped (measure, group). The result is NaN if any measure has under two groups with
    rows.
    """
    present = totals > 0
    groups = present.sum(axis=-1)
    if (groups < 2).any():
        return math.nan
    # Counts under a budget are fractions, which may round to no rows, or to more hits than rows.
    sizes = np.rint(totals).clip(1).astype(np.int64) * present
    all_hits = np.rint((hits * present).sum(axis=-1)).astype(np.int64).clip(0, sizes.sum(axis=-1))
    shuffles = max(FEWEST_SHUFFLES, SHUFFLED_COUNTS // int(groups.sum()))
    # Seeded by the counts, so that simulation error averages out over parties and seeds.
    rng = np.random.default_rng([int(all_hits.sum()), int(sizes.sum())])
    gaps = np.zeros(shuffles)
    for kind, kept in enumerate(present):
        size = sizes[kind, kept]
        shuffled = rng.multivariate_hypergeometric(size, all_hits[kind], shuffles)
        rates = np.ascontiguousarray(shuffled.T) / size[:, None]
        gaps = np.maximum(gaps, rates.max(axis=0) - rates.min(axis=0))
    return float(gaps.mean())


def noise_floor_of(errors: Floats, present: NDArray[np.bool_]) -> float:
    """As `noise_floor` for measures that are not rates, from their standard errors."""
    if (present.sum(axis=-1) < 2).any():
        return math.nan
    noise = np.where(present[..., None], errors[..., None] * _normal_draws(*errors.shape), np.nan)
    return float((np.nanmax(noise, axis=1) - np.nanmin(noise, axis=1)).max(axis=0).mean())


def largest_biases(rates: Floats, error: Floats, present: NDArray[np.bool_]) -> Floats:
    """By (case, model), E[measured gap - true gap] at the worst plausible ties.

    Bias peaks when groups tie for an extreme. So each rate may move by

        reach = max(SHORTEST_REACH, REACH_GROWTH * ln(groups))

    standard errors toward a tie, and normal noise is simulated around the result. The reach grows
    because more groups hide more ties.

    Args:
        rates: (case, model, measure, group), as are the others.
        error: each rate's standard error.
        present: whether a cell is kept.
    """
    kinds, groups = rates.shape[-2:]
    shown = present.sum(axis=(1, 2, 3), keepdims=True) / 2 / kinds  # groups, on average
    reach = np.maximum(SHORTEST_REACH, REACH_GROWTH * np.log(shown)) * error
    lower, upper = rates - reach, rates + reach

    top = lower.max(axis=-1, keepdims=True, where=present, initial=-np.inf)
    bottom = upper.min(axis=-1, keepdims=True, where=present, initial=np.inf)
    below_top = np.where(present, np.maximum(top - upper, 0), np.inf)
    above_bottom = np.where(present, np.maximum(lower - bottom, 0), np.inf)

    # Rate kinds compete for the gap as groups do for an extreme.
    least_gap = (top - bottom).max(axis=-2)
    widest = upper.max(axis=-1, where=present, initial=-np.inf)
    widest -= lower.min(axis=-1, where=present, initial=np.inf)
    below_gap = np.maximum(least_gap - widest, 0)

    noise = error[..., None] * _normal_draws(kinds, groups)
    excess = (noise - below_top[..., None]).max(axis=-2)
    excess -= (noise + above_bottom[..., None]).min(axis=-2)
    return (excess - below_gap[..., None]).max(axis=-2).mean(axis=-1).clip(0)


@cache
def _normal_draws(kinds: int, groups: int) -> Floats:
    """(R, G, draws) normal quantiles in random order: mean 0, so a clear gap gets no bias."""
    quantiles = ndtri((np.arange(BIAS_DRAWS) + 0.5) / BIAS_DRAWS)
    return np.random.default_rng(0).permuted(np.tile(quantiles, (kinds, groups, 1)), axis=-1)
