"""A user's own table: a file, a folder of the parties' files, or a DataFrame."""

from dataclasses import replace

import pandas as pd

from fedfair.data.declared import as_written, declared_columns, declared_schema
from fedfair.data.encoding import require_columns
from fedfair.data.federation import Federation, assemble, role_columns
from fedfair.data.files import read_table, trimmed
from fedfair.data.groups import sensitive_columns
from fedfair.data.inference import Inference, without_markers
from fedfair.data.parties import mismatches
from fedfair.data.party_files import read_folder
from fedfair.data.settings import Data
from fedfair.data.wording import listed
from fedfair.errors import InputError


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    notes: list[str] = []
    origin = str(data.path) if frame is None else "the DataFrame"
    if frame is not None:
        frame = trimmed(frame, origin, notes)
    elif (path := data.path) is None:
        raise InputError("The experiment names no table. Give one with --data.")
    elif path.is_dir():
        frame, data = read_folder(path, data, notes)
    else:
        frame = read_table(path, data, notes)
    found = from_frame(frame, data, origin)
    return replace(found, notes=[*notes, *found.notes, *mismatches(found.parties, found.schema)])


def from_frame(frame: pd.DataFrame, data: Data, origin: str) -> Federation:
    """Infer the kind of each column, unless they are declared, and deal the rows to parties."""
    unused = {*role_columns(frame, data, origin), *data.drop}
    if data.columns:
        declared_schema(data)  # which checks them
        others = listed(name for name in frame.columns if name not in {*unused, *data.columns})
        notes = [f"Left out, as data.columns does not list them: {others}."] if others else []
        declared = as_written(frame, declared_columns(data), data, origin)
        return assemble(frame, declared, data, origin).after(notes)
    sensitive = sensitive_columns(data, frame)
    require_columns(frame, [*sensitive, *data.categorical, *data.numeric, *data.keep_case], origin)
    if both := [name for name in data.categorical if name in (*data.numeric, *data.bands)]:
        raise InputError(f"'{both[0]}' is under data.categorical, and also set to be a number.")
    inference = Inference(frame, data, origin)
    columns = inference.columns([n for n in frame.columns if n in sensitive or n not in unused])
    frame = frame.copy(deep=False)
    for name in filter(None, (data.label, data.unit)):
        frame[name] = without_markers(frame[name], data)
    return assemble(frame, columns, data, origin).after(inference.notes())
