"""Pieces of the sentences that report on a table."""

from collections.abc import Iterable

import pandas as pd


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def place(cells: pd.Series, position: int, origin: str) -> str:
    """Where a cell is. The rows of a folder are indexed by file and by row within it."""
    if cells.index.names == ["file", "row"]:
        file, position = cells.index[position]
        origin = f"{origin}, file {file}"
    return f"{origin}, column '{cells.name}', data row {position + 1}"
