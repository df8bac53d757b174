"""Bars as counts on fixed grids, which add up in a secure sum and say nothing of whose they are.

A grid that was fine everywhere would be too large to send. So each level cuts a cell of the one
above into 32 parts, and folds over every 32 cells. Where scores crowd, one cell outweighs all that
are folded onto it, and the level shows how its rows lie within it.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.bars import STEPS, TAIL_BINS, Bars, merged

PARTS, FOLD = 32, 32
WIDTHS = [STEPS // PARTS**level for level in (1, 2, 3)]  # of each level's cells, in steps


def folded(bars: Bars, cell_count: int) -> Array:
    """By (attribute, group and label as one; level; fold; part): the rows of these bars."""
    cells, middles, rows = bars.astype(np.int64)
    table = np.zeros((cell_count, len(WIDTHS), FOLD * PARTS), np.int64)
    for level, width in enumerate(WIDTHS):
        np.add.at(table[:, level], (cells, middles // width % (FOLD * PARTS)), rows)
    return table.reshape(cell_count, len(WIDTHS), FOLD, PARTS)


def unfolded(table: Array, by_bin: Array, least: int) -> Bars:
    """The bars in a sum of such tables, given its histogram by (cell, bin).

    Only an interval with at `least` that many rows is cut finer.
    """
    found = []
    for cell, (levels, counts) in enumerate(zip(table, by_bin, strict=True)):
        # The histogram's two end bins have no width.
        places, rows, width = np.arange(len(counts) - 2) + TAIL_BINS, counts[1:-1], STEPS
        for level in levels:
            parts = level[places % FOLD]
            crowded = (rows >= least) & (2 * rows > parts.sum(axis=1)) & parts.any(axis=1)
            found.append(_bars(cell, places[~crowded], rows[~crowded], width))
            shares = parts[crowded].cumsum(axis=1) / parts[crowded].sum(axis=1, keepdims=True)
            rows = np.diff(np.rint(shares * rows[crowded, None]), prepend=0).ravel()
            places, width = (places[crowded, None] * PARTS + range(PARTS)).ravel(), width // PARTS
        found.append(_bars(cell, places, rows, width))
    return merged(found)


def _bars(cell: int, places: Array, rows: Array, width: int) -> Bars:
    bars = np.array([np.full(len(rows), cell), places * width + width // 2, rows], np.int64)
    return bars[:, rows > 0]
