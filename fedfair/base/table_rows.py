"""A table's rows as plain objects, since pandas is slow at picking the few that a page needs."""

import math
from types import SimpleNamespace
from typing import Any

import pandas as pd


class Row(SimpleNamespace):
    """One row, with its columns as attributes. `row[column]` is NaN if the table lacks it."""

    def __getitem__(self, column: str) -> Any:
        return vars(self).get(column, math.nan)


def rows_by(table: pd.DataFrame, column: str) -> dict[str, list[Row]]:
    """The table's rows, grouped by their value in that column."""
    found: dict[str, list[Row]] = {}
    names = list(table)
    for cells in zip(*(_cells(table[name]) for name in names), strict=True):
        row = Row(**dict(zip(names, cells, strict=True)))
        found.setdefault(row[column], []).append(row)
    return found


def _cells(column: pd.Series) -> list[Any]:
    """Equal texts share one object, which a table of hundreds of parties needs to fit in memory."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column.tolist()
    codes, texts = column.factorize(use_na_sentinel=False)
    return texts.to_numpy(object)[codes].tolist()


def on_metric(rows: list[Row], metric: str) -> Row:
    """The first of the rows that is about this metric."""
    return next(row for row in rows if row.metric == metric)


def marked(table: pd.DataFrame, flag: str) -> pd.DataFrame:
    """The rows for which that column is true. `query` warns or fails where numexpr is installed."""
    return table[table[flag].to_numpy(bool, na_value=False)]
