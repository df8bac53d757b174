"""Loads a user's own table: a file, a folder of the parties' files, or a DataFrame."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from fedfair.base.problems import Problems
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data.columns.declared import as_written, declared_columns, declared_schema
from fedfair.data.columns.encoding import find_columns
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.inference import Inference, without_markers
from fedfair.data.federation import Federation, assemble, role_columns
from fedfair.data.flaws.codes import input_mismatches
from fedfair.data.flaws.ranges import within_ranges
from fedfair.data.flaws.unnamed_roles import with_roles_settled
from fedfair.data.parties import mismatches, with_a_party
from fedfair.data.periods import within_period
from fedfair.data.reading.files import read_table, trimmed
from fedfair.data.reading.folder import read_folder
from fedfair.errors import InputError


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read, check and encode a table, and divide its rows among the parties.

    Args:
        frame: The table, or None to read the one at `data.path`.
        data: The settings, which name the party, label and sensitive columns.

    Returns:
        Each party's rows, with the schema and a note on every decision that was made.

    Raises:
        InputError: If the table cannot be used. The message says how to mend it.
    """
    notes: list[str] = []
    frame, data, origin = read(frame, data, notes)
    data = with_roles_settled(frame, without_calendar(data), origin, notes)
    found = from_frame(frame, data, origin)
    parties, schema = found.parties, found.schema
    doubts = *mismatches(parties, schema), *input_mismatches(parties, schema)
    return replace(found, notes=[*notes, *found.notes, *doubts])


def read(
    frame: pd.DataFrame | None, data: Data, notes: list[str]
) -> tuple[pd.DataFrame, Data, str]:
    """Read the table and keep the rows that the settings ask for, without interpreting columns.

    Returns:
        The table; the settings, with any party column and decimal mark that a folder implies; and
        what messages should call the table.
    """
    origin = str(data.path) if frame is None else "the DataFrame"
    if frame is not None:
        frame = trimmed(frame, data, origin, notes)
    elif (path := data.path) is None:
        raise InputError("The experiment names no table. Give one with --data.")
    elif path.is_dir():
        frame, data = read_folder(path, data, notes)
    else:
        frame = read_table(path, data, notes)
    frame, faults = within_ranges(within_period(frame, data, origin, notes), data, origin, notes)
    if faults:
        raise InputError("\n".join(faults.values()))
    return with_a_party(frame, data, notes), data, origin


def without_calendar(data: Data, *others: str) -> Data:
    """Add the columns of `data.period`, and any `others`, to those that are dropped.

    A period is no use as an input, since the next one will have other values. A column that the
    settings ask for by name stays.
    """
    asked_for = *data.sensitive, *data.numeric, *data.categorical, *data.drop
    dropped = [name for name in dict.fromkeys([*data.period, *others]) if name not in asked_for]
    return data.model_copy(update={"drop": [*data.drop, *dropped]})


def from_frame(
    frame: pd.DataFrame, data: Data, origin: str, scores: Sequence[str] | None = None
) -> Federation:
    """Infer the kind of each column, unless they are declared, and deal the rows to parties."""
    unused, problems = {*role_columns(data, origin), *data.drop}, Problems()
    sensitive = sensitive_columns(data, frame)
    named = data.model_copy(update={"sensitive": []}).named_columns
    find_columns(frame, [*named, *sensitive], origin, problems)
    if data.columns:
        declared_schema(data)  # which checks them
        others = listed(name for name in frame.columns if name not in {*unused, *data.columns})
        notes = [f"Left out, as data.columns does not list them: {others}."] if others else []
        present = [column for column in declared_columns(data) if column.name not in problems]
        declared = as_written(frame, present, data, origin, problems)
        return assemble(frame, declared, data, origin, problems=problems, scores=scores).after(
            notes
        )
    for name in {*data.categorical} & {*data.numeric, *data.bands}:
        problems.add(name, f"'{name}' is under data.categorical, and also set to be a number.")
    inference = Inference(frame, data, origin, problems)
    columns = inference.columns([n for n in frame.columns if n in sensitive or n not in unused])
    frame = frame.copy(deep=False)
    for name in frame.columns.intersection([data.label, data.unit]):
        frame[name] = without_markers(frame[name], data)
    found = assemble(frame, columns, data, origin, problems=problems, scores=scores)
    left_out = {column.name for column in columns} - {c.name for c in found.schema.columns}
    return found.after(inference.notes(left_out - {*sensitive}))
