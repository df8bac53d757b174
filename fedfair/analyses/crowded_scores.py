"""How bars, the finer counts by score that a pooled AUROC needs, leave a party."""

from typing import Annotated

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.bar_sums import folded, unfolded
from fedfair.metrics.bars import (
    Bars,
    auroc_and_variance,
    has_bars,
    in_bins,
    in_runs,
    merged,
    of_groups,
    spreads,
)
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import axes

ByBar = Annotated[np.ndarray | None, axes("cell-middle-rows bar")]

CROWDED = 0.02  # the chance that two of a group's rows share a bin, above which a site sends bars
MOST_RUNS = 256  # that a site sends for one group and label
NEGLIGIBLE = 0.001  # of AUROC


def released(
    bars: Bars | None, counts: Array | None, shown: Array | None, policy: Policy
) -> Bars | None:
    """What may leave beside `shown`, which is the histogram `counts` as the policy releases it."""
    if bars is None or counts is None or shown is None:
        return None
    return of_groups(_in_runs(bars, counts, policy.floor), shown.sum(axis=(2, 3, 4)) > 0)


def summand(bars: Bars | None, counts: Array | None) -> Array | None:
    """For a secure sum: counts on fixed grids, of the groups whose scores crowd at the site."""
    if bars is None or counts is None:
        return None
    return folded(of_groups(bars, _crowded(counts)), 2 * counts.shape[0] * counts.shape[1])


def totalled(
    table: Array | None, counts: Array | None, shown: Array | None, policy: Policy
) -> Bars | None:
    """From the sums `table` and `counts`, the bars that go with the released histogram."""
    if table is None or counts is None or shown is None:
        return None
    bars = _in_runs(unfolded(table, policy.floor), counts, policy.floor)
    useful = has_bars(shown, bars) & shown[:, :, :2].any(axis=(3, 4)).all(axis=-1)
    for cell, *sides in spreads(shown, bars, useful.copy()):
        fine, coarse = auroc_and_variance(*sides), auroc_and_variance(*map(in_bins, sides))
        useful[cell] = abs(fine[0] - coarse[0]) > NEGLIGIBLE
    return of_groups(bars, useful)


def _in_runs(bars: Bars, counts: Array, floor: int) -> Bars:
    """Of the crowded groups only, in runs of at least `floor` rows of one label."""
    found = []
    for (attribute, group), *sides in spreads(counts, bars, _crowded(counts)):
        for label, spread in enumerate(sides):
            if count := min(int(spread.rows.sum()) // floor, MOST_RUNS):
                cell = (attribute * counts.shape[1] + group) * 2 + label
                found.append(np.array([np.full(count, cell), *in_runs(spread, count)]))
    return merged(found)


def _crowded(counts: Array) -> Array:
    """By (attribute, group) of a histogram."""
    by_bin = counts[:, :, :2].sum(axis=(2, 3), dtype=float)
    rows = by_bin.sum(axis=-1)
    return (by_bin * (by_bin - 1)).sum(axis=-1) > CROWDED * rows * (rows - 1)
