"""Inputs that all but give the label away, such as the ward that a patient was readmitted to."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from fedfair.base.arrays import Array, stream
from fedfair.base.text import listed
from fedfair.data.schema import Column

# Shares of the label's entropy. A copy of an even label that is wrong for 3% of rows tells 0.8.
GIVES_AWAY, SUSPECT = 0.77, 0.5
SAMPLE = 100_000
BINS, BIN_ROWS, RARE = 100, 30, 5
LEAST_EVENTS = 10
# One value, such as "Expired" on leaving a ward, may mark this many of the cases, and this surely.
MOST_CASES, ONLY_CASES = 0.5, 0.95
LATE = re.compile(r"discharge|death|outcome|follow.?up", re.IGNORECASE)


def leaks(
    values: Array,
    inputs: Sequence[Column],
    labels: Array,
    parties: dict[str, Array],
    wanted: Sequence[str],
    notes: list[str],
) -> list[str]:
    """Return the names of the inputs to leave out for giving the label away.

    An input that is merely suspect is kept, with a note. One that is `wanted` is never checked.
    `values` is shaped (row, column), and `parties` has the indices of each party's rows.
    """
    rows = np.concatenate(list(parties.values()))
    owners = np.repeat(np.arange(len(parties)), [len(each) for each in parties.values()])
    drawn = np.flatnonzero(labels[rows] >= 0)
    if len(drawn) > SAMPLE:
        drawn = np.sort(stream("leaks").choice(drawn, SAMPLE, replace=False))
    rows, owners, told, marking = rows[drawn], owners[drawn], {}, set()
    for column, cells in zip(inputs, values.T, strict=True):
        if column.name not in wanted:
            kinds = _kinds(cells[rows], bool(column.categories))
            # A party that does not record the column must not hide what it tells at the others.
            varies = np.bincount(np.unique(owners * 2**20 + kinds) // 2**20) > 1
            told[column.name] = _told(kinds[varies[owners]], labels[rows][varies[owners]])
            if told[column.name] >= SUSPECT / 2 and _marks_cases(cells[rows], labels[rows]):
                marking.add(column.name)
    found = [name for name, share in told.items() if share >= GIVES_AWAY or name in marking]
    if found:
        notes.append(
            f"Left out for all but giving the label away: {listed(found, 30)}. To keep one that "
            "is known before the outcome, list it under data.numeric or data.categorical."
        )
    if strong := [name for name, share in told.items() if share >= SUSPECT and name not in found]:
        notes.append(
            f"Kept, though each tells much of the label by itself: {listed(strong, 30)}. "
            "Leave out any that is recorded after the outcome (data.drop)."
        )
    if late := [name for name in told if name not in (*found, *strong) and LATE.search(name)]:
        notes.append(
            f"Kept, though their headings suggest that they are recorded late: {listed(late, 30)}. "
            "Leave out any that is not known when the model is to be used (data.drop)."
        )
    return found


def _marks_cases(cells: Array, labels: Array) -> bool:
    """Whether most rows with the rarer of two labels share a value that hardly any other has."""
    if labels.max() != 1:
        return False
    cases = labels == np.bincount(labels).argmin()
    values, counts = np.unique(cells[cases], return_counts=True)
    commonest, marked = values[counts.argmax()], counts.max()
    holders = np.isnan(cells).sum() if np.isnan(commonest) else (cells == commonest).sum()
    return bool(marked >= max(MOST_CASES * cases.sum(), ONLY_CASES * holders, BIN_ROWS))


def _kinds(cells: Array, categorical: bool) -> Array:
    """Each cell's category or quantile. Missing is one more, since a blank can tell, too."""
    known, bins = cells[~np.isnan(cells)], min(BINS, max(10, len(cells) // BIN_ROWS))
    if not categorical and len(np.unique(known)) > bins:
        cuts = np.unique(np.quantile(known, np.arange(1, bins) / bins, method="lower"))
        # A common value, such as 0 days, gets a bin to itself.
        common = cuts[(known[:, None] == cuts).mean(axis=0) > 1 / bins]
        edges = np.union1d(cuts, np.nextafter(common, np.inf))
        cells = np.where(np.isnan(cells), np.nan, np.digitize(cells, edges))
    _, kinds, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.where(counts[kinds] < RARE, len(counts), kinds)


def _told(kinds: Array, labels: Array) -> float:
    """Theil's U, with Miller and Madow's allowance for what small bins tell by chance."""
    classes = np.bincount(labels)
    if len(labels) - classes.max(initial=0) < LEAST_EVENTS:
        return 0.0
    both, alone = np.bincount(kinds * len(classes) + labels), np.bincount(kinds)
    left = xlogy(alone, alone).sum() - xlogy(both, both).sum()
    left += (np.count_nonzero(both) - np.count_nonzero(alone)) / 2
    return float(1 - left / -xlogy(classes, classes / len(labels)).sum())
