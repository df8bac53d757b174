"""Numbers as people write them, with either decimal mark."""

import numpy as np
import pandas as pd
import pyarrow as pa

from fedfair.base.arrays import Array
from fedfair.data.columns.cells import as_text

SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
BOUND = "^(?:[<>]=?|[\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]) *|[+]$"  # <5, or 90+
RANGE = "^([0-9][0-9.,]*) *(?:-|\N{EN DASH}|to) *<?([0-9][0-9.,]*)$"  # 5-24, or 20-<30
NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF0B, 0xFF1A)}  # from full-width digits and signs


def parse(cells: pd.Series, decimal: str = ".", symbol: str = "") -> Array:
    """Return each cell's number, or NaN if it holds none.

    `decimal` is the decimal mark, and `symbol` a currency sign or unit to ignore. Thousands marks
    are allowed, and "(5)" and "5-" are negative.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    text = as_text(cells)
    if symbol:
        text = text.str.replace(symbol, "", regex=False).str.strip()
    if decimal == ".":
        try:
            return _floats(text)  # most columns need no more than this
        except pa.ArrowInvalid:
            pass
    text = text.str.replace("\N{MINUS SIGN}", "-", regex=False)
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True)  # as accountants write them
    text = text.str.replace(r"^(.+)-$", r"-\1", regex=True)
    thousands = f"[{SPACERS}{',' if decimal == '.' else '.'}]"
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+|[0-9]+)"
    pattern = rf"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    text = text.where(text.str.fullmatch(pattern, na=False))
    return _floats(text.str.replace(thousands, "", regex=True).str.replace(",", ".", regex=False))


def approximate(texts: pd.Series, decimal: str = ".", symbol: str = "") -> Array:
    """A bound such as <5 as that number, a range as its middle, and anything else as NaN.

    Full-width digits are read here too.
    """
    codes, found = pd.factorize(as_text(texts))
    text = narrowed(pd.Series(found).str.replace(symbol, "", regex=False).str.strip())
    low, high = (parse(ends, decimal) for _, ends in text.str.extract(RANGE).items())
    bounds = parse(text.str.replace(BOUND, "", regex=True), decimal)
    return np.append(np.where(low < high, (low + high) / 2, bounds), np.nan)[codes]


def narrowed(cells: pd.Series) -> pd.Series:
    """The cells' text, with plain digits for the full-width ones that East Asian keyboards type."""
    return as_text(cells).str.translate(NARROW)


def _floats(text: pd.Series) -> Array:
    return np.array(pa.array(text).cast(pa.float64()), float)
