"""A user's own table: a file, a folder of the parties' files, or a DataFrame."""

import pandas as pd

from fedfair.data.cells import tidy
from fedfair.data.federation import Federation, assemble, require_columns, role_columns
from fedfair.data.files import read_table, trimmed
from fedfair.data.groups import sensitive_columns
from fedfair.data.inference import Inference, without_markers
from fedfair.data.party_files import read_folder
from fedfair.data.settings import Data
from fedfair.errors import InputError

__all__ = ["from_frame", "load", "read_table", "tidy"]


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    notes: list[str] = []
    origin = str(data.path) if frame is None else "the DataFrame"
    if frame is not None:
        frame = trimmed(frame, origin, notes)
    elif data.path is None:
        raise InputError("The experiment names no table. Give one with --data.")
    elif data.path.is_dir():
        frame, data = read_folder(data.path, data, notes)
    else:
        frame = read_table(data.path, data, notes)
    return from_frame(frame, data, origin).after(notes)


def from_frame(frame: pd.DataFrame, data: Data, origin: str) -> Federation:
    """Infer the kind of each column, and deal the rows to parties."""
    unused = {*role_columns(frame, data, origin), *data.drop}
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
