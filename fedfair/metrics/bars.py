"""Counts by score that are finer than a histogram's bins wherever rows crowd.

A bar counts one group's rows of one label in an interval of log-odds. The interval is a bin of
`ScoreHistogram`, or a half of one, or a half of that, and so on. Two parties' intervals are thus
nested or apart, so their bars pool although each chose its own widths.

`Bars` is an array of three rows, with a column for each bar:

    cell    the flat index of its (attribute, group, label), with two labels
    middle  of its interval, in steps. The lowest bit that is set is half its width.
    rows    how many it holds

If rows have weights, the array is of floats. `rows` is then their weight, and a fourth has how many
people they are.

Bars go with a histogram, and need not repeat the rows that its bins place well enough.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array, share
from fedfair.base.compiled import compiled
from fedfair.metrics.counting import bins_of
from fedfair.metrics.histogram import BIN_WIDTH, BINS, EDGES

Bars = Array

STEPS = 2**18  # to a bin. The narrowest bar has two, which is 2e-7 in log-odds.
TAIL_BINS = 703  # beyond each end of the histogram's edges, on a logarithmic scale
LAST_STEP = (BINS - 2 + 2 * TAIL_BINS) * STEPS - 1
CELL_SHIFT = 32  # a cell and a step make one sortable number
# A cell is cut into about PARTS_BY_ROWS / rows bars, since a tie matters more among few pairs.
PARTS_BY_ROWS, FEWEST_PARTS, MOST_PARTS = 2**17, 128, 4096
# A bar's width follows the spread of at least this many rows, and never one row's own score.
NEIGHBOURHOOD = 10
ROUNDING = 1e-9  # of a sum of weights
LONE_SPREAD = 16 * STEPS  # is assumed of a party whose few rows all have one score


class Spread(NamedTuple):
    """One group's rows of one label, as intervals in steps and the rows in each."""

    middles: Array
    rows: Array
    people: Array | None = None  # if the rows are weights

    @property
    def headcounts(self) -> Array:
        """The people in each interval."""
        return self.rows if self.people is None else self.people

    @property
    def ends(self) -> tuple[Array, Array]:
        """Where each interval starts and stops, in steps."""
        half = self.middles & -self.middles
        return self.middles - half, self.middles + half

    @property
    def log_odds(self) -> Array:
        """The log-odds at each interval's middle."""
        even = (self.middles / STEPS - TAIL_BINS) * BIN_WIDTH + EDGES[0]
        within = even.clip(EDGES[0], EDGES[-1])
        return within + np.sign(even) * np.expm1(np.abs(even - within))

    def below(self, other: "Spread") -> Array:
        """For each of the other's intervals, the share of these rows under it.

        Rows of nested intervals tie, as those of one bin do, and a tie counts half.
        """
        (starts, stops), (low, high) = self.ends, other.ends
        under = _rows_up_to(stops, self.rows, low)
        not_over = _rows_up_to(starts, self.rows, high - 1)
        return (under + not_over) / (2 * self.rows.sum())


def steps_of(log_odds: Array) -> Array:
    """Each score's place on the scale of bars, inside the bin that a histogram gives it."""
    values = np.asarray(log_odds, float)
    bins = bins_of(values, EDGES)
    within = values.clip(EDGES[0], EDGES[-1])
    even = within + np.sign(values) * np.log1p(np.abs(values - within))
    steps = (((even - EDGES[0]) / BIN_WIDTH + TAIL_BINS) * STEPS).clip(0, LAST_STEP).astype(int)
    # Rounding must not move a score on an edge into the next bin.
    first = (bins - 1 + TAIL_BINS) * STEPS
    last = np.where(bins < BINS - 1, first + STEPS - 1, LAST_STEP)
    return steps.clip(first * (bins > 0), last)


