"""A real site's own rows, checked against the columns that all sites agreed on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fedfair.base.text import in_prose
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.data.columns.cells import folded, plain, row_name
from fedfair.data.columns.declared import (
    as_written,
    declared_columns,
    declared_labels,
    declared_schema,
)
from fedfair.data.columns.encoding import column_values, group_indices, require_columns
from fedfair.data.federation import Federation, Table
from fedfair.data.flaws.extremes import blank_absurd
from fedfair.data.flaws.ranges import within_ranges
from fedfair.data.holdout import only_test_rows, with_given_split
from fedfair.data.parties import party_codes
from fedfair.data.periods import within_period
from fedfair.data.reading.files import read_table
from fedfair.data.reading.header import respellings
from fedfair.data.rows import Rows
from fedfair.data.units import find_units
from fedfair.data.weights import with_weights
from fedfair.datasets import demo, heart, images, scored
from fedfair.datasets.score_reader import Models
from fedfair.datasets.site_by_row import RowReader
from fedfair.datasets.sources import agreed_columns, agreed_schema
from fedfair.errors import InputError, Refusal

MEND_NUMBER = "Correct it, leave the cell empty, or list it under data.missing."

Encoder = Callable[[pd.DataFrame], Federation]


def site_table(name: str, experiment: Experiment) -> Federation:
    """Load a site's rows as a run uses them, as a federation of that one party.

    Under a privacy budget each cell is read by itself, and the notes list those that could not be.
    """
    if not experiment.mode.budget:
        return checked_table(name, experiment)
    try:
        # Each cell is converted by itself, when it is read.
        unconverted = agreed_columns(experiment).model_copy(update={"factor": {}})
        frame = _whole_table(name, unconverted, []).rename_axis("row")
    except InputError as error:
        raise Refusal("it cannot read its table") from error
    frame = frame.rename(columns=respellings(frame.columns, list(experiment.scores.values())))
    reader = RowReader(name, experiment, frame)
    # Every row's image is decoded, so that none which the study chooses can make that fail.
    found = _encoded_rows(frame, experiment, reader.encoded)
    rows, schema = found.parties[name], agreed_schema(experiment, found.schema.images)
    assert found.table
    used = found.table._replace(positions={name: np.flatnonzero(rows.labels >= 0)})
    own = {name: rows.take(rows.labels >= 0)}
    return replace(found, schema=schema, parties=own, notes=reader.cells.unread, table=used)


def checked_table(name: str, experiment: Experiment) -> Federation:
    """Load a site's rows, refusing any that do not fit the agreed columns.

    Raises:
        Refusal: If they do not. Its message, which the coordinator sees, names only agreed columns.
            Its cause, which stays at the site, quotes the cells.
    """
    found, split = _declared_rows(name, experiment), experiment.split
    try:
        if split.by:
            assert found.table
            require_columns(found.table.frame, [split.by], found.table.origin)
            found = (
                only_test_rows(found, split)
                if experiment.score
                else with_given_split(found, split, 1)
            )
    except InputError as error:
        raise Refusal(f"it cannot split its rows by '{split.by}'") from error
    try:
        if experiment.score:
            models = Models(folder=Path(experiment.data.path or "").parent)
            found = scored.with_scores(found, experiment, models, scored.agreed_scales(experiment))
    except InputError as error:
        raise Refusal(
            "it cannot read its scores as data.scales and data.rises_with have them"
        ) from error
    return replace(found, schema=agreed_schema(experiment, found.schema.images))


def _declared_rows(name: str, experiment: Experiment) -> Federation:
    data, notes = agreed_columns(experiment), list[str]()
    origin = str(data.path)
    try:
        frame = within_period(_own_table(name, data, notes), data, origin, notes)
    except InputError as error:
        raise Refusal("it cannot read its table") from error
    frame, faults = within_ranges(frame, data.model_copy(update={"party": None}), origin, notes)
    if faults:
        said = (f"its column '{n}' is not {data.quantities[n].in_words()}" for n in faults)
        raise Refusal("; ".join(said)) from InputError("\n".join(faults.values()))
    return _encoded_rows(frame, experiment, lambda rows: _encoded(name, rows, experiment, notes))


def _encoded_rows(frame: pd.DataFrame, experiment: Experiment, encode: Encoder) -> Federation:
    """With their images, if the study has any."""
    if experiment.data.source != "images":
        return encode(frame)
    data, options = agreed_columns(experiment), images.options_of(experiment.data)
    assert data.path
    if options.column not in frame.columns:
        raise Refusal(f"it has no column '{options.column}'")

    def numbered(present: pd.DataFrame) -> Federation:
        others = data.unit, experiment.split.by, *data.weighing_columns
        roles = present.columns.intersection([*data.columns, *others])
        return encode(present[roles].assign(**{images.INDEX: np.arange(len(present))}))

    try:
        paths = images.locate(frame[options.column], options.folder or data.path.parent)
        return images.with_files(frame, paths, options, numbered)
    except Refusal:
        raise
    except InputError as error:
        raise Refusal("it cannot read its images") from error


def _encoded(
    name: str, frame: pd.DataFrame, experiment: Experiment, notes: list[str]
) -> Federation:
    data = agreed_columns(experiment)
    origin = str(data.path)
    for unknown in filter(None, [data.label, data.time]) if name in data.unlabelled else ():
        frame[unknown] = frame.get(unknown, np.nan)
    frame = frame.rename(columns=respellings(frame.columns, list(experiment.scores.values())))
    _check_columns(frame, data, origin)
    schema = declared_schema(data, as_written(frame, declared_columns(data), data, origin))
    with _refusing(f"it cannot tell for each row whether '{data.label}' is above the number"):
        labels, _, label_values, _ = declared_labels(frame, data, origin)
    values = column_values(frame, schema.columns, origin)
    groups, labelled = group_indices(frame, schema.attributes, origin), name not in data.unlabelled
    blank_absurd(values, groups, schema, data, partial(row_name, frame.index), notes)
    table, kept = (
        Rows(values, labels, groups, labelled),
        np.flatnonzero((labels >= 0) | (not labelled)),
    )
    scores = list(experiment.scores.values()) or None
    table.units = find_units(frame, table, schema, {name: kept}, data, notes, scores)
    with _refusing(f"it cannot use some cells of {in_prose(map(repr, data.weighing_columns))}"):
        table, used = with_weights(table, {name: kept}, frame, data, origin, notes)
    read_from = Table(frame, origin, used)
    return Federation(schema, {name: table.take(used[name])}, notes, read_from, label_values)


@contextmanager
def _refusing(reason: str) -> Iterator[None]:
    """The coordinator is told the `reason`, and only the site the cell."""
    try:
        yield
    except InputError as error:
        raise Refusal(reason) from error


def _whole_table(name: str, data: Data, notes: list[str]) -> pd.DataFrame:
    if data.source == "demo":
        return demo.party_table(name)
    if data.path is None:
        raise InputError("This experiment needs the site's table. Join with --data.")
    if data.source == "heart":
        return heart.read(data.path)
    return read_table(data.path, data, notes)


def _own_table(name: str, data: Data, notes: list[str]) -> pd.DataFrame:
    frame = _whole_table(name, data, notes)
    if data.party not in frame.columns:
        return frame
    owners, names = party_codes(frame[data.party], Data(), [])
    spelled = [folded(each) for each in names]
    wanted = folded(name) if folded(name) in spelled else folded(plain(name))
    own = np.isin(owners, [at for at, each in enumerate(spelled) if each == wanted])
    if not own.any():
        raise InputError(f"No row of {data.path} has '{name}' in its column '{data.party}'.")
    return frame.rename_axis("row")[own]


def _check_columns(frame: pd.DataFrame, data: Data, origin: str) -> None:
    needed = dict.fromkeys([*data.columns, *filter(None, [data.unit]), *data.weighing_columns])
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
            column_values(frame, own, origin, "" if column.categories else MEND_NUMBER)
        except InputError as error:
            wanted = "an agreed category" if column.categories else "clearly a number"
            faults.append(f"its column '{column.name}' has a value that is not {wanted}")
            details.append(str(error))
    if faults:
        raise Refusal("; ".join(faults)) from InputError("\n".join(details))
