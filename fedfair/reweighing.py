"""Reweighing (Kamiran and Calders 2012): weights under which label and group are independent."""

import numpy as np

from fedfair.arrays import Array, ratio


def balancing_weights(counts: Array, strength: float) -> Array:
    """P(group) P(label) / P(group, label) from counts by (group, label), blended with 1."""
    independent = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return 1 + strength * (np.nan_to_num(ratio(independent, counts * counts.sum()), nan=1) - 1)
