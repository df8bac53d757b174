"""Turn one table into each party's rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import UNSET
from msgspec.structs import replace as with_fields

from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_ENCODED_CELLS, MAX_FEATURES, require_within
from fedfair.base.problems import Problems
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data import partitions
from fedfair.data.columns.amounts import require_no_amount
from fedfair.data.columns.cells import row_name
from fedfair.data.columns.declared import declared_labels
from fedfair.data.columns.encoding import column_values, find_columns, group_indices
from fedfair.data.columns.groups import read_attributes, sensitive_columns
from fedfair.data.columns.labels import (
    Labels,
    amount_labels,
    derived_outcome,
    read_labels,
    unweighted_rows,
)
from fedfair.data.flaws.codes import compare_codes
from fedfair.data.flaws.extremes import blank_absurd
from fedfair.data.flaws.leaks import leaks
from fedfair.data.parties import choose, named_parties, shortcomings
from fedfair.data.rows import Rows
from fedfair.data.schema import Column, Schema
from fedfair.data.units import find_units, mark_shared
from fedfair.data.weights import require_one_scale, with_weights
from fedfair.errors import InputError


class Table(NamedTuple):
    """The table that a federation's rows came from, and what messages call it."""

    frame: pd.DataFrame
    origin: str
    positions: dict[str, Array]  # by party: its rows' places in the frame


@dataclass(frozen=True)
class Federation:
    """All the data of a run: each party's rows, and the schema that they share."""

    schema: Schema
    parties: dict[str, Rows]  # in name order
    notes: list[str] = field(default_factory=list)  # each decision about the data, as a sentence
    table: Table | None = None
    label_values: tuple[str, ...] = ()  # as the table spells them
    image_files: Sequence[Path] = ()  # by the table's rows, if its images came from files

    def fingerprint(self) -> str:
        """Hash the rows and what they mean. How their numbers were written makes no difference."""
        schema = self.schema
        inputs = [(column.name, column.categories, column.binary) for column in schema.columns]
        groups = [(attribute.name, attribute.groups) for attribute in schema.attributes]
        outcome = schema.label, schema.favourable, schema.classes
        digest = hashlib.sha256(codec.encode((inputs, groups, outcome)))
        digest.update("".join(column.name for column in schema.columns if column.raw).encode())
        digest.update(schema.images.digest.encode() if schema.images else b"")
        for party in self.parties.items():
            digest.update(codec.encode(party))
        return digest.hexdigest()

    def keeping(self, rows: dict[str, Array], notes: Sequence[str]) -> "Federation":
        """Return a copy with only some rows, and with the `notes` that say why.

        `rows` has a boolean array for each party. A party that it omits, or leaves empty, is
        dropped.
        """
        assert self.table
        rows = {name: kept for name, kept in rows.items() if kept.any()}
        parties = {name: self.parties[name].take(kept) for name, kept in rows.items()}
        positions = {name: self.table.positions[name][kept] for name, kept in rows.items()}
        outdated = shortcomings(self.parties, self.schema)
        said = [note for note in self.notes if note not in outdated]
        said += [*notes, *shortcomings(parties, self.schema)]
        table = self.table._replace(positions=positions)
        return replace(self, parties=parties, notes=said, table=table)

    def after(self, notes: Sequence[str]) -> "Federation":
        """Return a copy with the notes of earlier decisions ahead of its own."""
        return replace(self, notes=[*notes, *self.notes])


def role_columns(data: Data, origin: str) -> list[str]:
    """List the party, label, unit, weight and time columns, which are never model inputs.

    Raises:
        InputError: If the settings lack a role that is needed, or give one column two.
    """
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
    roles = data.party, data.label, data.unit, *data.weighing_columns
    return [name for name in roles if name is not None]


