"""A few rows of a table as plain objects. Pandas is slow on what one party's page reads."""

from types import SimpleNamespace
from typing import Any

import pandas as pd


class Row(SimpleNamespace):
    """A column that an earlier release did not write reads as missing."""

    def __getitem__(self, column: str) -> Any:
        return vars(self).get(column, float("nan"))


def rows_by(table: pd.DataFrame, column: str) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    names = list(table)
    for cells in zip(*(table[name].tolist() for name in names), strict=True):
        row = Row(**dict(zip(names, cells, strict=True)))
        found.setdefault(row[column], []).append(row)
    return found


def on_metric(rows: list[Row], metric: str) -> Row:
    return next(row for row in rows if row.metric == metric)


def marked(table: pd.DataFrame, flag: str) -> pd.DataFrame:
    """The rows for which that column is true. `query` warns or fails where numexpr is installed."""
    return table[table[flag].to_numpy(bool, na_value=False)]
