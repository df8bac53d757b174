"""influence[i, j] = sum over rounds of gap_j(aggregate without i) - gap_j(aggregate)."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from fedfair.arrays import Array, ratio
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.record import Influence
from fedfair.wire import Reading


def blank(parties: int, attributes: int, rounds: int, pooled: bool) -> Influence:
    gaps, targets = (attributes, len(INFLUENCE_GAPS)), 1 if pooled else parties
    return Influence(
        sums=np.zeros((parties, targets, *gaps)),
        rounds=np.zeros((targets, *gaps)),
        by_round=np.full((rounds, parties, *gaps), np.nan, np.float32),
        rows=np.zeros(parties),
        pooled=pooled,
    )


def changes(readings: Sequence[Reading], model: Array, variants: Array) -> Array:
    """One round's gap changes, shaped (source, target, attribute, gap).

    Exact, if the parties scored each variant themselves. Otherwise first-order: the inner
    product of a target's gradient with (aggregate without the source - aggregate).
    """
    if tallies := [reading.tallies for reading in readings if reading.tallies]:
        gaps = reduce(add, tallies).gaps()[:, None, :, : len(INFLUENCE_GAPS)]
        return gaps[:-1] - gaps[-1]
    if exact := [reading.influence for reading in readings if reading.influence is not None]:
        return np.stack(exact, axis=1)
    # In float32, BLAS's last digit depends on where the arrays lie in memory.
    gradients = np.array([reading.gradients for reading in readings], float)
    return np.tensordot(variants - model.astype(float), gradients, axes=(1, 3))


def accumulate(influence: Influence, round_: int, sources: list[int], change: Array) -> None:
    """Add round `round_`, counted from 1. A party that sat it out had no influence."""
    measured = np.isfinite(change).all(axis=0)
    known = np.where(measured, change, 0)
    influence.sums[sources] += known
    influence.rounds += measured
    influence.measured += 1
    summed = np.zeros(influence.by_round.shape[1:])
    summed[sources] = known.sum(axis=1)
    influence.by_round[round_ - 1] = ratio(summed, measured.sum(axis=0))
