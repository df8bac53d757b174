"""Raw cells to the values of a schema's columns. Training and prediction both pass through here."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.arrays import Array
from fedfair.data.cells import MISSING, UNKNOWN, as_text, distinct, match, recode
from fedfair.data.numerals import BOUND, parse
from fedfair.data.schema import Attribute, Column
from fedfair.data.wording import listed, place
from fedfair.errors import InputError, suggest


def require_columns(frame: pd.DataFrame, names: Sequence[str], origin: str) -> None:
    for name in names:
        if name not in frame.columns:
            raise InputError(f"{origin} has no column '{name}'. {suggest(name, frame.columns)}")


def column_values(frame: pd.DataFrame, columns: Sequence[Column], origin: str) -> Array:
    """Numbers and category indices, shaped (row, column), with NaN for missing."""
    require_columns(frame, [column.name for column in columns], origin)
    values = np.empty((len(columns), len(frame)))
    for target, column in zip(values, columns, strict=True):
        cells = frame[column.name]
        if column.categories and not column.cuts:
            target[:] = _category_indices(cells, column)
            expected, fix = (
                f"one of {listed(column.categories)}",
                "Correct it, or leave the cell empty.",
            )
        else:
            target[:] = parse(cells, column.decimal, column.symbol)
            odd = np.flatnonzero(np.isnan(target) & cells.notna().to_numpy())
            texts = as_text(cells.iloc[odd])
            bounds = texts.mask(texts.isin(column.missing)).str.replace(BOUND, "", regex=True)
            target[odd] = parse(bounds, column.decimal, column.symbol)
            expected = "a finite number"
            fix = "Correct it, or list it under data.missing, or the column under data.categorical."
        unread = np.flatnonzero(~np.isfinite(target) & cells.notna().to_numpy())
        if (bad := unread[~means_missing(cells.iloc[unread], column)]).size:
            raise InputError(
                f"{place(cells, bad[0], origin)}: '{cells.iloc[bad[0]]}' is not {expected}. {fix}"
            )
        target[unread] = np.nan
        if column.missing and (column.cuts or not column.categories):
            target[np.isin(target, parse(pd.Series(column.missing)))] = np.nan
        if column.cuts:
            target[:] = np.where(np.isnan(target), np.nan, np.digitize(target, column.cuts))
    return values.T


def means_missing(cells: pd.Series, column: Column) -> Array:
    """For cells that hold none of the column's numbers or categories: whether they say so."""
    codes, texts = distinct(cells)
    text = as_text(pd.Series(texts))
    said = text.isin([*MISSING, *column.missing]) | text.str.lower().isin([*UNKNOWN, "none"])
    return recode(codes, said.to_numpy(bool)) != 0


def _category_indices(cells: pd.Series, column: Column) -> Array:
    codes, texts = distinct(cells)
    absent = (MISSING | {*column.missing}) - {*column.categories}
    stated = [text for text in texts if text not in absent]
    found = dict(zip(stated, match(stated, column.categories), strict=True))
    indices = recode(codes, [found.get(text, -1) for text in texts])
    return np.where(indices < 0, np.nan, indices)


def group_indices(frame: pd.DataFrame, attributes: Sequence[Attribute], origin: str) -> Array:
    """Each row's group under each attribute, or -1 where it is unknown."""
    groups = np.zeros((len(frame), len(attributes)))
    for target, attribute in zip(groups.T, attributes, strict=True):
        values = column_values(frame, attribute.columns, origin)
        for column, codes in zip(attribute.columns, values.T, strict=True):
            target[:] = target * column.width + codes
    return np.nan_to_num(groups, nan=-1).astype(np.int16)
