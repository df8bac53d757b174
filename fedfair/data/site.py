"""A real site's own rows, checked against the columns that all sites agreed on."""

import numpy as np
import pandas as pd

from fedfair.data import demo, heart
from fedfair.data.cells import categorise, folded
from fedfair.data.declared import as_written, declared_columns, declared_labels, declared_schema
from fedfair.data.encoding import column_values, group_indices
from fedfair.data.files import read_table
from fedfair.data.parties import read_units
from fedfair.data.rows import Rows
from fedfair.data.settings import Data
from fedfair.errors import InputError, Refusal


def site_rows(name: str, data: Data) -> Rows:
    """A `Refusal` names only agreed columns. Its cause, which stays at the site, has the cells."""
    try:
        frame = _own_table(name, data)
    except InputError as error:
        raise Refusal("it cannot read its table") from error
    if name in data.unlabelled and data.label not in frame.columns:
        frame[data.label] = np.nan
    origin = str(data.path)
    _check_columns(frame, data, origin)
    schema = declared_schema(data, as_written(frame, declared_columns(data), data, origin))
    labels = declared_labels(frame, data, origin).codes
    kept = (labels >= 0) | (name in data.unlabelled)
    return Rows(
        column_values(frame, schema.columns, origin)[kept],
        labels[kept],
        group_indices(frame, schema.attributes, origin)[kept],
        labelled=name not in data.unlabelled,
        units=read_units(frame[data.unit])[kept] if data.unit else None,
    )


def _own_table(name: str, data: Data) -> pd.DataFrame:
    if data.source == "demo":
        return demo.party_table(name)
    if data.path is None:
        raise InputError("This experiment needs the site's table. Join with --data.")
    if data.source == "heart":
        return heart.read(data.path)
    frame = read_table(data.path, data)
    if data.party not in frame.columns:
        return frame
    owners, names = categorise(frame[data.party], [])
    own = np.isin(owners, [at for at, each in enumerate(names) if folded(each) == folded(name)])
    if not own.any():
        raise InputError(f"No row of {data.path} has '{name}' in its column '{data.party}'.")
    return frame[own]


def _check_columns(frame: pd.DataFrame, data: Data, origin: str) -> None:
    needed = [*data.columns, *filter(None, [data.unit])]
    faults = [f"it has no column '{name}'" for name in needed if name not in frame.columns]
    details = [f"{origin} has the columns {', '.join(frame.columns)}."] if faults else []
    present = [column for column in declared_columns(data) if column.name in frame.columns]
    try:  # together, since one column can show the decimal mark of another
        written = as_written(frame, present, data, origin)
    except InputError:  # the column at fault fails again by itself, below
        written = []
    for at, column in enumerate(present):
        try:
            own = written[at : at + 1] or as_written(frame, [column], data, origin)
            column_values(frame, own, origin)
        except InputError as error:
            wanted = "an agreed category" if column.categories else "clearly a number"
            faults.append(f"its column '{column.name}' has a value that is not {wanted}")
            details.append(str(error))
    if faults:
        raise Refusal("; ".join(faults)) from InputError("\n".join(details))
