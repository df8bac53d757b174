"""Choose rows by a column: a range of dates or numbers, or some of its values."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import as_text, distinct, folded, place, plain, recode, tidy
from fedfair.data.columns.dates import (
    DAY_KEY,
    MINUTE_KEY,
    MONTH_KEY,
    YEAR_FIRST,
    YEAR_LAST_KEY,
    Days,
    are_dates,
    read_dates,
)
from fedfair.data.columns.encoding import require_columns
from fedfair.data.columns.numbers import parse
from fedfair.errors import InputError

FORMS = "FROM..TO, as in 1991..1994, 2024-04-01.. or ..2024Q1, or values such as a,b"
AS_ISO = "Write dates as 2024-03-31."
ONE_PERIOD = r"\d{4}(Q\d|-\d\d(-\d\d)?)?"
YEAR = r"(19|20)\d\d"
YEARS = 1800, 2200  # a number outside these is no year
PARTLY = 0.5  # beside 1 for in and 0 for out: a month, say, that an end of the range cuts through


class Range(NamedTuple):
    """A range such as 2020..2023, with its two ends as they were typed. An open end is empty."""

    low: str
    high: str

    @classmethod
    def read(cls, selection: str) -> Self | None:
        """Parse a selection, or return None if it lists values.

        A single year, quarter, month or day is a range too.
        """
        low, dots, high = (each.strip() for each in selection.partition(".."))
        if dots or re.fullmatch(ONE_PERIOD, low):
            return cls(low, high if dots else low)
        return None

    def is_written_as(self, pattern: str) -> bool:
        """Whether each end that is given matches that regular expression in full."""
        return all(re.fullmatch(pattern, end) for end in self if end)

    def of_numbers(self, numbers: Array) -> Array:
        """Return 1 for each number in the range, and 0 for the rest.

        The result is NaN where a number is NaN, and everywhere if an end is not a number.
        """
        ends = parse(pd.Series([self.low or "-inf", self.high or "inf"]))
        unread = np.isnan(numbers) | np.isnan(ends).any()
        return np.where(unread, np.nan, (numbers >= ends[0]) & (numbers <= ends[1]))

    def of_dates(self, dates: Days, order: str) -> Array:
        """Do as `of_numbers` for dates, giving `PARTLY` for a period that straddles an end.

        An end such as 01/04/2024 is read in the dates' own `order`.
        """
        ends = _ends_as_dates(self)
        start, stop = -np.inf, np.inf
        if self.low:
            start = _first_known(each.first[0] for each in (ends[order], *ends.values()))
        if self.high:
            stop = _first_known(each.last[1] for each in (ends[order], *ends.values()))
        inside = (dates.first >= start) & (dates.last <= stop)
        touching = (dates.last >= start) & (dates.first <= stop)
        unread = np.isnan(dates.first) | np.isnan([start, stop]).any() | (":" in "".join(self))
        return np.select([unread, inside, touching], [np.nan, 1, PARTLY], 0)

    def calendar_keys(self, texts: pd.Series) -> Array:
        """Mark the texts that are dates such as 202403, and cannot just be compared as numbers."""
        keys = {MONTH_KEY: r"\d{6}", DAY_KEY: r"\d{8}", MINUTE_KEY: r"\d{12,14}"}
        patterns = [key for key, digits in keys.items() if not self.is_written_as(digits)]
        return as_text(texts).str.fullmatch("|".join([*patterns, YEAR_LAST_KEY])).to_numpy(bool)


def within_period(frame: pd.DataFrame, data: Data, origin: str, notes: list[str]) -> pd.DataFrame:
    """Keep only the rows that every entry of `data.period` selects."""
    for name, selection in data.period.items():
        require_columns(frame, [name], origin)
        kept = selected(frame[name], selection, origin)
        notes.append(
            f"Only rows with {name} in {selection} are read: {kept.sum():,} of {len(kept):,} "
            "(data.period)."
        )
        frame = (frame.rename_axis("row") if frame.index.nlevels == 1 else frame)[kept]
    return frame


def selected(cells: pd.Series, selection: str, origin: str, needed: bool = True) -> Array:
    """Mark the rows whose cell is in `selection`, a range or a list of values.

    Both ends of a range are in it. A blank cell is in no selection.

    Raises:
        InputError: If a cell cannot be placed, or if rows are `needed` and none is selected.
    """
    where, (codes, texts) = f"{origin}, column '{cells.name}'", distinct(tidy(cells))
    known = pd.Series(texts, dtype=object)
    chosen = np.zeros(len(texts))
    if texts and (ends := Range.read(selection)):
        chosen = _between(known, ends, where)
    # One value may be picked from among words. Among dates, a cell that is none is a slip.
    is_range = ".." in selection or (
        np.isfinite(chosen).sum() > len(texts) / 2 and are_dates(known)
    )
    unread = f"is no date or number as the others are. Correct it, or leave it empty. {AS_ISO}"
    partly = f"is only partly in '{selection}'. Give the range in whole such periods."
    faults = {unread: np.isnan(chosen) & is_range, partly: chosen == PARTLY}
    for fault, marked in faults.items():
        if marked.any():
            row = int(np.argmax(codes == marked.argmax()))
            raise InputError(f"{place(cells, row, origin)}: '{cells.iloc[row]}' {fault}")
    found = recode(codes, (chosen == 1) | _listed(texts, selection)) == 1
    if needed and not found.any():
        held = f"{counted(len(texts), 'value')}, such as {listed(sorted(texts), 6)}"
        raise InputError(f"{where}: no row is in '{selection}'. It has {held}. Write {FORMS}.")
    return found


def selected_by_cell(cells: pd.Series, selection: str) -> Array:
    """Do as `selected`, but judge each cell alone: 1 if it is in, 0 if not, and NaN if unclear."""
    codes, texts = distinct(tidy(cells))
    chosen, series = np.zeros(len(texts)), pd.Series(texts, dtype=object)
    if ends := Range.read(selection):
        readings = [ends.of_dates(dates, order) for order, dates in read_dates(series).items()]
        least, most = np.fmin.reduce(readings), np.fmax.reduce(readings)
        dated, numbers = np.where((least == most) & (most != PARTLY), most, np.nan), parse(series)
        is_number = np.isfinite(numbers) & ~ends.calendar_keys(series)
        doubtful = ends.is_written_as(YEAR) & ~_may_be_years(numbers)
        chosen = np.where(is_number, np.where(doubtful, np.nan, ends.of_numbers(numbers)), dated)
    chosen = chosen if ".." in selection else np.nan_to_num(chosen)
    return np.append(np.where(_listed(texts, selection), 1, chosen), 0)[codes]


def _listed(texts: list[str], selection: str) -> Array:
    wanted = {folded(plain(each)) for each in selection.split(",")}
    return np.array([folded(text) in wanted for text in texts], bool)


def _between(texts: pd.Series, ends: Range, where: str) -> Array:
    """As the methods of a `Range` give it, by what the whole column shows of how it is written."""
    numbers = parse(texts)
    if np.isfinite(numbers).mean() > 0.5 and ends.calendar_keys(texts).mean() <= 0.5:
        return _numbers_between(numbers, ends, where)
    readings = [ends.of_dates(dates, order) for order, dates in _likeliest(read_dates(texts))]
    if np.isnan(ends.of_dates(Days(np.zeros(1), np.zeros(1)), YEAR_FIRST)).all():
        raise InputError(f"{where}: cannot read the range as days. Write {FORMS}.")
    if not all(np.array_equal(readings[0], other, equal_nan=True) for other in readings):
        raise InputError(
            f"{where}: its dates, or the range's, may have the day first or the month first. "
            f"{AS_ISO}"
        )
    return readings[0]


def _numbers_between(numbers: Array, ends: Range, where: str) -> Array:
    chosen, known = ends.of_numbers(numbers), numbers[np.isfinite(numbers)]
    if np.isnan(chosen).all():
        raise InputError(
            f"{where} holds numbers, so the ends of its range must be numbers. {AS_ISO}"
        )
    if _are_no_such_dates(known, ends):
        raise InputError(
            f"{where} holds numbers such as {known[0]:.12g}, and the range is of dates. {AS_ISO} "
            "Or give the range in the column's own numbers."
        )
    return chosen


def _are_no_such_dates(numbers: Array, ends: Range) -> bool:
    """Whether the ends are dates, and the numbers count something else, such as days since 1900."""
    given, middle = parse(pd.Series([end for end in ends if end])), np.median(numbers)
    if np.isin(given, numbers).all():  # codes, then
        return False
    if ends.is_written_as(YEAR):
        is_far = middle > YEARS[1] or numbers.max() < YEARS[0]
        return bool(is_far and _may_be_years(numbers).mean() < 0.01)
    is_far = not given.min() / 2 < middle < 2 * given.max()
    all_or_none = np.ptp(ends.of_numbers(numbers)) == 0
    return bool(ends.is_written_as(f"{MONTH_KEY}|{DAY_KEY}") and is_far and all_or_none)


def _may_be_years(numbers: Array) -> Array:
    return (numbers >= YEARS[0]) & (numbers <= YEARS[1])


def _likeliest(readings: dict[str, Days]) -> list[tuple[str, Days]]:
    """The orders in which the most cells are dates."""
    unread = {order: np.isnan(dates.first).sum() for order, dates in readings.items()}
    fitting = {order: readings[order] for order in unread if unread[order] == min(unread.values())}
    # With its day taken for the year, 22/02/24 is a date too, but a column of such spans decades.
    spans = {order: np.ptp(dates.first) for order, dates in fitting.items()}
    if YEAR_FIRST in spans and spans[YEAR_FIRST] > 2 * min(spans.values()):
        del fitting[YEAR_FIRST]
    return list(fitting.items())


@lru_cache(maxsize=16)
def _ends_as_dates(ends: Range) -> dict[str, Days]:
    return read_dates(pd.Series(ends, dtype=object))


def _first_known(days: Iterable[float]) -> float:
    return next((day for day in days if not np.isnan(day)), np.nan)
