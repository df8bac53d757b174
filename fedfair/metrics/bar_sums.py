"""Converts bars (fine counts by score, see `bars`) to fixed grids, which a secure sum can add.

A grid that was fine everywhere would be too large to send. So each finer level divides a cell of
the one above into 16 parts, and wraps around after every 32 cells. Where scores crowd, one cell
outweighs all that wrap onto it, and the level shows how its rows lie within it.
"""

import numpy as np

from fedfair.base.arrays import Array, share
from fedfair.metrics.bars import LAST_STEP, STEPS, Bars, merged

PARTS, FOLD, FINER_LEVELS = 16, 32, 4
# Of each level: a cell's width in steps, and how many cells there are before it folds over.
WIDTHS = [STEPS // PARTS**level for level in range(1 + FINER_LEVELS)]
SIZES = [LAST_STEP // STEPS + 1, *[FOLD * PARTS] * FINER_LEVELS]


def folded(bars: Bars, cell_count: int) -> Array:
    """Count the bars' rows on the grids, shaped (attribute and group and label, grid cell).

    The levels lie one after another on the last axis. Weighted bars give two such tables, of their
    weights and of their people.
    """
    (cells, middles), tables = bars[:2].astype(np.int64), []
    for rows in bars[2:]:
        levels = [np.zeros((cell_count, size), np.result_type(rows, np.int64)) for size in SIZES]
        for level, width in zip(levels, WIDTHS, strict=True):
            np.add.at(level, (cells, middles // width % level.shape[1]), rows)
        tables.append(np.hstack(levels))
    return np.array(tables) if len(tables) > 1 else tables[0]


def unfolded(table: Array, least: int) -> Bars:
    """Recover bars from a sum of `folded` tables. Only an interval with `least` people is split."""
    tables = table.reshape(-1, *table.shape[-2:])  # the last is of people
    found = [np.zeros((2 + len(tables), 0))]
    for cell in np.flatnonzero(tables[-1].any(axis=1)).tolist():
        rows, *finer = np.split(tables[:, cell], np.cumsum(SIZES[:-1]), axis=1)
        places = np.arange(rows.shape[1])
        for level, width in zip(finer, WIDTHS, strict=False):
            parts = level.reshape(-1, FOLD, PARTS)[:, places % FOLD]
            people, beside = rows[-1], parts[-1].sum(axis=1)
            crowded = (people >= least) & (2 * people > beside) & (beside > 0)
            found.append(_bars(cell, places[~crowded], rows[:, ~crowded], width))
            rows = _shared_out(rows[:, crowded], parts[:, crowded])
            places = (places[crowded, None] * PARTS + range(PARTS)).ravel()
        found.append(_bars(cell, places, rows, WIDTHS[-1]))
    return merged(found)


def _shared_out(rows: Array, parts: Array) -> Array:
    """Each interval's `rows` among its `parts`, in whole people who take their weight along."""
    reached = parts[-1].cumsum(axis=-1)
    people = np.diff(np.rint(reached / reached[..., -1:] * rows[-1, :, None]), prepend=0)
    weights = people * share(parts[:-1], parts[-1])
    weights *= share(rows[:-1], weights.sum(axis=-1))[..., None]
    return np.array([*weights, people]).reshape(len(rows), -1)


def _bars(cell: int, places: Array, rows: Array, width: int) -> Bars:
    bars = np.array([np.full(len(places), cell), places * width + width // 2, *rows])
    return bars[:, rows[-1] > 0]
