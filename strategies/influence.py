"""influence[i, j] = sum over rounds of gap_j(aggregate without i) - gap_j(aggregate)."""

from collections.abc import Sequence

import numpy as np

from fedfair.arrays import Array, ratio
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.record import Influence
from fedfair.wire import Reading


def blank(parties: int, attributes: int, rounds: int) -> Influence:
    gaps = (attributes, len(INFLUENCE_GAPS))
    return Influence(
        sums=np.zeros((parties, parties, *gaps)),
        rounds=np.zeros((parties, *gaps)),
        by_round=np.zeros((rounds, parties, *gaps), np.float32),
        rows=np.zeros(parties),
    )


def changes(readings: Sequence[Reading], model: Array, variants: Array) -> Array:
    """One round's gap changes, shaped (source, target, attribute, gap).

    Exact, if the parties scored each variant themselves. Otherwise first-order: the inner
    product of a target's gradient with (aggregate without the source - aggregate).
    """
    if exact := [reading.influence for reading in readings if reading.influence is not None]:
        return np.stack(exact, axis=1)
    gradients = np.array([reading.gradients for reading in readings])
    return np.tensordot(variants - model, gradients, axes=(1, 3))


def accumulate(influence: Influence, round_: int, sources: list[int], change: Array) -> None:
    """Add round `round_`, counted from 1. A party that sat it out had no influence."""
    measured = np.isfinite(change).all(axis=0)
    known = np.where(measured, change, 0)
    influence.sums[sources] += known
    influence.rounds += measured
    influence.by_round[round_ - 1, sources] = ratio(known.sum(axis=1), measured.sum(axis=0))
