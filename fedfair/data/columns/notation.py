"""Which columns of text hold numbers, and how those are written."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.problems import Problems
from fedfair.config.data import Data
from fedfair.data.columns.cells import UNKNOWN, as_text, plain, tidy
from fedfair.data.columns.numbers import parse
from fedfair.data.schema import Column
from fedfair.errors import InputError

MARKS = {"point": ".", "comma": ","}
SAMPLE = 2000  # distinct cells that decide whether a column holds numbers
CURRENCY = "[$\N{EURO SIGN}\N{POUND SIGN}\N{YEN SIGN}\N{INDIAN RUPEE SIGN}]"
SYMBOL = re.compile(rf"{CURRENCY}|%$|(?<=\d )[^\W\d][^\d\s]*$")


class Notation(NamedTuple):
    """How a column's numbers are written: its decimal mark, and any currency sign or unit."""

    decimal: str = "."
    symbol: str = ""


class _Reading(NamedTuple):
    symbol: str
    decimal: str | None  # if its own cells show it
    doubtful: str | None  # a cell such as 1,234, which the two marks read differently


def notations(
    frame: pd.DataFrame,
    names: Iterable[str],
    data: Data,
    origin: str,
    gathering: Problems | None = None,
) -> dict[str, Notation]:
    """Find which of the named columns hold numbers as text, and how each writes them.

    A column that does not show its decimal mark takes that of the others. Errors are added to
    `gathering` if it is given, and are otherwise raised.
    """
    readings, problems = {}, gathering or Problems()
    for name in names:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            texts = tidy(pd.Series(as_text(frame[name]).unique())).dropna()
            texts = texts[~texts.isin(data.missing) & ~texts.str.lower().isin([*UNKNOWN, "none"])]
            where = f"{origin}, column '{name}'"
            if reading := problems.attempt(name, _read, texts, name in data.numeric, where):
                readings[name] = reading

    shown = {reading.decimal for reading in readings.values() if reading.decimal}
    found = {}
    for name, (symbol, decimal, doubtful) in readings.items():
        decimal = MARKS[data.decimal] if data.decimal else decimal
        if decimal is None and len(shown) == 1:
            (decimal,) = shown
        if decimal is None and doubtful and ("," in doubtful or shown or _in_doubt(frame)):
            problems.add(
                name,
                f"{origin}, column '{name}': '{doubtful}' may have a decimal mark or a thousands "
                "mark. Say which is the decimal one with --set data.decimal=point or comma.",
            )
        found[name] = Notation(decimal or ".", symbol)
    if gathering is None:
        problems.refuse()
    return found


def as_numbers(frame: pd.DataFrame, name: str, data: Data, origin: str) -> Column:
    """Make a `Column` that reads the named one as numbers, with the table's decimal mark."""
    problems, numeric = Problems(), data.model_copy(update={"numeric": [name]})
    found = notations(frame, frame.columns, numeric, origin, problems).get(name, Notation())
    if name in problems:
        raise InputError(problems.found[name])
    return Column(name, missing=tuple(map(plain, data.missing)), **found._asdict())


def _in_doubt(frame: pd.DataFrame) -> bool:
    return bool(frame.attrs.get("decimal_in_doubt"))


def _read(texts: pd.Series, is_numeric: bool, where: str) -> _Reading | None:
    sample = texts.head(SAMPLE)
    symbols = pd.Series([hit[0] for text in sample if (hit := SYMBOL.search(text))], dtype=object)
    symbol = symbols.mode()[0] if len(symbols) else ""
    # A word is a unit only if most cells have it: "1 child" and "2 children" are categories.
    if symbol.isalpha() and (symbols == symbol).sum() <= len(sample) / 2:
        symbol = ""
    point, comma = (parse(sample, mark, symbol) for mark in ".,")
    # A stray word among numbers is reported later, rather than making each number a category.
    if not is_numeric and (np.isfinite(point) | np.isfinite(comma)).sum() <= len(sample) / 2:
        return None
    # Beside ranges alone, as in 43 and 50%-60%, a bare number is a percentage too.
    signed = sample.str.endswith("%").to_numpy(bool) & (np.isfinite(point) | np.isfinite(comma))
    if symbol == "%" and signed.any():
        bare = texts[~texts.str.endswith("%") & texts.str.contains(r"\d")]
        if bare.size:
            raise InputError(
                f"{where} has percentages, and also '{bare.iloc[0]}'. Write all alike, or list "
                "the column under data.categorical or data.drop."
            )

    if len(texts) > SAMPLE and (np.isfinite(point) == np.isfinite(comma)).all():
        sample = texts[texts.str.contains("[.,]")]
        point, comma = (parse(sample, mark, symbol) for mark in ".,")
    by_point, by_comma = np.isfinite(point), np.isfinite(comma)
    lead = by_point.sum() - by_comma.sum()
    if (by_point != by_comma).any():
        return _Reading(symbol, "." if lead >= 0 else ",", None)
    doubtful = sample[by_point & (point != comma)]
    return _Reading(symbol, None, doubtful.iloc[0] if doubtful.size else None)
