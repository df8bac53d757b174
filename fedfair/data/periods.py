"""Choose rows by a column: a range of dates or numbers, or some of its values."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import as_text, distinct, folded, place, plain, recode, tidy
from fedfair.data.columns.encoding import require_columns
from fedfair.data.columns.numbers import parse
from fedfair.errors import InputError

FORMS = "FROM..TO, as in 1991..1994, 2024-04-01.. or ..2024Q1, or values such as a,b"
DAY_FIRST_OR_NOT = r"^(\d\d?)[-/. ](\d\d?)[-/. ](\d{4})"
ORDERS = r"\3-\2-\1", r"\3-\1-\2"
ONE_PERIOD = r"\d{4}(Q\d|-\d\d(-\d\d)?)?"
MONTH_OR_QUARTER = r"[A-Za-z]{3}|Q\d"  # either leaves no doubt about the order


def within_period(frame: pd.DataFrame, data: Data, origin: str, notes: list[str]) -> pd.DataFrame:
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
    """Both ends of a range are in it. A blank cell is in none."""
    low, is_range, high = (each.strip() for each in selection.partition(".."))
    known, where = tidy(cells), f"{origin}, column '{cells.name}'"
    codes, texts = distinct(known)
    if is_range or re.fullmatch(ONE_PERIOD, low):
        chosen = _between(pd.Series(texts, dtype=object), low, high if is_range else low, where)
        if (unread := np.isnan(chosen)).any() and is_range:
            row = int(np.argmax(codes == unread.argmax()))
            raise InputError(
                f"{place(cells, row, origin)}: '{cells.iloc[row]}' is no date or number. Correct "
                "it, and write dates as 2024-03-31."
            )
    else:
        chosen = np.zeros(len(texts))
    found = recode(codes, (chosen == 1) | _listed(texts, selection)) == 1
    if needed and not found.any():
        held = f"{counted(len(texts), 'value')}, such as {listed(sorted(texts), 6)}"
        raise InputError(f"{where}: no row is in '{selection}'. It has {held}. Write {FORMS}.")
    return found


def selected_by_cell(cells: pd.Series, selection: str) -> Array:
    """As `selected`, but by each cell alone: 1 if it is in, 0 if not, and NaN if unclear."""
    low, is_range, high = (each.strip() for each in selection.partition(".."))
    codes, texts = distinct(tidy(cells))
    chosen, series = np.zeros(len(texts)), pd.Series(texts, dtype=object)
    if is_range or re.fullmatch(ONE_PERIOD, low):
        high = high if is_range else low
        chosen = _numbers_between(parse(series), _number_ends(low, high))
        with suppress(ValueError):  # the ends are no dates
            first, second = _dates_between(series, low, high)
            dated = np.where(np.abs(first - second) > 0, np.nan, np.fmax(first, second))
            chosen = np.fmax(chosen, dated)
    chosen = np.where(_listed(texts, selection), 1, chosen if is_range else np.nan_to_num(chosen))
    return np.append(chosen, 0)[codes]


def _listed(texts: list[str], selection: str) -> Array:
    wanted = {folded(plain(each)) for each in selection.split(",")}
    return np.array([folded(text) in wanted for text in texts], bool)


def _number_ends(low: str, high: str) -> Array:
    return parse(pd.Series([low or "-inf", high or "inf"]))


def _numbers_between(numbers: Array, ends: Array) -> Array:
    unread = np.isnan(numbers) | np.isnan(ends).any()
    return np.where(unread, np.nan, (numbers >= ends[0]) & (numbers <= ends[1]))


def _dates_between(texts: pd.Series, low: str, high: str) -> list[Array]:
    """For each order of day and month. Ends that are no dates raise a ValueError."""
    start = pd.Period(low).start_time if low else pd.Timestamp.min
    end = pd.Period(high).end_time if high else pd.Timestamp.max
    return [np.where(each.isna(), np.nan, each.between(start, end)) for each in _dates(texts)]


def _between(texts: pd.Series, low: str, high: str, where: str) -> Array:
    """1 if a cell is in the range, 0 if not, and NaN if it cannot be read."""
    numbers, ends = parse(texts), _number_ends(low, high)
    is_day_key = (
        as_text(texts).str.fullmatch(r"(19|20)\d{6}").all() and max(len(low), len(high)) != 8
    )
    if np.isfinite(numbers).mean() > 0.5 and not is_day_key:
        if np.isnan(ends).any():
            raise InputError(f"{where} holds numbers, so the ends of its range must be numbers.")
        return _numbers_between(numbers, ends)
    try:
        readings = _dates_between(texts, low, high)
    except ValueError as error:
        raise InputError(f"{where}: cannot read the range. Write {FORMS}.") from error
    fewest = min(np.isnan(each).sum() for each in readings)
    first, *others = (each for each in readings if np.isnan(each).sum() == fewest)
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise InputError(
            f"{where}: its dates may have the day first or the month first. Write them as "
            "2024-03-31."
        )
    return first


def _dates(texts: pd.Series) -> list[pd.Series]:
    """With the day first, and with the month first. A time of day is as the clock showed it."""
    local = as_text(texts).str.replace(r"(:\d\d(\.\d+)?) ?(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
    # Nanoseconds in one cell would narrow the years that the whole column can hold.
    local = local.str.replace(r"(:\d\d\.\d{6})\d+", r"\1", regex=True)
    worded = local.where(local.str.contains(MONTH_OR_QUARTER) & local.str.contains(r"\d{4}"))
    clear = _on_the_clock(worded, "mixed")
    ordered = (local.str.replace(DAY_FIRST_OR_NOT, order, regex=True) for order in ORDERS)
    return [_on_the_clock(each, "ISO8601").fillna(clear) for each in ordered]


def _on_the_clock(texts: pd.Series, form: str) -> pd.Series:
    """In UTC, so that a zone which is left on one cell cannot fail the column."""
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)
