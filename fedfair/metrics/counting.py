"""Compiled loops for counts and gaps. They run in each round, on arrays too small for NumPy."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled


@compiled
def count_decisions(cells: Array, decisions: Array, size: int) -> Array:
    """Count the rows in each of `size` cells.

    `cells` has, by (attribute, row), the cell that a row is in if it is not flagged. A flagged row
    is in the next one.
    """
    counts = np.zeros(size, np.int64)
    for own in cells:
        for row in range(len(own)):
            counts[np.uintp(own[row] + decisions[row])] += 1
    return counts


@compiled
def count_others(cells: Array, decisions: Array, near: Array, others: Array, size: int) -> Array:
    """Count as `count_decisions` does, for each of the `others` and last for the model itself.

    The other models' decisions are given only for the rows `near`, and are the same elsewhere.
    """
    own = count_decisions(cells, decisions, size)
    counts = np.empty((len(others) + 1, size), np.int64)
    for model in range(len(counts)):
        for cell in range(size):
            counts[model, cell] = own[cell]
        for at in range(len(near) if model < len(others) else 0):
            if others[model, at] != decisions[near[at]]:
                for cell in cells[:, near[at]]:
                    counts[model, cell + decisions[near[at]]] -= 1
                    counts[model, cell + others[model, at]] += 1
    return counts


@compiled
def widest_spreads(values: Array, parts: Array) -> Array:
    """Turn values by (case, measure, group) into gaps by (case, metric).

    `parts` has the indices of each metric's measures. A gap is the widest of theirs.
    """
    gaps, spreads = np.empty((len(values), len(parts))), np.empty(values.shape[1])
    for case in range(len(values)):
        for figure in range(values.shape[1]):
            least, most, known = np.inf, -np.inf, 0
            for group in range(values.shape[2]):
                value = values[case, figure, group]
                if np.isfinite(value):
                    least, most, known = min(least, value), max(most, value), known + 1
            spreads[figure] = most - least if known > 1 else np.nan
        for metric in range(len(parts)):
            gap = 0.0
            for part in range(parts.shape[1]):
                spread = spreads[parts[metric, part]]
                gap = spread if spread > gap or np.isnan(spread) else gap
            gaps[case, metric] = gap
    return gaps


@compiled
def rates_of(counts: Array, hit: Array, counted: Array, kept: Array) -> Array:
    """Turn counts by (model, attribute, 1 + group, cell) into rates, or NaN where not `kept`.

    The rates are by (model, attribute, measure, group). `hit` and `counted` are what a row in each
    cell adds to each measure's numerator and denominator.
    """
    rates = np.empty((len(counts), len(kept), kept.shape[1], kept.shape[2]))
    for model in range(len(counts)):
        for attribute in range(len(kept)):
            for figure in range(kept.shape[1]):
                for group in range(kept.shape[2]):
                    hits, total = 0.0, 0.0
                    for cell in range(counts.shape[3] if kept[attribute, figure, group] else 0):
                        hits += hit[figure, cell] * counts[model, attribute, group + 1, cell]
                        total += counted[figure, cell] * counts[model, attribute, group + 1, cell]
                    rates[model, attribute, figure, group] = hits / total if total else np.nan
    return rates


@compiled
def count_below(others: Array, scores: Array) -> Array:
    """For each score, the others below it, with a tie as half. Both must be in rising order."""
    found, below, upto = np.empty(len(scores)), 0, 0
    for at, score in enumerate(scores):
        while below < len(others) and others[below] < score:
            below += 1
        upto = max(upto, below)
        while upto < len(others) and others[upto] <= score:
            upto += 1
        found[at] = (below + upto) / 2
    return found


@compiled
def bins_of(values: Array, edges: Array) -> Array:
    """Each value's bin, as `np.searchsorted(edges, values)` gives it, but quick for even edges."""
    bins, width = np.empty(len(values), np.intp), edges[1] - edges[0]
    for at, value in enumerate(values):
        guess = len(edges)
        if value <= edges[-1]:
            guess = int(max(value - edges[0], 0) / width)
            guess += edges[guess] < value
        bins[at] = guess
    return bins
