"""Find a table's header among the titles and blank rows that people put above it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedfair.config.data import Data
from fedfair.data.columns.cells import folded
from fedfair.errors import InputError

HEAD_ROWS = 200  # how far down the header is looked for


def find_header(
    head: Sequence[Sequence[object]], data: Data, origin: str, notes: list[str]
) -> tuple[list[object], int]:
    """The columns' names, and the row at which the table's cells start."""
    at = _header_row(head, data, origin)
    if any(str(cell).strip() for row in head[:at] for cell in row):
        start = "first row" if data.header and not data.header_row else "header"
        notes.append(
            f"The {start} of {Path(origin).name} is row {at + 1}; all above is skipped "
            "(data.header_row)."
        )
    if not data.header:
        if data.label and not data.header_row and _is_data(head[at], head[at + 1 :], data):
            raise InputError(
                f"{origin} seems to have no header: no row names '{data.label}'. Name its "
                f"{len(head[at])} columns in order, as in --set data.header=hospital,sex,age."
            )
        return list(head[at]), at + 1
    if len(data.header) != len(head[at]):
        raise InputError(
            f"data.header names {len(data.header)} columns, and {origin} has {len(head[at])}."
        )
    return list(data.header), at + bool(data.header_row or names_label(head[at], data))


def _header_row(head: Sequence[Sequence[object]], data: Data, origin: str) -> int:
    """The first row that is as full as a header and names the label; or just as full."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in head]
    if not any(filled):
        raise InputError(f"{origin} is empty.")
    if data.header_row:
        if data.header_row > len(head) or not filled[data.header_row - 1]:
            raise InputError(f"data.header_row: {origin} has no header in row {data.header_row}.")
        return data.header_row - 1
    half = max(filled) / 2
    full = [at for at, count in enumerate(filled) if count > half]
    if data.header:  # a first row with many blanks is still a row
        return next((at for at, row in enumerate(head) if _fills(row, filled[at], data)), full[0])
    return next((at for at in full if names_label(head[at], data)), full[0])


def _fills(row: Sequence[object], filled: int, data: Data) -> bool:
    return len(row) == len(data.header) and filled > 1


def _is_data(row: Sequence[object], below: Sequence[Sequence[object]], data: Data) -> bool:
    """It names no column that is asked for, and most of its cells are numbers or recur below."""
    if respellings(_headings(row, data), data.named_columns):
        return False
    alike = [
        bool(re.fullmatch(r"\s*-?[\d.,]+\s*", str(cell)))
        or any(cell in other[at : at + 1] for other in below)
        for at, cell in enumerate(row)
    ]
    return 2 * sum(alike) >= len(row)


def names_label(row: Sequence[object], data: Data) -> bool:
    """Whether a row has the label's heading among its cells, in any case and after renaming."""
    return bool(data.label and respellings(_headings(row, data), [data.label]))


def _headings(row: Sequence[object], data: Data) -> Iterable[str]:
    return (data.renamed(column_name(cell)) for cell in row)


def respellings(names: Iterable[str], asked: Sequence[str]) -> dict[str, str]:
    """Map each of a table's `names` that is `asked` for, in any case, to the spelling asked for.

    For example, "AGE" maps to "age". If two names differ only in case, only an exact match counts.
    """
    spelled: dict[str, set[str]] = {}
    for name in names:
        spelled.setdefault(folded(name), set()).add(name)
    found = {name: name for name in asked if name in spelled.get(folded(name), ())}
    for name in asked:
        if len(own := spelled.get(folded(name), set())) == 1:
            found.setdefault(min(own), name)
    return found


def column_name(cell: object) -> str:
    """Turn a header's cell into a name, with each run of spaces or line breaks as one space."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())
