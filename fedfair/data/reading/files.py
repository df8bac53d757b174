"""A file as a DataFrame, with one name for each column and no empty rows."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from fedfair.base.limits import require_shape
from fedfair.base.problems import Problems
from fedfair.base.text import counted, listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.cells import as_text
from fedfair.data.reading.delimited import read_delimited
from fedfair.data.reading.header import (
    HEAD_ROWS,
    column_name,
    find_header,
    names_label,
    respellings,
)
from fedfair.data.reading.packing import DAMAGED, TableFile, require_size
from fedfair.data.reading.statistical import FUNCTIONS, read_statistical, statistical_shape
from fedfair.data.reading.translation import renamed, translated
from fedfair.errors import InputError

NO_TABLES = ".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".rds", ".rdata", ".tar"


def _read_parquet(file: TableFile, data: Data, notes: list[str]) -> pd.DataFrame:
    return pd.read_parquet(file.seekable())


def _read_workbook(file: TableFile, data: Data, notes: list[str]) -> pd.DataFrame:
    path, source = file.path, file.seekable()
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            require_size(sum(each.file_size for each in archive.infolist()), path)
    sheets = pd.read_excel(
        source, sheet_name=None, engine="calamine", header=None, dtype=object, na_filter=False
    )
    heads = {name: cells.head(HEAD_ROWS).to_numpy().tolist() for name, cells in sheets.items()}
    filled = [name for name, head in heads.items() if head]
    fitting = [name for name in filled if any(names_label(row, data) for row in heads[name])]
    name, *others = [data.sheet] if data.sheet else fitting or filled or list(sheets)
    if name not in sheets:
        raise InputError(f"data.sheet: {path} has no sheet '{name}'. {suggest(name, sheets)}")
    if others:
        raise InputError(
            f"{path} has several sheets that may hold the table: {listed([name, *others])}. "
            "Name one with --set data.sheet=NAME, or save each party's as a file in one folder."
        )
    if len(filled) > 1:
        notes.append(f"Of {path.name}, the sheet '{name}' is read (data.sheet).")
    names, start = find_header(heads[name], data, str(path), notes)
    body = sheets[name].iloc[start:]
    return body.mask(body == "").infer_objects().set_axis(names, axis=1)


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_delimited),  # as is any other suffix
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys(FUNCTIONS, read_statistical),
}


def read_table(
    path: Path, data: Data | None = None, notes: list[str] | None = None
) -> pd.DataFrame:
    """Read a file in any supported format, and tidy it as `trimmed` does."""
    data, notes = data or Data(), [] if notes is None else notes
    return trimmed(read_file(path, data, notes), data, str(path), notes)


def read_file(path: Path, data: Data, notes: list[str]) -> pd.DataFrame:
    """Read a file without tidying it. A CSV's cells are all text, and other formats are typed."""
    count_rows(path)
    with _reading(path) as file:
        return READERS.get(file.kind, read_delimited)(file, data, notes)


def count_rows(path: Path) -> int:
    """Count a file's rows without loading them, and refuse a file that is beyond the limits.

    A text file's count is of its lines, less one. A workbook's is 0.
    """
    with _reading(path) as file:
        reader, rows, columns = READERS.get(file.kind, read_delimited), file.lines() - 1, 0
        if reader is _read_parquet:
            about = parquet.read_metadata(file.seekable())
            rows, columns = about.num_rows, about.num_columns
        elif reader is read_statistical:
            rows, columns = statistical_shape(file)
        elif reader is _read_workbook:
            rows = 0
    require_shape(rows, columns, str(path))
    return rows


@contextmanager
def _reading(path: Path) -> Iterator[TableFile]:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        if (file := TableFile(path)).kind in NO_TABLES:
            raise InputError(
                f"{path} is no kind of table that fedfair reads: {listed(READERS, 30)}."
            )
        yield file
    except InputError:
        raise
    except (OSError, ValueError, csv.Error, pa.ArrowException, CalamineError, *DAMAGED) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error


def trimmed(
    frame: pd.DataFrame, data: Data, origin: str, notes: list[str], keep_empty: bool = False
) -> pd.DataFrame:
    """Return a copy without nameless or duplicate columns, empty rows, or repeats of the header.

    The copy has the headings, codes and units that the settings ask for. With `keep_empty`, empty
    rows stay.
    """
    require_shape(len(frame), len(frame.columns), origin)
    named_levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named_levels) if named_levels else frame
    frame = frame.set_axis([column_name(name) for name in frame.columns], axis=1)
    nameless = np.array([not name or name.startswith("Unnamed: ") for name in frame.columns], bool)
    if used := [at + 1 for at in np.flatnonzero(nameless) if not _blank(frame.iloc[:, at]).all()]:
        notes.append(f"Left out for having no name: column {listed(used)} of {Path(origin).name}.")
    frame = _without_twins(frame.loc[:, ~nameless], origin, notes)

    # Each column narrows the candidates, so that few cells are looked at after the first.
    empty = headers = np.arange(len(frame))
    for name, cells in frame.items():
        empty = empty[_blank(cells.iloc[empty])]
        is_text = not pd.api.types.is_numeric_dtype(cells)
        headers = headers[as_text(cells.iloc[headers]).isin([name])] if is_text else headers[:0]
    if len(empty) + len(headers) >= len(frame):
        raise InputError(f"{origin} has no rows.")
    empty = empty[:0] if keep_empty else empty
    if headers.size:
        notes.append(f"Left out for repeating the header: {counted(headers.size, 'row')}.")
    if empty.size or headers.size:
        frame = frame.iloc[np.delete(np.arange(len(frame)), [*empty, *headers])]
    frame = renamed(frame, data, origin, notes)
    spelled = respellings(frame.columns, data.named_columns)
    if other := [f"{own} as {asked}" for own, asked in spelled.items() if own != asked]:
        notes.append(f"Headings in another case are read as they were asked for: {listed(other)}.")
    frame = translated(frame.rename(columns=spelled).reset_index(drop=True), data, origin, notes)
    for name in frame.columns.intersection(data.blank_is_no):
        blank = _blank(frame[name])
        frame[name] = as_text(frame[name]).mask(blank, "no")
        notes.append(f"In '{name}', a blank is read as no (data.blank_is_no).")
    return frame


def _without_twins(frame: pd.DataFrame, origin: str, notes: list[str]) -> pd.DataFrame:
    again, problems = frame.columns.duplicated(), Problems()
    for name in (names := frame.columns[again].unique()):
        first, *others = (as_text(cells) for _, cells in frame[name].items())
        if not all(first.equals(other) for other in others):
            problems.add(name, f"{origin} has two columns called '{name}' that differ. Rename one.")
    problems.refuse()
    if again.any():
        notes.append(f"Of identical columns with one name, one is kept: {listed(names)}.")
    return frame.loc[:, ~again]


def _blank(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna().to_numpy()
    return (as_text(cells).fillna("") == "").to_numpy(bool)
