"""Writes a run's tables as CSV files that are safe to open in a spreadsheet, and reads them."""

import csv
import hashlib
import math
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from fedfair.base.files import atomic
from fedfair.errors import InputError

TEXT_COLUMNS = {
    *("model", "party", "source", "target", "without", "attribute", "group", "higher", "lower"),
    *("column", "metric", "verdict", "reason", "note", "stage", "parameters", "against"),
    *(
        "strategy",
        "setting",
        "value",
        "worst_party",
        "class",
        "costs",
        "discloses",
        "form",
        "shrunk",
        "condition",
        "tuned",
        "first",
        "second",
        "lacks",
    ),
    *("measure", "question", "answer", "names", "sentence", "effect", "figure", "other_group"),
    *("term", "name"),
}
FLAG_COLUMNS = {"flagged", "discovery", "chosen", "uses_offsets", "met", "on_front", "at_most"}
FLAG_COLUMNS |= {"differs", "enough"}
PIECE_ROWS, WRITTEN_ROWS = 200_000, 20_000  # that are read, and written, at a time

# A spreadsheet would run a cell that starts so. An apostrophe keeps it text, and is itself
# escaped so that reading gives back the very name.
_FORMULA = r"^(?=[=+\-@\t\r'])"
_NUMBER = r"(?i)[-+][\d.,]*(e[-+]?\d+)?"


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write one of a run's tables, whole, with ten significant digits to a number."""
    cells = safe_for_spreadsheets(table)
    for name in FLAG_COLUMNS.intersection(table):
        cells[name] = table[name].map({True: "true", False: "false"})
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(cells.columns)
        for start in range(0, len(cells), WRITTEN_ROWS):
            piece = cells.iloc[start : start + WRITTEN_ROWS]
            writer.writerows(zip(*(_written(each) for _, each in piece.items()), strict=True))


def _written(column: pd.Series) -> list[object]:
    """The cells as they are written. pandas' own writer takes four times as long over numbers."""
    if is_float_dtype(column):
        numbers = column.to_numpy(float, na_value=math.nan).tolist()
        return ["" if math.isnan(number) else f"{number:.10g}" for number in numbers]
    cells = column.astype(str).where(column.notna()) if column.dtype.kind in "mM" else column
    return cells.to_numpy(object, na_value="").tolist()


def safe_for_spreadsheets(table: pd.DataFrame, users: bool = False) -> pd.DataFrame:
    """The table with an apostrophe before any text that a spreadsheet would run as a formula.

    With `users`, it is a user's own table. Text such as -5 is then left as a number, and no column
    is treated by its name.
    """
    cells = table.copy(deep=False)
    for name in table.select_dtypes(exclude="number") if users else _texts(table):
        risky = [v for v in table[name].unique() if isinstance(v, str) and re.match(_FORMULA, v)]
        if safe := {v: f"'{v}" for v in risky if not (users and re.fullmatch(_NUMBER, v))}:
            cells[name] = table[name].astype(object).replace(safe)
    cells.columns = cells.columns.str.replace(_FORMULA, "'", regex=True)
    return cells


def checksum(path: Path, held: bytes | None = None) -> str:
    """The SHA-256 of a table's file, or of its `held` bytes.

    Carriage returns and a byte-order mark are ignored, since version control may change those.
    """
    digest = hashlib.sha256()
    with path.open("rb") if held is None else BytesIO(held) as file:
        while piece := file.read(2**20):
            digest.update(piece.removeprefix(BOM_UTF8).replace(b"\r", b""))
    return digest.hexdigest()


def damaged(path: Path, cause: object) -> InputError:
    """The error for a table that cannot be read, which says how to restore it."""
    return InputError(
        f"Cannot read {path} ({cause}). Repeat the audit's command to restore it, which trains "
        "nothing again. Edit only copies of a run's tables."
    )


def read_table(path: Path, held: bytes | None = None, /, **where: str) -> pd.DataFrame:
    """Read the rows of a table that have these values, in pieces to spare memory.

    `held` is the file's bytes, if they are in memory already.
    """
    types = dict.fromkeys(TEXT_COLUMNS, "str") | dict.fromkeys(FLAG_COLUMNS, "boolean")
    try:
        with pd.read_csv(
            path if held is None else BytesIO(held),
            dtype=types,
            keep_default_na=False,
            na_values=[""],
            chunksize=PIECE_ROWS,
        ) as pieces:
            return pd.concat((_matching(piece, where) for piece in pieces), ignore_index=True)
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error


def _matching(piece: pd.DataFrame, where: Mapping[str, str]) -> pd.DataFrame:
    for name in _texts(piece):
        piece[name] = piece[name].fillna("").str.removeprefix("'")
    for name, value in where.items():
        piece = piece[piece[name] == value]
    return piece


def _texts(table: pd.DataFrame) -> list[str]:
    return [
        name for name in table if name not in FLAG_COLUMNS and not is_numeric_dtype(table[name])
    ]
