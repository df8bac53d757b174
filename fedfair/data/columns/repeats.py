"""Recognises a column that identifies people, whatever its heading.

Its values recur, and the rows that share one agree on their groups far more often than by chance.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.columns.cells import as_text, categorise, tidy
from fedfair.data.columns.dates import are_dates
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.numbers import parse
from fedfair.data.columns.personal import FEW, SAMPLE

LEAST_DIFFERING = 10  # pairs of rows that would differ in a group, were they not one person's
MOST_DIFFERING = 0.2  # the share of those that may differ all the same


class Repeats:
    """Tests a table's columns against its sensitive ones, which seldom change in a person."""

    def __init__(self, frame: pd.DataFrame, data: Data) -> None:
        self._frame, self._data = frame, data

    def of_people(self, name: str) -> bool:
        """Whether the rows that share a value of this column are one person's."""
        if (keys := _in_order(self._frame[name])) is None:
            return False
        rows = np.flatnonzero(keys >= 0)
        rows = rows[np.lexsort((keys[rows], self._parties[rows]))]
        same = (np.diff(keys[rows]) == 0) & (np.diff(self._parties[rows]) == 0)
        for groups in self._groups if same.any() else ():
            known = (groups[rows][1:] >= 0) & (groups[rows][:-1] >= 0)
            differ = np.diff(groups[rows]) != 0
            within, between = differ[same & known], differ[~same & known]
            # Neighbouring keys set the standard, or an age in days would pass beside age bands.
            expected = len(within) * between.sum() / max(len(between), 1)
            if expected >= LEAST_DIFFERING and within.sum() <= MOST_DIFFERING * expected:
                return True
        return False

    @cached_property
    def _parties(self) -> Array:
        """Each may number its people from 1."""
        if self._data.party not in self._frame:
            return np.zeros(len(self._frame), int)
        return pd.factorize(self._frame[self._data.party])[0]

    @cached_property
    def _groups(self) -> list[Array]:
        names = self._frame.columns.intersection(sensitive_columns(self._data, self._frame))
        return [categorise(tidy(self._frame[name]), [])[0] for name in names]


def _in_order(cells: pd.Series) -> Array | None:
    """Each cell's place among the sorted values, if there are many and they are written as keys."""
    head = as_text(tidy(cells.head(SAMPLE)).dropna()).str.removesuffix(".0")
    if head.nunique() <= FEW or head.str.fullmatch(r"\w[\w/-]*").mean() < 0.95:
        return None
    if cells.nunique() <= len(cells) / FEW or are_dates(head):
        return None
    if head.str.isdecimal().mean() < 0.95:
        lettered = head.str.contains(r"\d").mean() > 0.95
        return pd.factorize(as_text(tidy(cells)), sort=True)[0] if lettered else None
    keys, values = pd.factorize(parse(tidy(cells)), sort=True)
    # An amount neither counts up nor keeps to one length.
    lengths = head.str.len()
    is_serial = np.median(np.diff(values)) == 1 and np.ptp(values) < 1.5 * len(values)
    return keys if is_serial or (lengths.min() >= 5 and lengths.nunique() == 1) else None
