"""Reweighing (Kamiran and Calders 2012): weights under which label and group are independent."""

import numpy as np

from fedfair.base.arrays import Array, ratio


def balancing_weights(counts: Array, strength: float) -> Array:
    """P(group) P(label) / P(group, label) from counts by (group, label), blended with 1.

    A strength over 1 goes further the same way, until a weight is 0.
    """
    independent = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    excess = np.nan_to_num(ratio(independent, counts * counts.sum()), nan=1) - 1
    return (1 + strength * excess).clip(0)
