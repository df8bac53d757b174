"""Bars as an array of a fixed size that adds up, which is what a secure sum needs.

It is an invertible Bloom lookup table (Goodrich and Mitzenmacher 2011). Each bar is added into one
slot of each of three parts. A slot that holds a single bar shows it, and taking that bar out of
its other slots leaves more such slots.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.bars import CELL_SHIFT, LAST_STEP, Bars, merged

PARTS = 3
CHECKS = 2**20  # a bar's cell is stored with a hash below this, to tell one bar from a mixture


def as_table(bars: Bars, size: int) -> Array:
    """By (3, slot): the sums of rows, of rows times middle, and of rows times cell and check.

    It has `size` slots, a multiple of three. A sum can be read while it has under 80% as many bars.
    """
    table = np.zeros((3, size), np.int64)
    _add(table, bars.astype(np.int64), 1)
    return table


def from_table(table: Array) -> Bars:
    """The bars in a sum of tables, or none if they are too many to be read."""
    table, found = table.copy(), []
    for _ in range(table.shape[1]):
        slots = np.flatnonzero(table[0] > 0)
        rows = table[0, slots]
        (middles, tags), rests = np.divmod(table[1:, slots], rows)
        cells, checks = np.divmod(tags, CHECKS)
        hashes = _hashes(cells, middles)
        single = ~rests.any(axis=0) & (middles <= LAST_STEP) & (hashes[-1] % CHECKS == checks)
        single &= (_slots(hashes, table.shape[1]) == slots).any(axis=0)
        if not single.any():
            break
        found.append(np.unique(np.array([cells, middles, rows])[:, single], axis=1))
        _add(table, found[-1], -1)
    return merged([] if table.any() else found)


def _add(table: Array, bars: Bars, sign: int) -> None:
    cells, middles, rows = bars
    hashes = _hashes(cells, middles)
    sums = (
        sign * rows * np.array([np.ones_like(rows), middles, cells * CHECKS + hashes[-1] % CHECKS])
    )
    for slots in _slots(hashes, table.shape[1]):
        np.add.at(table.T, slots, sums.T)


def _slots(hashes: Array, size: int) -> Array:
    return hashes[:PARTS] % (size // PARTS) + np.arange(PARTS)[:, None] * (size // PARTS)


def _hashes(cells: Array, middles: Array) -> Array:
    """For each part and then for the check, by SplitMix64, which is the same on every machine."""
    seeds = np.arange(1, PARTS + 2, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    mixed = ((cells << CELL_SHIFT) + middles).astype(np.uint64) + seeds
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)
