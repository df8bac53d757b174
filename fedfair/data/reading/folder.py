"""A folder with one file for each party, as one table."""

from pathlib import Path

import pandas as pd

from fedfair.base.limits import MAX_PARTIES, require_shape, require_within
from fedfair.base.text import as_typed, listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import as_text, folded
from fedfair.data.columns.encoding import column_values, require_columns
from fedfair.data.columns.notation import notations
from fedfair.data.reading.files import READERS, count_rows, read_table
from fedfair.data.reading.packing import bare
from fedfair.data.schema import Column
from fedfair.errors import InputError

FILE_COLUMN = "(file)"


def read_folder(folder: Path, data: Data, notes: list[str]) -> tuple[pd.DataFrame, Data]:
    """The table, and the settings with its party column and decimal mark filled in."""
    paths = _tables(folder, notes)
    require_shape(sum(map(count_rows, paths)), 0, str(folder))
    frames = {path: read_table(path, data, notes) for path in paths}
    require_shape(sum(map(len, frames.values())), 0, str(folder))
    _align_names(frames, data)
    by_column = any(data.party in frame.columns for frame in frames.values())
    for path, frame in frames.items():
        needed = [data.party if by_column else None, data.unit]
        needed.append(None if _party(path) in data.unlabelled else data.label)
        require_columns(frame, [name for name in needed if name], str(path))
    names = list(dict.fromkeys(name for frame in frames.values() for name in frame.columns))
    for name in names:
        if lacking := [path.name for path, frame in frames.items() if name not in frame.columns]:
            notes.append(f"'{name}' is not in {listed(lacking)}, so is missing in those rows.")

    data = _agree_on_decimal(frames, data, notes)
    table = _joined(frames, names)
    if not by_column:
        table[FILE_COLUMN] = table.index.get_level_values("file").map(
            {path.name: _party(path) for path in frames}
        )
        data = data.model_copy(update={"party": FILE_COLUMN})
        notes.append(f"Each of the {len(frames)} files is a party, named after it (--party).")
    return table, data


def _party(path: Path) -> str:
    return as_typed(bare(path).stem)


def _tables(folder: Path, notes: list[str]) -> list[Path]:
    # Those that start with ~$ are Excel's lock files, and a .txt here is mostly a read-me.
    found = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    suffixes = READERS.keys() - {".txt"}
    paths = [path for path in found if path.is_file() and bare(path).suffix.lower() in suffixes]
    if not paths:
        raise InputError(f"{folder} holds no CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file.")
    require_within(len(paths), MAX_PARTIES, "files", str(folder), "Join them into one table.")
    stems: dict[str, Path] = {}
    for path in paths:
        if (first := stems.setdefault(folded(_party(path)), path)) != path:
            raise InputError(f"{folder} has both {first.name} and {path.name}. Keep one of them.")
    if ignored := [path.name for path in found if path not in paths]:
        notes.append(f"Not read, of {folder.name}: {listed(ignored)}.")
    return paths


def _align_names(frames: dict[Path, pd.DataFrame], data: Data) -> None:
    """`Age` in one file is `age` in the next, unless a file has both."""
    known = {folded(name): name for name in (data.label, data.party, *data.sensitive) if name}
    for frame in frames.values():
        keys = [folded(name) for name in frame.columns]
        frame.columns = [
            known.setdefault(key, name) if keys.count(key) == 1 else name
            for key, name in zip(keys, frame.columns, strict=True)
        ]


def _agree_on_decimal(frames: dict[Path, pd.DataFrame], data: Data, notes: list[str]) -> Data:
    """Each file shows its own decimal mark. Where they differ, commas are made points."""
    skipped = {data.party, data.label, data.unit, *data.categorical, *data.drop}
    written = {
        path: notations(frame, [name for name in frame if name not in skipped], data, str(path))
        for path, frame in frames.items()
    }
    commas = [p for p, found in written.items() if any(n.decimal == "," for n in found.values())]
    if len(commas) == len(frames) or not commas:
        return data
    for path in commas:
        for name, notation in written[path].items():
            if frames[path][name].astype(str).str.contains("[.,]").any():
                column = Column(name, missing=tuple(data.missing), **notation._asdict())
                numbers = pd.Series(column_values(frames[path], [column], str(path))[:, 0])
                frames[path][name] = as_text(numbers) + notation.symbol
    notes.append(f"Read with a decimal comma: {listed(path.name for path in commas)}.")
    return data.model_copy(update={"decimal": "point"})


def _joined(frames: dict[Path, pd.DataFrame], names: list[str]) -> pd.DataFrame:
    for name in names:
        holders = [frame for frame in frames.values() if name in frame.columns]
        if any(frame[name].dtype.kind not in "iuf" for frame in holders):
            for frame in holders:
                frame[name] = as_text(frame[name])
    return pd.concat({path.name: frame for path, frame in frames.items()}, names=["file", "row"])
