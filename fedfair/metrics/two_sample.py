"""Corrections for making many tests, and the change between two samples."""

import numpy as np
from scipy.special import ndtr

from fedfair.base.arrays import Array, ratio
from fedfair.metrics.intervals import Z_CONFIDENCE

FALSE_DISCOVERY_RATE = 0.05


def holm(p_values: Array, weights: Array, error_rate: float) -> Array:
    """Which tests stand, if the chance of any false one is to be `error_rate` (Holm 1979).

    Each test has a share of that rate in proportion to its weight.
    """
    weighed = p_values / weights
    order = np.argsort(weighed)
    failing = weighed[order] * np.cumsum(weights[order][::-1])[::-1] >= error_rate
    return weighed < weighed[order][failing].min(initial=np.inf)


def discovered(p_values: Array) -> Array:
    """Which tests stand at a false discovery rate of 5% (Benjamini and Hochberg 1995).

    SciPy's version takes most of a second to import.
    """
    ordered = np.sort(p_values)
    passing = ordered * len(ordered) < FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1)
    return np.asarray(p_values) <= ordered[passing].max(initial=-1)


def change(before: Array, after: Array) -> tuple[Array, Array, Array]:
    """The interval and p-value of a change between two samples, each given as (value, low, high).

    Each side's variance is recovered from its own interval (Zou and Donner 2008).
    """
    moved = after[0] - before[0]
    below = np.hypot(after[0] - after[1], before[2] - before[0])
    above = np.hypot(after[2] - after[0], before[0] - before[1])
    z = Z_CONFIDENCE * np.nan_to_num(ratio(moved, np.where(moved > 0, below, above)))
    return moved - below, moved + above, 2 * ndtr(-np.abs(z))
