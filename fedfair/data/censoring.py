"""Weights by which the people whose outcome is known stand for those lost before a horizon.

Each weighs one over the chance of still being followed when their outcome was settled (Graf et al.
1999). That assumes that, within a party and group, who is lost says nothing of who has the event.
"""

from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array, share

# One of a few who were followed to the horizon may stand for this many people, and no more.
MOST_STOOD_FOR = 10


class Curve(NamedTuple):
    """Kaplan and Meier's estimate of the chance of not having been lost."""

    times: Array  # at which someone was lost, rising
    chances: Array  # 1, and then just after each of those

    @classmethod
    def of(cls, times: Array, lost: Array, weights: Array) -> "Curve":
        """Someone whose event comes as another is lost could no longer have been lost."""
        distinct, places = np.unique(times, return_inverse=True)
        everyone, leaving = (np.bincount(places, each) for each in (weights, weights * lost))
        later = np.append(everyone[:0:-1].cumsum()[::-1], 0)
        staying = share(later, later + leaving)[leaving > 0]
        return cls(distinct[leaving > 0], np.append(1, staying.cumprod()))

    def before(self, times: Array) -> Array:
        """The chance of having been followed up to each of those times."""
        return self.chances[np.searchsorted(self.times, times)]


def censoring_weights(
    times: Array, lost: Array, strata: Array, weights: Array, horizon: float, floor: int
) -> Array:
    """How many people each of one party's rows stands for. One that is `lost` stands for none.

    So does every row of a group, or of the party, whose few followed people would each have to
    stand for very many.

    Args:
        times: when each row had its event or was lost, or else the horizon.
        lost: whether it was lost.
        strata: its group, as a number.
        weights: its sampling weight.
        horizon: the time by which the event counts.
        floor: fewer followed people than this are few.
    """

    def is_too_thin(curve: Curve, rows: Array | slice) -> bool:
        few = np.count_nonzero(times[rows] >= horizon) < floor
        return bool(curve.chances[-1] == 0 or (few and curve.chances[-1] * MOST_STOOD_FOR < 1))

    found, party = np.zeros(len(times)), Curve.of(times, lost, weights)
    for stratum in () if is_too_thin(party, np.s_[:]) else np.unique(strata):
        (rows,) = (strata == stratum).nonzero()
        curve = Curve.of(times[rows], lost[rows], weights[rows])
        if not is_too_thin(curve, rows):
            found[rows] = ~lost[rows] / curve.before(times[rows])
    return found