def assemble(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    origin: str,
    captions: Mapping[str, Sequence[str]] | None = None,
    problems: Problems | None = None,
    as_published: bool = False,
    scores: Sequence[str] | None = None,
) -> Federation:
    """Read a table's cells, check them for flaws, and divide the rows among the parties.

    Args:
        frame: The table.
        columns: How to read each input and each sensitive column.
        data: The settings.
        origin: What messages call the table.
        captions: Readable names for the categories of coded columns.
        problems: Errors found so far, which are raised together with any that are found here.
        as_published: Whether to leave the table as it is, without searching it for flaws.
        scores: The columns of scores, if those are audited in place of a trained model. One party
            is then enough.

    Raises:
        InputError: If the table cannot be used.
    """
    notes: list[str] = []
    excluded = [*role_columns(data, origin), *data.drop]
    inputs = tuple(column for column in columns if column.name not in excluded)
    problems = problems or Problems()
    find_columns(frame, excluded, origin, problems)
    label = str(data.label)
    problems.attempt(label, require_no_amount, frame.get(label), data, origin)
    named = None
    if data.party and not data.partition:
        cells = frame.get(data.party)
        named = problems.attempt(data.party, named_parties, cells, data, origin, notes)
    if named and not as_published:
        compare_codes(frame, columns, data, _taking_part(*named, data), problems)
    values, read = _read_cells(frame, inputs, data, origin, problems, notes)
    labels, favourable, label_values, classes = read
    attributes = read_attributes(frame, columns, data, captions or {}, origin, notes)
    derived = derived_outcome(data, favourable)
    schema = Schema(inputs, attributes, label, favourable, classes, derived=derived)
    groups = group_indices(frame, attributes, origin)

    # Simulated parties are dealt whole units, so until then the table is one party.
    chosen = {"": np.arange(len(frame))}
    if named:
        chosen = choose(*named, labels, data, origin, notes, 2 if scores is None else 1)
    if as_published:
        data = data.model_copy(update={"repeats": "apart"})
    else:
        blank_absurd(values, groups, schema, data, partial(row_name, frame.index), notes)
        wanted = [*sensitive_columns(data, frame), *data.numeric, *data.categorical, *data.columns]
        if leaking := leaks(values, inputs, labels, chosen, wanted, notes):
            values = values[:, [column.name not in leaking for column in inputs]]
            inputs = tuple(column for column in inputs if column.name not in leaking)
            _require_inputs(inputs, len(frame), f"{origin}, without {listed(leaking)},")
            schema = with_fields(schema, columns=inputs)
    table = Rows(values, labels, groups, True)
    units = find_units(frame, table, schema, chosen, data, notes, scores)

    if data.partition:
        notes.append(partitions.describe(data.partition, schema))
        dealt = partitions.deal(labels, groups[:, 0], units, data.partition)
        chosen = choose(*dealt, labels, data, origin, notes)
    if data.partition and data.partition.by == "planted":
        labels = partitions.plant_bias(labels, groups[:, 0], chosen, data.partition, schema, notes)
    table = Rows(values, labels, groups, True)
    table, chosen = with_weights(table, chosen, frame, data, origin, notes)
    if data.time and not any((table.labels[rows] == 1).any() for rows in chosen.values()):
        raise InputError(
            f"{origin}: nobody has {schema.outcome}. Give --horizon in the unit of '{data.time}'."
        )
    if data.weight and data.weight not in data.own_codes:
        assert table.weights is not UNSET
        require_one_scale(table.weights, chosen, data.weight, origin)
    table.units = None if units is None else mark_shared(units, chosen)
    parties = {
        name: with_fields(table.take(rows), labelled=name not in data.unlabelled)
        for name, rows in chosen.items()
    }
    notes += shortcomings(parties, schema)
    return Federation(schema, parties, notes, Table(frame, origin, chosen), label_values)


def _taking_part(owners: Array, names: list[str], data: Data) -> dict[str, Array]:
    found = {names[at]: rows for at, rows in pd.Series(owners).groupby(owners).indices.items()}
    large = (name for name in found if len(found[name]) >= data.min_party_rows)
    return {name: found[name] for name in large if name in (data.parties or names)}


def _read_cells(
    frame: pd.DataFrame,
    inputs: Sequence[Column],
    data: Data,
    origin: str,
    problems: Problems,
    notes: list[str],
) -> tuple[Array, Labels]:
    """The inputs' values and the labels, or else one error for every problem in the table."""
    label = str(data.label)
    if data.columns:
        labels = problems.attempt(label, declared_labels, frame, data, origin)
    elif data.above is not None:
        labels = problems.attempt(label, amount_labels, frame, data, origin)
    else:
        labels = problems.attempt(label, read_labels, frame.get(label), data, origin, notes)
    if inputs or not problems.found:
        problems.attempt("", _require_inputs, inputs, len(frame), origin)
    values = np.empty((0 if "" in problems else len(inputs), len(frame)))
    for target, column in zip(values, inputs, strict=False):
        read = problems.attempt(column.name, column_values, frame, [column], origin)
        target[:] = np.nan if read is None else read[:, 0]
    problems.refuse()
    assert labels
    if data.above is not None:
        notes.append(_described_amount(labels, data, origin))
    return values.T, labels


def _described_amount(labels: Labels, data: Data, origin: str) -> str:
    known, outcome = labels.codes[labels.codes >= 0], derived_outcome(data, labels.favourable)
    if len(np.unique(known)) < 2:
        rows = "every row" if known.any() else "no row"
        raise InputError(f"{origin}: {rows} has {outcome}. Choose another --above.")
    share = f"{known.mean():.0%} of {unweighted_rows(data)}"
    return f"The model predicts {outcome} (data.above): {share}."


def _require_inputs(inputs: Sequence[Column], rows: int, origin: str) -> None:
    if not inputs:
        raise InputError(f"No column of {origin} is left as a model input. Check data.drop.")
    width = sum(column.width for column in inputs)
    widest = max(inputs, key=lambda column: column.width)
    fix = f"Leave out columns with data.drop; '{widest.name}' is the widest."
    require_within(width, MAX_FEATURES, "encoded features", origin, fix)
    require_within(rows * width, MAX_ENCODED_CELLS, "encoded cells (rows x features)", origin, fix)
