"""Finds the parties whose estimates differ from the other parties' by more than chance."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fedfair.base.arrays import Array, ratio


class Departures(NamedTuple):
    """How each party's estimates compare with the others'. Each field is by (party, test).

    A party that stands out is left out of every other party's `elsewhere`.
    """

    elsewhere: Array  # the precision-weighted mean of the other parties' estimates
    z: Array
    differs: Array  # beyond chance
    stands_out: Array  # and most parties agree without it


def departures(values: Array, errors: Array, level: float, least: float = 0.0) -> Departures:
    """Take off the most extreme party and test the rest again, but never take off half.

    One odd party would otherwise make the others look odd too. `values` and their standard `errors`
    are by (party, test), and NaN where unknown. A party differs if its two-sided p-value is under
    `level`, and its estimate is at `least` that far from the others'.
    """
    known = np.isfinite(values)
    precisions, kept = np.where(known, errors**-2.0, 0), np.ones(len(values), bool)
    found = Departures(*np.full((2, *values.shape), np.nan), *np.zeros((2, *values.shape), bool))
    while True:
        weights = precisions * kept[:, None]
        weighted = weights * np.nan_to_num(values)
        others = np.where((weights > 0).sum(axis=0) > 1, weights.sum(axis=0) - weights, 0)
        elsewhere = ratio(weighted.sum(axis=0) - weighted, others)
        z = (values - elsewhere) / np.sqrt(errors**2 + ratio(np.ones(1), others))
        differs = (2 * ndtr(-np.abs(z)) < level) & (np.abs(values - elsewhere) >= least)
        found.elsewhere[kept], found.z[kept], found.differs[kept] = (
            each[kept] for each in (elsewhere, z, differs)
        )
        minority = 2 * (known[~kept].sum(axis=0) + 1) < known.sum(axis=0)
        if not (candidates := differs & minority & kept[:, None]).any():
            return found
        party = np.where(candidates, np.abs(z), 0).max(axis=1).argmax()
        found.stands_out[party], kept[party] = candidates[party], False
