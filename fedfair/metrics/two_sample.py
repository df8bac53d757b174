"""Does one party's mean row score differ from that of everyone else's rows?"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fedfair.base.arrays import Array, ratio
from fedfair.metrics.intervals import Z_CONFIDENCE

FALSE_DISCOVERY_RATE = 0.05


class Standing(NamedTuple):
    """Each is by party."""

    difference: Array
    low: Array
    high: Array
    z: Array
    p_value: Array
    discovered: Array  # in either direction


def against_the_rest(rows: Array, means: Array, variances: Array) -> Standing:
    """`variances` are those of the means, so they already allow for rows that come in units."""
    rest, squares = rows.sum() - rows, variances * rows**2
    difference = means - (rows @ means - rows * means) / rest
    apart = variances + (squares.sum() - squares) / rest**2
    # A small party with none of the rare, heavy rows underrates its own variance.
    alike = squares.sum() / rows.sum() * (1 / rows + 1 / rest)
    error = np.sqrt(np.maximum(apart, alike))
    z, margin = np.nan_to_num(ratio(difference, error)), Z_CONFIDENCE * error
    p_values = 2 * ndtr(-np.abs(z))
    return Standing(
        difference, difference - margin, difference + margin, z, p_values, discovered(p_values)
    )


def discovered(p_values: Array) -> Array:
    """Benjamini and Hochberg 1995. SciPy's takes most of a second to import."""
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
