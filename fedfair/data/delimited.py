"""Read CSV and its relatives, with every cell as text."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fedfair.data.cells import TEXT
from fedfair.data.header import HEAD_ROWS, find_header, names_label, skipped_note
from fedfair.data.limits import require_shape
from fedfair.data.settings import Data
from fedfair.errors import InputError

DELIMITERS = "\t;|,"  # a tie goes to the one that is least often part of a cell
HEAD_CHARACTERS = 2**22


def read_delimited(path: Path, data: Data, notes: list[str]) -> pd.DataFrame:
    try:
        text = path.read_bytes().decode(data.encoding).removeprefix("\N{BYTE ORDER MARK}")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {data.encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, as in --set data.encoding=cp1252 or utf-16."
        ) from error
    lines = list(islice(io.StringIO(text[:HEAD_CHARACTERS], newline=""), 5 * HEAD_ROWS))
    heads = {each: _head(lines, each) for each in data.delimiter or DELIMITERS}
    delimiter = max(heads, key=lambda each: _fit(heads[each], data))
    head = heads[delimiter]
    header = find_header(head, data, str(path))
    notes += skipped_note(head, header, path.name)
    require_shape(0, len(head[header]), str(path))

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    names = next(islice(reader, header, None))
    body = text[sum(map(len, lines[: reader.line_num])) :]
    frame = _cells(body, len(names), delimiter, path).set_axis(names, axis=1)
    # Spreadsheets turn to semicolons where the comma is the decimal mark.
    frame.attrs["decimal_in_doubt"] = delimiter == ";"
    return frame


def _head(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS))


def _fit(head: list[list[str]], data: Data) -> tuple[bool, int]:
    """Whether the label is found, and how many rows are cut into the same number of cells."""
    cut = [row for row in head if len(row) > 1]
    alike = max(Counter(map(len, cut)).values(), default=0)
    return any(names_label(row, data) for row in cut), alike


def _cells(body: str, width: int, delimiter: str, path: Path) -> pd.DataFrame:
    if not body or body.isspace():
        raise InputError(f"{path} has a header, but no rows.")
    ragged = []

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f"{delimiter} \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(at) for at in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{path}, data row {row.number}: the header has {width} cells, and this row has "
            f"{row.actual_columns}: {row.text[:80]!r}. Put quotes round any cell that holds "
            f"{delimiter!r}, and remove notes and totals, or set data.delimiter or data.header_row."
        ) from error
    frame = table.to_pandas(types_mapper=lambda _: TEXT)
    _refuse_swallowed_rows(frame[names[-1]], width, delimiter, path)
    return frame


def _refuse_swallowed_rows(last: pd.Series, width: int, delimiter: str, path: Path) -> None:
    """A quote left open in the last column takes in later rows, yet leaves no row ragged."""
    for at, cell in last[last.str.contains("\n", regex=False)].items():
        if width > 1 and cell.split("\n")[1].count(delimiter) == width - 1:
            raise InputError(f"{path}, data row {at + 1}: a quote is not closed. Close it.")
