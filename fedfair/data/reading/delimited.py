"""Read CSV and its relatives, with every cell as text."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fedfair.base.limits import require_shape
from fedfair.config.data import Data
from fedfair.data.columns.cells import TEXT
from fedfair.data.reading.header import HEAD_ROWS, find_header, names_label
from fedfair.data.reading.packing import TableFile
from fedfair.errors import InputError

DELIMITERS = "\t;|,"  # a tie goes to the one that is least often part of a cell
HEAD_CHARACTERS = 2**22


def read_delimited(file: TableFile, data: Data, notes: list[str]) -> pd.DataFrame:
    """Read a text table, finding its delimiter and its header unless the settings give them."""
    path = file.path
    try:
        text = file.content().decode(data.encoding).removeprefix("\N{BYTE ORDER MARK}")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {data.encoding} text ({error}). Save it as CSV in UTF-8, or name its "
            "encoding, as in --set data.encoding=cp1252 or utf-16."
        ) from error
    delimiter = data.delimiter or _delimiter(_lines(text), data)
    if delimiter == " ":  # columns may be lined up with several
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
    lines = _lines(text)
    head = _head(lines, delimiter)
    names, start = find_header(head, data, str(path), notes)
    require_shape(0, len(names), str(path))

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    list(islice(reader, start))
    body = text[sum(map(len, lines[: reader.line_num])) :]
    # With commas, one cell too many is as likely a decimal comma, so R's quotes must be there.
    as_r_writes = delimiter != "," or lines[reader.line_num - 1].startswith('"')
    if row_names := as_r_writes and _has_row_names(head[start:], len(names)):
        notes.append(f"Left out: the row names of {path.name}, which R writes with no heading.")
    frame = _cells(body, len(names) + row_names, delimiter, path)
    frame = frame.iloc[:, int(row_names) :].set_axis(names, axis=1)
    # Spreadsheets turn to semicolons where the comma is the decimal mark.
    frame.attrs["decimal_in_doubt"] = delimiter == ";"
    return frame


def _lines(text: str) -> list[str]:
    return list(islice(io.StringIO(text[:HEAD_CHARACTERS], newline=""), 5 * HEAD_ROWS))


def _delimiter(lines: list[str], data: Data) -> str:
    fits = {each: _fit(_head(lines, each), data) for each in DELIMITERS}
    best = max(fits, key=lambda each: fits[each])
    # Many a cell holds a space, so it is a delimiter only where no other finds the label.
    spaced = _fit(_head([line.strip() for line in lines], " "), data)
    return " " if not fits[best][0] and spaced > (False, 2 * fits[best][1]) else best


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    rows = [row for row in rows if any(row)]
    longer = all(len(row) == width + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return longer and len({row[0] for row in rows}) == len(rows)


def _head(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS))


def _fit(head: list[list[str]], data: Data) -> tuple[bool, int]:
    """Score a delimiter: whether the label is found, and how many rows have one number of cells."""
    cut = [row for row in head if len(row) > 1]
    alike = max(Counter(map(len, cut)).values(), default=0)
    named = (len(row) == len(data.header) or names_label(row, data) for row in cut)
    return any(named), alike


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