def bars_of(
    log_odds: Array, labels: Array, groups: Array, group_count: int, weights: Array | None = None
) -> Bars:
    """Count some rows into bars. `groups` is by (row, attribute), and -1 means unknown."""
    steps, known = steps_of(log_odds), (groups.T >= 0) & (labels >= 0)
    if not known.any():
        return merged([]) if weights is None else np.zeros((4, 0))
    cells = (np.arange(groups.shape[1])[:, None] * group_count + groups.T) * 2 + labels
    codes = ((cells.astype(np.int64) << CELL_SHIFT) + steps)[known]
    ordered = np.sort(steps)
    quarter = len(ordered) // 4
    usual = (ordered[-1 - quarter] - ordered[quarter]) or (ordered[-1] - ordered[0]) or LONE_SPREAD
    if weights is None:
        return merged([_narrow_bars(np.sort(codes), float(usual))[0]])
    order = np.argsort(codes)
    bars, places = _narrow_bars(codes[order], float(usual))
    by_row = np.broadcast_to(weights, known.shape)[known][order]
    sums = np.bincount(places + 1, by_row, bars.shape[1] + 1)[1:]
    return merged([np.array([*bars[:2], sums, bars[2]])])


def merged(parts: Iterable[Bars | None]) -> Bars:
    """Pool several parties' bars into one sorted array, adding up those of the same interval."""
    known = [each for each in parts if each is not None] or [np.zeros((3, 0), np.int64)]
    cells, middles, *sums = np.concatenate(known, axis=1)
    keys = (cells.astype(np.int64) << CELL_SHIFT) + middles.astype(np.int64)
    codes, places = np.unique(keys, return_inverse=True)
    totals = [np.bincount(places, each, len(codes)) for each in sums]
    kind = float if len(sums) > 1 else np.int32
    return np.array([codes >> CELL_SHIFT, codes % 2**CELL_SHIFT, *totals], kind)


