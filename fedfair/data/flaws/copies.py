"""Tell rows that are copies of one another from rows that coincide by chance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array, stream

# Most real tables have a few copies, which move no result. A survey's imputed answers make up to
# 5% of its rows alike, so a table in which rows can coincide must have more.
LEAST_COPIES, LEAST_SHARE, LEAST_SHARE_IF_COARSE = 5, 0.01, 0.06
BEYOND_CHANCE = 4  # times the pairs that chance explains
FINE = 100  # pairs that are alike, for each that differs in one column
MANY_KINDS = 100


def copies(columns: Sequence[Array], parties: dict[str, Array]) -> Array | None:
    """Return, for each row, the index of the first row that it copies, or else its own.

    The result is None if chance explains the rows that are alike. `columns` has an array of numbers
    for each column, and `parties` has the indices of each party's rows.
    """
    everyone = np.concatenate(list(parties.values()))
    keys, firsts = np.zeros(len(columns[0]), np.uint64), np.arange(len(columns[0]))
    for at, cells in enumerate(columns):
        keys += _hashed(cells, at)
    # One party's file may have been pasted twice, where the whole table shows too little.
    for rows in (everyone, *parties.values()):
        kinds = pd.factorize(keys[rows])[0]
        counts = np.bincount(kinds)
        if (again := len(rows) - len(counts)) < max(LEAST_COPIES, LEAST_SHARE * len(rows)):
            continue
        may_be_coarse = again >= LEAST_SHARE_IF_COARSE * len(rows)
        if not _beyond_chance(keys[rows], columns, rows, may_be_coarse):
            # Chance never makes every one of many counts a multiple of two or more.
            if len(counts) < MANY_KINDS or (times := np.gcd.reduce(counts)) == 1:
                continue
            turn = pd.Series(kinds).groupby(kinds).cumcount().to_numpy() // times
            kinds = pd.factorize(kinds + len(counts) * turn)[0]
        firsts[rows] = rows[np.unique(kinds, return_index=True)[1]][kinds]
        if rows is everyone:
            break
    return firsts if (firsts != np.arange(len(firsts))).any() else None


def _beyond_chance(keys: Array, columns: Sequence[Array], rows: Array, may_be_coarse: bool) -> bool:
    """Chance that makes rows alike makes many more that differ in one column. Copying does not."""
    alike, all_pairs = _pairs(keys), len(rows) * (len(rows) - 1) / 2
    independent = all_pairs
    for at, cells in reversed(list(enumerate(columns))):
        own = _hashed(cells[rows], at)
        agree = _pairs(own) / all_pairs
        independent *= agree
        odds = agree / (1 - agree) if agree < 0.5 else 1.0
        if (BEYOND_CHANCE * odds if may_be_coarse else FINE) * (_pairs(keys - own) - alike) > alike:
            return False
    return BEYOND_CHANCE * independent < alike


def _hashed(cells: Array, column: int) -> Array:
    """Added up over the columns, these make a row's key, from which one can be taken again."""
    numbers = np.where(np.isnan(cells), np.inf, cells + 0.0)  # one NaN, and one zero
    salt = stream("copies", column).integers(2**63, dtype=np.uint64)
    return pd.util.hash_array(numbers.view(np.uint64) ^ salt)


def _pairs(keys: Array) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)
