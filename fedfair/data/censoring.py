"""Weights by which the people whose outcome is known stand for those lost before a horizon.

Each weighs one over the chance of still being followed when their outcome was settled (Graf et al.
1999). That assumes that, within a party and group, who is lost says nothing of who has the event.
"""

from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array, share

# One of a few who were followed to the horizon may stand for this many people, and no more.
MOST_STOOD_FOR = 10
RAKING_PASSES = 8
MOST_CELLS = 2_000_000  # of combinations of groups by times. Beyond that, near times are joined.


class FollowUpTimes(NamedTuple):
    """How long each of one party's rows was followed, with what its weight depends on."""

    times: Array  # when each had its event or was lost, or else the horizon
    lost: Array
    groups: Array  # by (row, attribute). An unknown group is one more.
    weights: Array  # of sampling

    def take(self, rows: Array) -> "FollowUpTimes":
        """Return the same for only some rows, given as indices or as booleans."""
        return FollowUpTimes(*(each[rows] for each in self))


def censoring_weights(rows: FollowUpTimes) -> Array:
    """Return how many people each row stands for. A row that was lost stands for none.

    Each combination of groups has its own Kaplan-Meier curve. If nobody in one outlasts its last
    losses, people of other combinations stand in. Their weights are raked, that is, rescaled by
    each attribute in turn, so that every group keeps its size.
    """
    times, lost, groups, weights = rows
    if lost.all():
        return np.zeros(len(times))
    combinations, cells = np.unique(groups, axis=0, return_inverse=True)
    cells, moments = cells.ravel(), np.unique(times[~lost])
    moments = moments[:: -(1 + len(combinations) * len(moments) // MOST_CELLS)][::-1]
    # Someone who is lost at the moment of another's event was still at risk of it.
    last = np.where(lost, np.searchsorted(moments, times, "right"), moments.searchsorted(times) + 1)
    settled, leaving = np.zeros((2, len(combinations), len(moments) + 1))
    np.add.at(settled, (cells, last), weights * ~lost)
    np.add.at(leaving, (cells, last), weights)
    sizes, at_risk = leaving.sum(axis=1), leaving[:, :0:-1].cumsum(axis=1)[:, ::-1]
    settled = settled[:, 1:]
    factors = _restoring(sizes, at_risk, settled)
    is_short = not np.allclose((factors * settled).sum(axis=1), sizes)
    for traits in [*combinations.T[::-1]] * RAKING_PASSES * is_short:
        members = 1.0 * (np.unique(traits)[:, None] == traits)
        by_group = (members @ each for each in (sizes, factors * at_risk, factors * settled))
        factors *= members.T @ _restoring(*by_group)
    return ~lost * factors[cells, last - 1]


def _restoring(sizes: Array, at_risk: Array, settled: Array) -> Array:
    """By (group, moment), the factor that makes those at risk as many as if none had been lost."""
    staying = (1 - share(settled, at_risk)).cumprod(axis=1)
    return share(sizes[:, None] * np.insert(staying[:, :-1], 0, 1, axis=1), at_risk)


def followed_enough(rows: FollowUpTimes, horizon: float, floor: int) -> Array:
    """Mark the rows whose party, and each of whose groups, can be weighted up to its full size.

    A group cannot be if nobody in it outlasts its last losses. Nor can it if fewer than `floor`
    people reach the horizon and a row would have to stand for over `MOST_STOOD_FOR` people.
    """
    everyone = np.zeros(len(rows.times), int)
    kept = ~_in_thin_group(rows, everyone, horizon, floor)
    while kept.any():  # without one attribute's thin group, another's may become thin
        rest = rows.take(kept)
        thin = np.any([_in_thin_group(rest, each, horizon, floor) for each in rest.groups.T], 0)
        if not thin.any():
            break
        kept[kept] = ~thin
    return kept


def _in_thin_group(rows: FollowUpTimes, groups: Array, horizon: float, floor: int) -> Array:
    stood_for, codes = censoring_weights(rows._replace(groups=groups[:, None])), groups + 1
    size, restored, followed, heavy = (
        np.bincount(codes, each)
        for each in (
            rows.weights,
            rows.weights * stood_for,
            rows.times >= horizon,
            stood_for > MOST_STOOD_FOR * (1 + 1e-9),
        )
    )
    return ((restored < size * (1 - 1e-9)) | ((followed < floor) & (heavy > 0)))[codes]
