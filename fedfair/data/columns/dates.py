"""Dates as people and databases write them, each read as a span of whole days."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.data.columns.cells import as_text
from fedfair.data.columns.personal import FEW

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
CLOCK = r"(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
ZONE = r"z|utc|[a-z]{1,3}t|[+-]\d\d(?::?\d\d)?"
TIME = rf"(?:,? +|t|:){CLOCK}(?: ?(?:{ZONE}))?| \d\d(?:\.\d+){{2}}.*"  # the last is Oracle's
DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(?:\d\d?|{MONTH})[-/. ]+(?:\d\d|\d{{4}})"
    rf"|\d\d?{MONTH}\d{{2,4}}|{MONTH} \d\d?,? \d{{4}})(?:,?[ T:]\d\d?[:.].*)?"
    r"|(?:19|20)\d\d(?:-(?:0[1-9]|1[0-2])|Q[1-4])"
)
MONTH_KEY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"  # 202403
DAY_KEY = rf"{MONTH_KEY}(?:0[1-9]|[12]\d|3[01])"  # 20240331
YEAR_LAST_KEY = r"[0-3]?\d[0-3]\d(?:19|20)\d\d"  # 31032024, or 3312024
MINUTE_KEY = rf"{DAY_KEY}[0-2]\d[0-5]\d(?:[0-5]\d)?"  # 202403312359, perhaps with seconds

# These bring every way to write a date to numbers and three-letter months, parted by spaces.
TIDYING = (
    (TIME, ""),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
    (rf"^(\d{{8}})t?\d{{4}}(?:\d\d)?(?:{ZONE})?$", r"\1"),
    (r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", r"\1 \2 \3"),
    (r"^(\d{4})(\d\d)(\d\d)?$", r"\1 \2 \3"),
    (r"(\d)t\d\d$", r"\1"),
    (r"^(q\d)\W*(\d{4})$", r"\2\1"),
    (r"(\d)\W*([qm])(\d)", r"\1 \2 \3"),
    (r"[-/., ]+", " "),
)
QUARTER = "%Y q %m"
# By format, the months that such a date spans, or 0 for a day.
CLEAR = {"%Y %m %d": 0, "%d %b %Y": 0, "%b %d %Y": 0, "%Y %b %d": 0, "%d %b %y": 0}
CLEAR |= {"%Y %m": 1, "%m %Y": 1, "%b %Y": 1, "%Y %b": 1, "%Y m %m": 1, QUARTER: 3, "%Y": 12}
YEAR_FIRST = "year first"
ORDERS = {
    "day first": ("%d %m %Y", "%d %m %y"),
    "month first": ("%m %d %Y", "%m %d %y"),
    YEAR_FIRST: ("%y %m %d",),
}


class Days(NamedTuple):
    """The first and the last day of each date, counted from 1970. NaN where there is no date."""

    first: Array
    last: Array


def are_dates(known: pd.Series) -> bool:
    """Whether a column holds dates, or times of day."""
    texts = as_text(known.head(1000))
    if texts.str.fullmatch(DATE, case=False).mean() > 0.5:
        return True
    # A titre such as 1:32 has few values.
    if texts.str.fullmatch(CLOCK, case=False).mean() > 0.9 and texts.nunique() > FEW:
        return True
    return bool(texts.str.fullmatch(rf"{DAY_KEY}(?:\.0)?").all())


def read_dates(texts: pd.Series) -> dict[str, Days]:
    """Read each text as a date, once for each of the `ORDERS` in which 01/02/24 can be meant.

    A month, quarter or year is read as the span of its days. A time of day and a time zone are
    ignored.
    """
    tidied = as_text(texts).fillna("").str.lower()
    for pattern, replacement in TIDYING:
        tidied = tidied.str.replace(pattern, replacement, regex=True)
    codes, distinct = pd.factorize(tidied.str.strip())
    days, shapes = pd.Series(distinct, dtype=object), np.array([*map(_shape, distinct)], str)

    def read(forms: Iterable[str]) -> Array:
        found = np.full((2, len(distinct)), np.nan)
        for form in forms:
            if (fits := shapes == _shape(date.min.strftime(form))).any():
                spans = _days(days[fits], form, CLEAR.get(form, 0))
                found[:, fits] = np.fmax(found[:, fits], spans)
        return found

    clear = read(CLEAR)
    return {order: Days(*np.fmax(clear, read(forms))[:, codes]) for order, forms in ORDERS.items()}


def _shape(text: str) -> str:
    """Such as "0 a 0" for 31 mar 2024. Only a format of the same shape is worth trying."""
    return " ".join("0" if part.isdecimal() else "a" for part in text.split())


def _days(texts: pd.Series, form: str, months: int) -> Array:
    """The first and the last days of those texts that are in this format."""
    found = pd.to_datetime(texts, format=form, errors="coerce")
    if "%y" in form:  # the latest such year that is not far ahead
        found = found.mask(found.dt.year > date.today().year + 1, found - pd.DateOffset(years=100))
    first = last = found.to_numpy("datetime64[D]")
    if months:
        start = first.astype("datetime64[M]")
        if form == QUARTER:  # whose number was read as a month's
            number = start.astype(np.int64) % 12
            start = np.where(number < 4, start + 2 * number, np.datetime64("NaT"))
        first, last = start.astype(first.dtype), (start + months).astype(first.dtype) - 1
    return (np.array([first, last]) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
