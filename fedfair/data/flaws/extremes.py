"""Absurd numbers, such as 9999999 among blood pressures, which would set their column's scale."""

from collections.abc import Callable

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.data.schema import Schema

FAR = 30  # times a column's usual distance from its median
APART = 5  # times the distance of the farthest ordinary value, at least
SURPRISE = 8  # a tail like the column's own leaves so wide a gap once in e^8 times
STRAY_SHARE, STRAY_CELLS = 0.01, 3
LEAST_ORDINARY = 8
NINES = [sign * (10.0**digits - 1) for digits in range(2, 13) for sign in (-1, 1)]


def absurd(numbers: Array) -> Array:
    """Mark the numbers that lie far beyond the rest, further than the column's tail explains.

    They must be few, or else a code such as -999.
    """
    none, known = np.zeros(len(numbers), bool), numbers[~np.isnan(numbers)]
    if len(known) <= LEAST_ORDINARY:
        return none
    uncoded = known[~np.isin(known, NINES)] if np.abs(known).max() >= NINES[1] else known
    if len(uncoded) <= LEAST_ORDINARY:
        return none
    centre = np.median(uncoded)
    spread = np.abs(uncoded - centre)
    if len(spread := spread[spread > 0]) <= LEAST_ORDINARY:
        return none
    distances, far = np.abs(numbers - centre), FAR * np.median(spread)
    if not (distances > far).any():
        return none
    spread, strays = np.sort(spread)[::-1], int(max(STRAY_CELLS, STRAY_SHARE * len(known)))
    depth = int(np.clip(len(spread) // 10, 5, 30))
    edges = spread[: min(strays + 1, len(spread) - depth)]
    # The farthest ordinary value is the farthest of all, or one that follows a gap.
    for at in np.flatnonzero(np.append(True, edges[:-1] > APART * edges[1:]))[::-1]:
        tail = np.log(spread[at : at + depth] / spread[at + depth]).mean()  # Hill's estimator
        fence = max(far, spread[at] * max(APART, np.exp(min(SURPRISE * tail, 50))))
        if at == 0 or spread[at - 1] > fence:
            return distances > fence
    return none


def blank_absurd(
    values: Array,
    groups: Array,
    schema: Schema,
    data: Data,
    row_name: Callable[[int], str],
    notes: list[str],
) -> None:
    """Make absurd numbers missing, in place: in `values`, and in any `groups` banded from them."""
    said = []
    for column, cells in zip(schema.columns, values.T, strict=True):
        if column.categories or column.name in data.keep_extreme:
            continue
        if (rows := np.flatnonzero(absurd(cells))).size:
            where = row_name(rows[0]) if len(rows) == 1 else counted(len(rows), "cell")
            shown = listed((f"{value:.12g}" for value in np.unique(cells[rows])), 3)
            said.append(f"{shown} in {column.name} ({where})")
            cells[rows] = np.nan
            for at, attribute in enumerate(schema.attributes):
                if column.name in (each.name for each in attribute.columns):
                    groups[rows, at] = -1
    if said:
        notes.append(
            f"Read as missing, for lying far beyond all other values: {'; '.join(said)} "
            "(data.keep_extreme)."
        )
