"""Turn one table into each party's rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from fedfair import codec
from fedfair.data import partitions
from fedfair.data.declared import declared_labels
from fedfair.data.encoding import column_values, group_indices, require_columns
from fedfair.data.groups import read_attributes
from fedfair.data.labels import read_labels
from fedfair.data.limits import MAX_ENCODED_CELLS, MAX_FEATURES, require_within
from fedfair.data.parties import choose, mark_shared, named_parties, read_units, shortcomings
from fedfair.data.rows import Rows
from fedfair.data.schema import Column, Schema
from fedfair.data.settings import Data
from fedfair.errors import InputError


@dataclass(frozen=True)
class Federation:
    schema: Schema
    parties: dict[str, Rows]  # in name order
    notes: list[str] = field(default_factory=list)  # each decision about the data, as a sentence

    def fingerprint(self) -> str:
        """Of what the rows mean, whichever way their numbers were written."""
        schema = self.schema
        inputs = [(column.name, column.categories, column.binary) for column in schema.columns]
        groups = [(attribute.name, attribute.groups) for attribute in schema.attributes]
        outcome = schema.label, schema.favourable, schema.classes
        digest = hashlib.sha256(codec.encode((inputs, groups, outcome)))
        digest.update(schema.images.digest.encode() if schema.images else b"")
        for party in self.parties.items():
            digest.update(codec.encode(party))
        return digest.hexdigest()

    def after(self, notes: Sequence[str]) -> "Federation":
        """With the notes of earlier decisions ahead of its own."""
        return replace(self, notes=[*notes, *self.notes])


def role_columns(frame: pd.DataFrame, data: Data, origin: str) -> list[str]:
    """The columns of the party, label and unit, which are never model inputs."""
    if data.label is None or not data.sensitive:
        raise InputError(f"Say which columns of {origin} to use: --party, --label and --sensitive.")
    if data.party is None and data.partition is None:
        raise InputError(
            f"Say which column of {origin} names the parties, with --party. If none does, "
            "simulate them with --set data.partition=iid (or label, attribute, planted)."
        )
    if data.label in (data.party, data.unit, *data.sensitive):
        raise InputError(f"'{data.label}' is the label, so it can have no other role.")
    if data.unit is not None and data.unit == data.party:
        raise InputError("data.unit names the party column. Name that of a patient or the like.")
    roles = [name for name in (data.party, data.label, data.unit) if name is not None]
    require_columns(frame, [*roles, *data.drop], origin)
    return roles


def assemble(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    origin: str,
    captions: Mapping[str, Sequence[str]] | None = None,
) -> Federation:
    """Deal the table's rows to parties. `captions` gives readable names to coded categories."""
    notes: list[str] = []
    excluded = {*role_columns(frame, data, origin), *data.drop}
    inputs = tuple(column for column in columns if column.name not in excluded)
    _require_inputs(inputs, len(frame), origin)
    attributes = read_attributes(frame, columns, data, captions or {}, origin, notes)
    labels, favourable, classes = (
        declared_labels(frame, data, origin)
        if data.columns
        else read_labels(frame[data.label], data, origin, notes)
    )
    schema = Schema(inputs, attributes, str(data.label), favourable, classes)
    groups = group_indices(frame, attributes, origin)
    units = read_units(frame[data.unit]) if data.unit else None

    if data.partition:
        owners, names = partitions.deal(labels, groups[:, 0], units, data.partition)
        notes.append(partitions.describe(data.partition, schema))
    else:
        owners, names = named_parties(frame[data.party], data, origin, notes)
    chosen = choose(owners, names, labels, data, origin, notes)
    if data.partition and data.partition.by == "planted":
        labels = partitions.plant_bias(labels, groups[:, 0], chosen, data.partition, schema, notes)
    if units is not None:
        units = mark_shared(units, chosen, str(data.unit), notes)

    values = column_values(frame, inputs, origin)
    parties = {
        name: Rows(
            values[rows],
            labels[rows],
            groups[rows],
            labelled=name not in data.unlabelled,
            units=None if units is None else units[rows],
        )
        for name, rows in chosen.items()
    }
    return Federation(schema, parties, notes + shortcomings(parties, schema))


def _require_inputs(inputs: Sequence[Column], rows: int, origin: str) -> None:
    if not inputs:
        raise InputError(f"No column of {origin} is left as a model input. Check data.drop.")
    width = sum(column.width for column in inputs)
    widest = max(inputs, key=lambda column: column.width)
    fix = f"Leave out columns with data.drop; '{widest.name}' is the widest."
    require_within(width, MAX_FEATURES, "encoded features", origin, fix)
    require_within(rows * width, MAX_ENCODED_CELLS, "encoded cells (rows x features)", origin, fix)
