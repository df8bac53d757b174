"""How bars, the finer counts by score that a pooled AUROC needs, leave a party."""

from typing import Annotated

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.bar_sums import as_table, from_table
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
# A secure sum has a fixed size, which must hold every site's runs. So it has a fine table, and a
# rough one for when that is too full. Each is the most runs, and the slots for each group.
FINE, ROUGH = (64, 1200), (12, 900)
NEGLIGIBLE = 0.001  # of AUROC


def released(
    bars: Bars | None, counts: Array | None, shown: Array | None, policy: Policy
) -> Bars | None:
    """What may leave beside `shown`, which is the histogram `counts` as the policy releases it."""
    if bars is None or counts is None or shown is None:
        return None
    if policy.masks:
        bars = _in_runs(bars, counts, policy.floor, MOST_RUNS)
    return of_groups(bars, shown.sum(axis=(2, 3, 4)) > 0)


def summand(bars: Bars | None, counts: Array | None, policy: Policy) -> Array | None:
    """For a secure sum. The site applies the floor itself, since the sum shows each bar."""
    if bars is None or counts is None:
        return None
    groups = counts.shape[0] * counts.shape[1]
    return np.hstack(
        [
            as_table(_in_runs(bars, counts, policy.floor, most), slots * groups)
            for most, slots in (FINE, ROUGH)
        ]
    )


def totalled(table: Array | None, shown: Array | None) -> Bars | None:
    """From the sum of all summands, the bars that go with the released histogram."""
    if table is None or shown is None:
        return None
    fine_table, rough_table = np.hsplit(table, [FINE[1] * shown.shape[0] * shown.shape[1]])
    if not (bars := from_table(fine_table)).size:
        bars = from_table(rough_table)
    useful = has_bars(shown, bars) & shown[:, :, :2].any(axis=(3, 4)).all(axis=-1)
    # The histogram is blurred once, and the bars at each site, so it is the better if it can be.
    for cell, *sides in spreads(shown, bars, useful.copy()):
        fine, coarse = auroc_and_variance(*sides), auroc_and_variance(*map(in_bins, sides))
        useful[cell] = abs(fine[0] - coarse[0]) > NEGLIGIBLE
    return of_groups(bars, useful)


def _in_runs(bars: Bars, counts: Array, floor: int, most: int) -> Bars:
    """Of the crowded groups only, in runs of at least `floor` rows of one label."""
    by_bin = counts[:, :, :2].sum(axis=(2, 3), dtype=float)
    rows, found = by_bin.sum(axis=-1), []
    crowded = (by_bin * (by_bin - 1)).sum(axis=-1) > CROWDED * rows * (rows - 1)
    for (attribute, group), *sides in spreads(counts, bars, crowded):
        for label, spread in enumerate(sides):
            if count := min(int(spread.rows.sum()) // floor, most):
                cell = (attribute * counts.shape[1] + group) * 2 + label
                found.append(np.array([np.full(count, cell), *in_runs(spread, count)]))
    return merged(found)
