"""Find a table's header among the titles and blank rows that people put above it."""

import unicodedata
from collections.abc import Sequence

from fedfair.data.settings import Data
from fedfair.errors import InputError

HEAD_ROWS = 200  # how far down the header is looked for


def find_header(head: Sequence[Sequence[object]], data: Data, origin: str) -> int:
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
    return next((at for at in full if names_label(head[at], data)), full[0])


def names_label(row: Sequence[object], data: Data) -> bool:
    return data.label in [column_name(cell) for cell in row]


def column_name(cell: object) -> str:
    """Without the spaces and line breaks that nobody would type in a command."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def skipped_note(head: Sequence[Sequence[object]], header: int, name: str) -> list[str]:
    if not any(str(cell).strip() for row in head[:header] for cell in row):
        return []
    return [f"The header of {name} is row {header + 1}; all above is skipped (data.header_row)."]
