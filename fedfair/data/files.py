"""A file as a DataFrame, with one name for each column and no empty rows."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from fedfair.data.cells import as_text
from fedfair.data.delimited import read_delimited
from fedfair.data.header import HEAD_ROWS, column_name, find_header, names_label, skipped_note
from fedfair.data.limits import MAX_FILE_BYTES, require_shape, require_within
from fedfair.data.settings import Data
from fedfair.data.wording import counted, listed
from fedfair.errors import InputError, suggest


def _read_parquet(path: Path, data: Data, notes: list[str]) -> pd.DataFrame:
    about = parquet.read_metadata(path)
    require_shape(about.num_rows, about.num_columns, str(path))
    return pd.read_parquet(path)


def _read_workbook(path: Path, data: Data, notes: list[str]) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, engine="calamine", header=None, dtype=object, na_filter=False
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
    header = find_header(heads[name], data, str(path))
    notes += skipped_note(heads[name], header, path.name)
    body = sheets[name].iloc[header + 1 :]
    return body.mask(body == "").infer_objects().set_axis(heads[name][header], axis=1)


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_delimited),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _read_workbook),
}


def read_table(
    path: Path, data: Data | None = None, notes: list[str] | None = None
) -> pd.DataFrame:
    """Parquet and Excel as they are typed; CSV with every cell as text."""
    data, notes = data or Data(), [] if notes is None else notes
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} is no kind of table that fedfair reads: {', '.join(READERS)}.")
    require_within(path.stat().st_size, MAX_FILE_BYTES, "bytes", str(path), "Audit a sample.")
    try:
        frame = reader(path, data, notes)
    except InputError:
        raise
    except (OSError, ValueError, csv.Error, pa.ArrowException, CalamineError) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    return trimmed(frame, str(path), notes)


def trimmed(frame: pd.DataFrame, origin: str, notes: list[str]) -> pd.DataFrame:
    """A copy without nameless columns, empty rows, or the header where it recurs."""
    require_shape(len(frame), len(frame.columns), origin)
    named_levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named_levels) if named_levels else frame
    frame = frame.set_axis([column_name(name) for name in frame.columns], axis=1)
    nameless = np.array([not name or name.startswith("Unnamed: ") for name in frame.columns], bool)
    if used := [at + 1 for at in np.flatnonzero(nameless) if not _blank(frame.iloc[:, at]).all()]:
        notes.append(f"Left out for having no name: column {listed(used)} of {origin}.")
    frame = frame.loc[:, ~nameless]
    if (repeated := frame.columns[frame.columns.duplicated()]).size:
        raise InputError(f"{origin} has two columns called '{repeated[0]}'. Rename one.")

    # Each column narrows the candidates, so that few cells are looked at after the first.
    empty = headers = np.arange(len(frame))
    for name, cells in frame.items():
        empty = empty[_blank(cells.iloc[empty])]
        is_text = not pd.api.types.is_numeric_dtype(cells)
        headers = headers[as_text(cells.iloc[headers]).isin([name])] if is_text else headers[:0]
    if len(empty) + len(headers) >= len(frame):
        raise InputError(f"{origin} has no rows.")
    if headers.size:
        notes.append(f"Left out for repeating the header: {counted(headers.size, 'row')}.")
    if empty.size or headers.size:
        frame = frame.iloc[np.delete(np.arange(len(frame)), [*empty, *headers])]
    return frame.reset_index(drop=True)


def _blank(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna().to_numpy()
    return (as_text(cells).fillna("") == "").to_numpy(bool)
