"""The rules by which finer counts of scores may leave a party.

The pooled AUROC is computed from histograms of scores. If many of a group's scores fall in one bin,
they are crowded: they look tied, and the AUROC comes out wrong. A party then also sends bars, which
are counts over narrower intervals (see `fedfair.metrics.bars`). `released`, `summand` and
`totalled` do for those bars what a `Statistic`'s methods of like names do.
"""

from typing import Annotated, NamedTuple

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


class Scores(NamedTuple):
    """A model's histogram of scores, with the bars that refine it.

    `counts` and `people` are shaped (attribute, group, label, decision, bin).
    """

    counts: Array | None
    people: Array | None  # behind those counts, if they are weighted
    bars: Array | None


def released(scores: Scores, shown: Array | None, policy: Policy) -> Bars | None:
    """Return the bars that may leave a site, merged so that each rests on enough people.

    `shown` is the histogram as the policy releases it. A group that is withheld there gets no bars.
    """
    if scores.bars is None or scores.counts is None or shown is None:
        return None
    return of_groups(_in_runs(scores, policy.floor), shown.sum(axis=(2, 3, 4)) > 0)


def summand(scores: Scores) -> Array | None:
    """Return a site's part of a secure sum: its crowded groups' bars, counted on fixed grids.

    The grids are the same at every site, so that the counts can be added number by number.
    """
    counts, people, bars = scores
    if bars is None or counts is None:
        return None
    crowded = _crowded(counts if people is None else people)
    return folded(of_groups(bars, crowded), 2 * counts.shape[0] * counts.shape[1])


def totalled(sums: Scores, shown: Array | None, policy: Policy) -> Bars | None:
    """Turn the secure sum of all sites' grids back into bars, to go with the histogram `shown`.

    A group keeps its bars only if they change its AUROC by more than `NEGLIGIBLE`.
    """
    if sums.bars is None or sums.counts is None or shown is None:
        return None
    bars = _in_runs(sums._replace(bars=unfolded(sums.bars, policy.floor)), policy.floor)
    useful = has_bars(shown, bars) & shown[:, :, :2].any(axis=(3, 4)).all(axis=-1)
    for cell, without, within in spreads(shown, bars, useful.copy()):
        fine = auroc_and_variance(without, within)
        coarse = auroc_and_variance(in_bins(without), in_bins(within))
        useful[cell] = abs(fine[0] - coarse[0]) > NEGLIGIBLE
    return of_groups(bars, useful)


def _in_runs(scores: Scores, floor: int) -> Bars:
    """Merge each crowded group's neighbouring bars into runs of at least `floor` people.

    Each label has its own runs. Groups that are not crowded are dropped.
    """
    counts, people, bars = scores
    assert counts is not None and bars is not None
    found, crowded = [bars[:, :0]], _crowded(counts if people is None else people)
    for (attribute, group), *sides in spreads(counts, bars, crowded, people):
        for label, spread in enumerate(sides):
            if count := min(round(spread.headcounts.sum()) // floor, MOST_RUNS):
                cell = (attribute * counts.shape[1] + group) * 2 + label
                runs = (each for each in in_runs(spread, count) if each is not None)
                found.append(np.array([np.full(count, cell), *runs]))
    return merged(found)


def _crowded(counts: Array) -> Array:
    """Say, by (attribute, group), whether two rows share a bin with a chance above `CROWDED`."""
    by_bin = counts[:, :, :2].sum(axis=(2, 3), dtype=float)
    rows = by_bin.sum(axis=-1)
    return (by_bin * (by_bin - 1)).sum(axis=-1) > CROWDED * rows * (rows - 1)
