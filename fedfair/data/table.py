"""A user's own table: read it strictly and tell its numbers from its categories."""

from pathlib import Path

import pandas as pd

from fedfair.data.cells import categorise
from fedfair.data.federation import (
    Federation,
    assemble,
    require_columns,
)
from fedfair.data.groups import attribute_columns
from fedfair.data.schema import Column
from fedfair.data.settings import Data
from fedfair.errors import InputError

MAX_CATEGORIES = 100
MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "?"]


def read_table(path: Path) -> pd.DataFrame:
    """A Parquet file as it is typed, or a CSV file with every cell as text."""
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} is neither a .csv nor a .parquet file.")
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        # Read without a header, since pandas would quietly rename a repeated column.
        cells = pd.read_csv(path, dtype=str, header=None, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    return cells.iloc[1:].set_axis(list(cells.iloc[0].str.strip()), axis=1)


def tidy(cells: pd.Series) -> pd.Series:
    """Text stripped, with the usual ways to write "missing" made missing."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = cells.astype("string").str.strip()
    return text.mask(text.isin(MISSING))


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    if frame is not None:
        return from_frame(frame, data, "the DataFrame")
    if data.path is None:
        raise InputError("The experiment names no table. Give one with --data.")
    return from_frame(read_table(data.path), data, str(data.path))


def from_frame(frame: pd.DataFrame, data: Data, origin: str) -> Federation:
    frame = frame.rename(columns=str).reset_index(drop=True)
    if (repeated := frame.columns[frame.columns.duplicated()]).size:
        raise InputError(f"{origin} has two columns called '{repeated[0]}'. Rename one.")
    sensitive = [part for name in data.sensitive for part in attribute_columns(name, frame)]
    roles = [name for name in (data.party, data.label, data.unit) if name is not None]
    require_columns(frame, [*roles, *sensitive, *data.categorical], origin)
    if not data.label or not sensitive:
        return assemble(frame, [], data, origin)  # which says what is missing

    columns = []
    for name in frame.columns:
        if name != data.party:
            frame[name] = tidy(frame[name])
        if name in sensitive or name not in (*roles, *data.drop):
            columns.append(_column(frame[name], name in (*sensitive, *data.categorical), origin))
    return assemble(frame, columns, data, origin)


def _column(cells: pd.Series, categorical: bool, origin: str) -> Column:
    name, known = str(cells.name), cells.dropna()
    where = f"{origin}, column '{name}'"
    if known.empty:
        raise InputError(f"{where} is empty. Leave it out with --set data.drop={name}.")
    numbers = pd.to_numeric(pd.Series(known.unique()), errors="coerce")
    # A stray word among numbers is reported later, rather than making each number a category.
    if not categorical and numbers.notna().mean() > 0.5:
        return Column(name, binary=bool(numbers.isin([0, 1]).all()))

    categories = pd.Index(categorise(known, [])[1])
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"{where} has {len(categories)} categories, and the limit is {MAX_CATEGORIES}. "
            f"Merge some, or leave it out with --set data.drop={name}."
        )
    folded = categories.str.casefold()
    if folded.has_duplicates:
        spellings = categories[folded == folded[folded.duplicated()][0]]
        raise InputError(f"{where} spells one value as {' and '.join(spellings)}. Use one.")
    return Column(name, tuple(categories))