def of_groups(bars: Bars, kept: Array) -> Bars:
    """The bars of only those groups that `kept` marks, by (attribute, group)."""
    return bars[:, kept.ravel()[bars[0].astype(np.intp) // 2]]


def spreads(
    counts: Array, bars: Bars | None, wanted: Array, people: Array | None = None
) -> Iterator[tuple[tuple[int, int], Spread, Spread]]:
    """Each `wanted` (attribute, group), with all its rows without the outcome and with it.

    `counts` is a histogram by (attribute, group, label, decision, bin), and gives the rows that
    the bars lack. Given the `people` behind weighted counts, the spreads have those too.
    """
    cells, *columns = merged([]) if bars is None else bars
    histograms = [counts] if people is None else [counts, people]
    for attribute, group in np.argwhere(wanted).tolist():
        first = (attribute * counts.shape[1] + group) * 2
        starts = np.searchsorted(cells, first + np.arange(3))
        without, within = (
            _completed(
                [each[starts[label] : starts[label + 1]] for each in columns],
                [each[attribute, group, label].sum(axis=0) for each in histograms],
            )
            for label in (0, 1)
        )
        yield (attribute, group), without, within


def has_bars(counts: Array, bars: Bars) -> Array:
    """Which groups of the histogram `counts` have any bars, by (attribute, group)."""
    size = counts.shape[0] * counts.shape[1]
    return np.bincount(bars[0].astype(np.intp) // 2, minlength=size).reshape(counts.shape[:2]) > 0


def in_runs(spread: Spread, count: int) -> Spread:
    """The rows in `count` equal runs of neighbours, each as one bar about its mean.

    The bar is about a tenth as wide as the run, or else a bin. The sum of ten rows is then known
    only to within the run's own width, so the difference of two runs places no single row.
    """
    people = np.rint(spread.headcounts).astype(int)
    order = np.argsort(middles := np.repeat(spread.middles, people), kind="stable")
    middles = middles[order]
    sizes = len(middles) // count + (np.arange(count) < len(middles) % count)
    starts = sizes.cumsum() - sizes
    means = np.add.reduceat(middles, starts) // sizes
    spans = middles[starts + sizes - 1] - middles[starts]
    widths = 2 ** np.log2((spans / 8).clip(2, STEPS)).astype(int)
    # A run that lies in one bar keeps that bar.
    rounded = np.where(spans > 0, means // widths * widths + widths // 2, means)
    if spread.people is None:
        return Spread(rounded, sizes)
    weights = np.repeat(share(spread.rows, people), people)[order]
    return Spread(rounded, np.add.reduceat(weights, starts), sizes)


def auroc_and_variance(
    without: Spread, within: Spread, typical: Sequence[float] | Array = (1, 1)
) -> tuple[float, float]:
    """A group's AUROC, and DeLong's variance of it, from its rows without and with the outcome.

    `typical` is what a row of each of those weighs.
    """
    sides = (within.rows, without.below(within)), (without.rows, 1 - within.below(without))
    value = float(sides[0][0] @ sides[0][1] / sides[0][0].sum())
    of_cases, of_others = (rows @ (each - value) ** 2 / rows.sum() ** 2 for rows, each in sides)
    return value, float(typical[1] * of_cases + typical[0] * of_others)


def in_bins(spread: Spread) -> Spread:
    """The same rows, with each interval widened to its histogram bin."""
    return Spread((_bins(spread.middles) - 1 + TAIL_BINS) * STEPS + STEPS // 2, spread.rows)


def _bins(middles: Array) -> Array:
    return (middles // STEPS - TAIL_BINS + 1).clip(0, BINS - 1)


def _completed(bars: list[Array], by_bin: list[Array]) -> Spread:
    """From one cell's middles, rows and any people, and its histogram of the rows and of those."""
    middles, layers = bars[0].astype(np.int64), [each.astype(float) for each in bars[1:]]
    pairs = list(zip(layers, by_bin, strict=False))
    missing = [whole.sum() - own.sum() for own, whole in pairs]
    if missing[-1] <= ROUNDING * by_bin[-1].sum():
        return Spread(middles, *(own for own, _ in pairs))
    # A site blurs its bins and its bars apart, so more may seem to be left than is missing.
    left = [(whole - np.bincount(_bins(middles), own, BINS)).clip(0) for own, whole in pairs]
    bins = np.flatnonzero(left[-1] > ROUNDING * by_bin[-1])
    return Spread(
        np.append(middles, (bins - 1 + TAIL_BINS) * STEPS + STEPS // 2),
        *(
            np.append(own, rest[bins] * share(np.maximum(lacking, 0), rest[bins].sum()))
            for (own, _), rest, lacking in zip(pairs, left, missing, strict=True)
        ),
    )


def _rows_up_to(places: Array, rows: Array, limits: Array) -> Array:
    order = np.argsort(places, kind="stable")
    return np.append(0, rows[order].cumsum())[np.searchsorted(places[order], limits, "right")]


@compiled
def _narrow_bars(codes: Array, usual: float) -> tuple[Array, Array]:
    """The bars, and each row's among them or -1, from each row's cell and step, in order.

    A cell with few rows takes the `usual` spread.
    """
    places = np.full(len(codes), -1)
    found, count, start = np.empty((3, len(codes)), np.int64), 0, 0
    while start < len(codes):
        cell = codes[start] >> CELL_SHIFT
        stop = start + 1
        while stop < len(codes) and codes[stop] >> CELL_SHIFT == cell:
            stop += 1
        size = stop - start
        parts = min(max(PARTS_BY_ROWS // size, FEWEST_PARTS), MOST_PARTS)
        reach = max(NEIGHBOURHOOD - 1, size // parts)
        for at in range(start, stop):
            wanted = usual / parts
            if size > reach:
                low, high = max(at - reach, start), min(at + reach, stop - 1)
                span = min(codes[low + reach] - codes[low], codes[high] - codes[high - reach])
                wanted = span * size / (reach * parts)
            step, width = codes[at] - (cell << CELL_SHIFT), STEPS
            while width > 2 and width > wanted:
                width //= 2
            if width == STEPS and TAIL_BINS <= step // STEPS < TAIL_BINS + BINS - 2:
                continue  # its bin will do
            middle = step - (step & (width - 1)) + width // 2
            if count and found[0, count - 1] == cell and found[1, count - 1] == middle:
                found[2, count - 1] += 1
            else:
                found[0, count], found[1, count], found[2, count] = cell, middle, 1
                count += 1
            places[at] = count - 1
        start = stop
    return found[:, :count], places
