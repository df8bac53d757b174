"""Bars as counts on fixed grids, which add up in a secure sum and say nothing of whose they are.

A grid that was fine everywhere would be too large to send. So each finer level cuts a cell of the
one above into 16 parts, and folds over every 32 cells. Where scores crowd, one cell outweighs all
that are folded onto it, and the level shows how its rows lie within it.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.bars import LAST_STEP, STEPS, Bars, merged

PARTS, FOLD, FINER_LEVELS = 16, 32, 4
# Of each level: a cell's width in steps, and how many cells there are before it folds over.
WIDTHS = [STEPS // PARTS**level for level in range(1 + FINER_LEVELS)]
SIZES = [LAST_STEP // STEPS + 1, *[FOLD * PARTS] * FINER_LEVELS]


def folded(bars: Bars, cell_count: int) -> Array:
    """The rows of these bars, by attribute, group and label as one axis, and then on each level."""
    cells, middles, rows = bars.astype(np.int64)
    levels = [np.zeros((cell_count, size), np.int64) for size in SIZES]
    for level, width in zip(levels, WIDTHS, strict=True):
        np.add.at(level, (cells, middles // width % level.shape[1]), rows)
    return np.hstack(levels)


def unfolded(table: Array, least: int) -> Bars:
    """The bars in a sum of such tables. Only an interval with `least` rows is cut finer."""
    found = []
    for cell in np.flatnonzero(table.any(axis=1)).tolist():
        rows, *finer = np.split(table[cell], np.cumsum(SIZES[:-1]))
        places = np.arange(len(rows))
        for level, width in zip(finer, WIDTHS, strict=False):
            parts = level.reshape(FOLD, PARTS)[places % FOLD]
            crowded = (rows >= least) & (2 * rows > parts.sum(axis=1)) & parts.any(axis=1)
            found.append(_bars(cell, places[~crowded], rows[~crowded], width))
            shares = parts[crowded].cumsum(axis=1) / parts[crowded].sum(axis=1, keepdims=True)
            rows = np.diff(np.rint(shares * rows[crowded, None]), prepend=0).ravel()
            places = (places[crowded, None] * PARTS + range(PARTS)).ravel()
        found.append(_bars(cell, places, rows, WIDTHS[-1]))
    return merged(found)


def _bars(cell: int, places: Array, rows: Array, width: int) -> Bars:
    bars = np.array([np.full(len(rows), cell), places * width + width // 2, rows], np.int64)
    return bars[:, rows > 0]
