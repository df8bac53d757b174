"""A later table, read as a run read its own."""

from pathlib import Path

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data import table
from fedfair.data.columns.cells import row_name
from fedfair.data.columns.encoding import column_values, group_indices, read_cells, require_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.labels import amount_labels, read_labels
from fedfair.data.federation import Federation, Table
from fedfair.data.flaws.extremes import blank_absurd
from fedfair.data.parties import choose, named_parties, shortcomings
from fedfair.data.rows import Rows
from fedfair.data.schema import Column
from fedfair.data.units import find_units
from fedfair.data.weights import with_weights
from fedfair.datasets.scored import EVERYONE
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun
from fedfair.runs.input_warnings import readable
from fedfair.runs.predictor import Predictor
from fedfair.workflow.model_use.predict import reading_for, with_image_paths


def read_new_rows(
    result: FinishedRun, frame: pd.DataFrame | None, data: Data, model: Predictor
) -> tuple[Federation, pd.DataFrame]:
    """Each row's party, label and groups as the run defines them, and the `model`'s inputs."""
    notes, schema = list[str](), result.schema
    frame, data, origin = table.read(frame, reading_for(result, data), notes)
    frame = model.named(frame)
    require_columns(frame, list(filter(None, [schema.label, data.unit])), origin)
    inputs, unread = readable(with_image_paths(frame, result, data), model, data, origin, True)
    if counts := {name: count for name, count in unread.count().items() if count}:
        said = listed(f"{name} ({count:,})" for name, count in counts.items())
        notes.append(f"Read as missing, for being unknown to the models: cells of {said}.")
    if data.above is None:
        labels = _labels(without_markers(frame[schema.label], data), result, data, origin, notes)
    else:
        labels = amount_labels(frame, data, origin).codes
    groups, values = group_indices(inputs, schema.attributes, origin), np.zeros((len(frame), 0))
    if not schema.images:
        values = column_values(inputs, schema.columns, origin)
        blank_absurd(values, groups, schema, data, lambda row: row_name(frame.index, row), notes)
        for column, numbers in zip(schema.columns, values.T, strict=True):
            inputs[column.name] = inputs[column.name].mask(np.isnan(numbers))
    if data.party in frame.columns:
        named = named_parties(frame[data.party], data, origin, notes)
    else:
        named = np.zeros(len(frame), int), [result.manifest.get("site", EVERYONE)]
        notes.append("No column names the parties, so all rows are one party's (--party).")
    chosen = choose(*named, labels, data, origin, notes, 1)
    rows = Rows(values, labels, groups, True)
    rows.units = find_units(frame, rows, schema, chosen, data, notes)
    rows, chosen = with_weights(rows, chosen, frame, data, origin, notes)
    parties = {name: rows.take(own) for name, own in chosen.items()}
    notes += shortcomings(parties, schema)
    files = [*map(Path, inputs["file"])] if schema.images else []
    return Federation(schema, parties, notes, Table(frame, origin, chosen), (), files), inputs


def _labels(
    cells: pd.Series, result: FinishedRun, data: Data, origin: str, notes: list[str]
) -> Array:
    """In the run's own codes, since 1 is another outcome among 1 and 2 than among 0 and 1."""
    schema, values = result.schema, result.label_values
    if not schema.classes and len(values) != 2 and not data.time:  # one value against any other
        return read_labels(cells, data, origin, notes).codes
    places, others = read_cells(cells, Column(schema.label, values))
    if len(others):
        raise InputError(
            f"{origin}, column '{schema.label}' has {listed(cells.iloc[others].unique(), 6)}, and "
            f"the model was trained on {listed(values, last=' and ')}. Code it as the run's was."
        )
    labels = places if schema.classes else places == values.index(schema.favourable)
    return np.where(np.isnan(places), -1, labels).astype(np.int8)
