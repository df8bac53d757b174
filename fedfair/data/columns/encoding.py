"""Converts raw cells to the values of a schema's columns, for training and prediction alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.problems import Problems
from fedfair.base.text import listed, suggest
from fedfair.data.columns.cells import (
    MISSING,
    NO_NUMBER,
    UNKNOWN,
    as_text,
    distinct,
    match,
    names_no_group,
    place,
    recode,
)
from fedfair.data.columns.numbers import approximate, parse
from fedfair.data.schema import Attribute, Column
from fedfair.errors import InputError


def require_columns(frame: pd.DataFrame, names: Sequence[str], origin: str) -> None:
    """Raise one `InputError` that names every column of `names` that the table lacks."""
    problems = Problems()
    find_columns(frame, names, origin, problems)
    problems.refuse()


def find_columns(
    frame: pd.DataFrame, names: Sequence[str], origin: str, problems: Problems
) -> None:
    """Add a problem for each of `names` that the table lacks, suggesting a similar heading."""
    hints = {name: suggest(name, frame.columns) for name in names if name not in frame.columns}
    for name, hint in hints.items():
        alike = listed((f"'{each}'" for each in hints if hints[each] == hint), last=" or ")
        problems.add(name, f"{origin} has no column {alike}. {hint}")


def column_values(
    frame: pd.DataFrame, columns: Sequence[Column], origin: str, fix: str = ""
) -> Array:
    """Read the columns as numbers and category indices, shaped (row, column). Missing is NaN.

    Raises:
        InputError: At the first cell that is neither a value nor missing. `fix` replaces the usual
            advice in its message.
    """
    require_columns(frame, [column.name for column in columns], origin)
    values = np.empty((len(columns), len(frame)))
    for target, column in zip(values, columns, strict=True):
        target[:], bad = read_cells(cells := frame[column.name], column)
        if bad.size:
            expected = "a finite number"
            usual = (
                "Correct it, or list it under data.missing, or the column under data.categorical."
            )
            if column.categories and not column.cuts:
                expected = f"one of {listed(column.categories)}"
                usual = "Correct it, recode it (data.recode), or leave the cell empty."
            raise InputError(
                f"{place(cells, bad[0], origin)}: '{cells.iloc[bad[0]]}' is not {expected}. "
                f"{fix or usual}"
            )
    return values.T


def read_cells(cells: pd.Series, column: Column) -> tuple[Array, Array]:
    """Read one column, without refusing anything.

    Returns:
        Each cell's number or category index, or NaN; and the indices of the rows that are NaN
        because they could not be read, and not because they are missing.
    """
    if column.categories and not column.cuts:
        values = _category_indices(cells, column)
    else:
        values = np.array(parse(cells, column.decimal, column.symbol))
        odd = np.flatnonzero(np.isnan(values) & cells.notna().to_numpy())
        texts = as_text(cells.iloc[odd])
        texts = texts.mask(texts.isin(column.missing))
        values[odd] = approximate(texts, column.decimal, column.symbol)
    unread = np.flatnonzero(~np.isfinite(values) & cells.notna().to_numpy())
    values[unread] = np.nan
    if column.missing and (column.cuts or not column.categories):
        values[np.isin(values, parse(pd.Series(column.missing)))] = np.nan
    if column.cuts:
        values = np.where(np.isnan(values), np.nan, np.digitize(values, column.cuts))
    return values, unread[~means_missing(cells.iloc[unread], column)]


def means_missing(cells: pd.Series, column: Column) -> Array:
    """Mark the cells that are empty or say "missing" in some way, such as "N/A" or "unknown".

    It is for cells that hold none of the column's numbers or categories.
    """
    codes, texts = distinct(cells)
    words = {"none", *(UNKNOWN if column.categories and not column.cuts else NO_NUMBER)}
    said = [
        text in (*MISSING, *column.missing)
        or text.lower() in words
        or names_no_group(text, column.name)
        for text in texts
    ]
    return recode(codes, said) != 0


def _category_indices(cells: pd.Series, column: Column) -> Array:
    codes, texts = distinct(cells)
    absent = (MISSING | {*column.missing}) - {*column.categories}
    stated = [text for text in texts if text not in absent]
    found = dict(zip(stated, match(stated, column.categories), strict=True))
    indices = recode(codes, [found.get(text, -1) for text in texts])
    return np.where(indices < 0, np.nan, indices)


def group_indices(frame: pd.DataFrame, attributes: Sequence[Attribute], origin: str) -> Array:
    """Return each row's groups, shaped (row, attribute), with -1 where a group is unknown."""
    groups = np.zeros((len(frame), len(attributes)))
    for target, attribute in zip(groups.T, attributes, strict=True):
        values = column_values(frame, attribute.columns, origin)
        for column, codes in zip(attribute.columns, values.T, strict=True):
            target[:] = target * column.width + codes
    return np.nan_to_num(groups, nan=-1).astype(np.int16)
