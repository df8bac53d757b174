"""Columns that `data.columns` declares, so that sites encode alike without sharing any rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.limits import MAX_CLASSES
from fedfair.base.problems import Problems
from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.data.columns.amounts import ANSWERS
from fedfair.data.columns.cells import folded, match, plain, recode
from fedfair.data.columns.encoding import column_values, require_columns
from fedfair.data.columns.groups import read_attributes, sensitive_columns
from fedfair.data.columns.labels import (
    FAVOURABLE,
    Labels,
    amount_labels,
    derived_outcome,
    event_index,
    predicted_answer,
)
from fedfair.data.columns.notation import notations
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError

ORIGIN = "data.columns"


def declared_columns(data: Data) -> list[Column]:
    """Make a `Column` for each entry of `data.columns`, including the label's."""
    missing = tuple(map(plain, data.missing))
    return [
        Column(
            name,
            () if isinstance(kind, str) else tuple(map(plain, kind)),
            kind == "flag",
            missing=missing,
        )
        for name, kind in data.columns.items()
    ]


def as_written(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    origin: str,
    problems: Problems | None = None,
) -> list[Column]:
    """Return the columns with the decimal marks and units that this table's numbers have."""
    require_columns(frame, [column.name for column in columns], origin)
    numbers = [column.name for column in columns if not column.categories]
    found = notations(
        frame, numbers, data.model_copy(update={"numeric": numbers}), origin, problems
    )
    return [replace(c, **found[c.name]._asdict()) if c.name in found else c for c in columns]


def declared_schema(data: Data, columns: Sequence[Column] | None = None) -> Schema:
    """Build the schema from the settings alone, without reading any row.

    `columns` replaces the declared ones, as when `as_written` has added their decimal marks.

    Raises:
        InputError: If the declared columns do not fit the label and the attributes.
    """
    if data.label is None or not data.sensitive:
        raise InputError("The experiment needs data.label and data.sensitive.")
    known = {column.name: column for column in columns or declared_columns(data)}
    header = pd.DataFrame(columns=list(data.columns))
    sensitive = sensitive_columns(data, header)
    require_columns(header, [data.label, *sensitive], ORIGIN)
    if data.label in sensitive:
        raise InputError(f"'{data.label}' is the label, so it can have no other role.")
    for name in sensitive:
        if isinstance(data.columns[name], str) and name not in data.bands:
            raise InputError(f"'{name}' is sensitive: list its categories, or set data.bands.")
    unused = {data.label, data.party, data.unit, *data.weighing_columns, *data.drop}
    if not (inputs := tuple(column for name, column in known.items() if name not in unused)):
        raise InputError(f"{ORIGIN} leaves no model input.")
    attributes = read_attributes(header, list(known.values()), data, {}, ORIGIN, [])
    predicted, classes = _outcome(data)
    derived = derived_outcome(data, predicted)
    return Schema(inputs, attributes, data.label, predicted, classes, derived=derived)


def declared_values(data: Data) -> list[str]:
    """Return the label's declared values, which are "no" and "yes" if `data.above` is set."""
    listed, where = data.columns[str(data.label)], f"{ORIGIN}.{data.label}"
    if data.above is not None:
        if listed != "number":
            raise InputError(f"{where}: with data.above the label is an amount. Write number.")
        return [*ANSWERS]
    if isinstance(listed, str) or not 2 <= len(listed) <= MAX_CLASSES:
        raise InputError(
            f"{where}: list the label's 2 to {MAX_CLASSES} values. If it is an amount, make a yes "
            "or no of it with --above (data.above)."
        )
    return [plain(value) for value in listed]


def declared_labels(frame: pd.DataFrame, data: Data, origin: str) -> Labels:
    """Read the label column by its declared values, and refuse a cell that has any other."""
    if data.above is not None:
        return amount_labels(frame, data, origin)
    (column,) = (each for each in declared_columns(data) if each.name == data.label)
    codes = np.nan_to_num(column_values(frame, [column], origin)[:, 0], nan=-1).astype(np.int8)
    favourable, classes = _outcome(data)
    if not classes:
        codes = recode(codes, [value == favourable for value in column.categories]).astype(np.int8)
    return Labels(codes, favourable, column.categories, classes)


def _outcome(data: Data) -> tuple[str, tuple[str, ...]]:
    """Return the predicted value and no classes or, if there are classes, "" and those."""
    values = declared_values(data)
    if data.above is not None:
        return predicted_answer(data), ()
    if data.time:
        return values[event_index(values, {}, data, f"{ORIGIN}.{data.label}")], ()
    if data.predicted is not None:
        if (chosen := match([plain(data.predicted)], values)[0]) < 0:
            raise InputError(
                f"The predicted value is not among the label's. {suggest(data.predicted, values)}"
            )
        return values[chosen], ()
    if len(values) > 2:
        return "", tuple(values)
    if len(named := [value for value in values if folded(value) in FAVOURABLE]) != 1:
        raise InputError(f"Set data.positive to {values[0]} or {values[1]}.")
    return named[0], ()
