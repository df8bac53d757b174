"""Decides which inputs reach the model as they are, without being standardised."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.data.schema import Column, Schema


def as_asked(schema: Schema, experiment: Experiment) -> Schema:
    """Mark as raw the columns that `data.scaling` and `data.unscaled` leave unscaled.

    A backbone's features are standardised for the built-in models, except under a privacy budget. A
    user's own network scales them itself.
    """
    data, exact = experiment.data, experiment.mode.offers("exact counts")
    if schema.images and exact and not (schema.pixels or experiment.model.factory):
        schema = with_fields(schema, columns=(Column(schema.columns[0].name),))
    everything = [column.name for column in schema.columns] * (data.scaling == "none")
    return schema.leaving_raw({*everything, *data.unscaled})


def with_ids_unscaled(found: Federation, data: Data, vocabulary: int) -> Federation:
    """Leave unscaled the columns that could be ids, for a network that looks ids up in a table.

    Those hold only whole numbers from 0 to under `vocabulary`. Nothing changes if the user has set
    `data.scaling` or `data.unscaled`.
    """
    tables = [rows.values for rows in found.parties.values() if rows.values.size]
    if {"scaling", "unscaled"} & data.model_fields_set or not tables:
        return found
    names = [
        column.name
        for at, column in enumerate(found.schema.columns)
        if column.is_standardised and all(_are_ids(each[:, at], vocabulary) for each in tables)
    ]
    note = f"Left unscaled, as ids that the network may look up: {listed(names)} (data.unscaled)."
    schema, notes = found.schema.leaving_raw(names), [*found.notes, note]
    return replace(found, schema=schema, notes=notes) if names else found


def _are_ids(cells: np.ndarray, vocabulary: int) -> bool:
    known = cells[~np.isnan(cells)]
    return bool(((known >= 0) & (known < vocabulary) & (known % 1 == 0)).all())
