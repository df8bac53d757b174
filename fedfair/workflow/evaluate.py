"""A run's models on new rows, as an audit of their scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.data import table
from fedfair.data.columns.cells import row_name
from fedfair.data.columns.encoding import column_values, group_indices, require_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.labels import read_labels
from fedfair.data.federation import Federation, Table
from fedfair.data.flaws.extremes import blank_absurd
from fedfair.data.parties import choose, named_parties, shortcomings
from fedfair.data.periods import selected
from fedfair.data.reading.header import respellings
from fedfair.data.rows import Rows
from fedfair.data.schema import Column
from fedfair.data.units import find_units
from fedfair.datasets.scored import EVERYONE, complete
from fedfair.datasets.sources import federation_of
from fedfair.errors import InputError
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.committee import Committee, chosen_model, committee, provenance
from fedfair.runs.doubts import readable
from fedfair.runs.result import Result
from fedfair.workflow.predict import own_names, with_image_paths

# The run's settings that say what its rows mean, rather than how its file was written.
OF_THE_DATA = "party label outcome favourable adverse sensitive unit repeats missing not_missing"
OF_THE_DATA += " keep_case keep_extreme blank_party titles"
OF_THE_RUN = "threshold metric metrics groups"


def evaluation(
    result: Result, frame: pd.DataFrame | None, overrides: Mapping[str, Any]
) -> tuple[Experiment, Federation]:
    first, old, schema = chosen_model(result, None), result.experiment, result.schema
    models = [name for name in result.strategies if old.trains(name)]
    settings = old.model_dump(include={*OF_THE_RUN.split()})
    settings["data"] = old.data.model_dump(include={*OF_THE_DATA.split()})
    settings["data"] |= {"label": schema.label, "positive": schema.favourable or None}
    if old.data.predicted:
        settings["data"]["positive"] = old.data.positive
    settings |= {"name": f"{old.name} on new rows", "score": models}
    experiment = resolve(Experiment.model_validate(settings), overrides)
    _require_other_rows(result, frame, experiment)
    found, inputs = _read(result, frame, experiment, committee(result, first, _any_party(result)))
    own = dict(zip(found.parties, own_names(list(found.parties), result), strict=True))
    has_own = (
        []
        if result.leaves_at_sites(STANDALONE)
        else result.metrics.query("model == @STANDALONE")["party"].unique()
    )
    if any(each in has_own for each in own.values()):
        experiment = experiment.model_copy(update={"baseline": STANDALONE})
    assert found.table
    values = np.full((len(inputs), len(experiment.scores), 2), np.nan)
    for party, rows in found.table.positions.items():
        for at, name in enumerate(experiment.scores):
            if name != STANDALONE or own[party] in has_own:
                model = committee(result, name, own[party])
                values[rows, at] = _said(model, inputs.iloc[rows], found.parties[party].labels)
    notes = [provenance(result, first)]
    if new := [party for party, known in own.items() if known is None]:
        notes.append(
            f"New to the run, and so given the shared model and the mean cut: {listed(new)}."
        )
    kinds = "decision" if schema.classes else "risk", "margin"
    columns = tuple(Column(name, tells=kind) for name in experiment.scores for kind in kinds)  # type: ignore[arg-type]
    scored = with_fields(schema, columns=columns, images=None)
    return experiment, complete(
        replace(found, schema=scored), values.reshape(len(values), -1), notes
    )


def _require_other_rows(result: Result, frame: pd.DataFrame | None, new: Experiment) -> None:
    old = result.experiment
    if old.data.period or old.data.source != "table":
        return
    try:
        again = old.model_copy(update={"data": old.data.model_copy(update={"path": new.data.path})})
        same = federation_of(again, frame).fingerprint() == result.manifest.get("data_fingerprint")
    except InputError:
        return
    if same:
        raise InputError(
            "The run's models were trained on these very rows. Give new ones, or audit again with "
            "a --period that leaves some out."
        )


def _any_party(result: Result) -> str:
    return result.manifest["parties"][0]


def _read(
    result: Result, frame: pd.DataFrame | None, experiment: Experiment, model: Committee
) -> tuple[Federation, pd.DataFrame]:
    """Each row's party, label and groups as the run defines them, and the models' inputs."""
    notes, schema = list[str](), result.schema
    frame, data, origin = table.read(frame, experiment.data, notes)
    frame = model.members[0].named(_unseen(frame, result, origin, notes))
    require_columns(frame, list(filter(None, [schema.label, data.unit])), origin)
    inputs, unread = readable(
        with_image_paths(frame, result, data), model.members[0], data, origin, True
    )
    if counts := {name: count for name, count in unread.count().items() if count}:
        said = listed(f"{name} ({count:,})" for name, count in counts.items())
        notes.append(f"Read as missing, for being unknown to the models: cells of {said}.")
    cells = without_markers(frame[schema.label], data)
    if schema.classes:
        classes = column_values(cells.to_frame(), [Column(schema.label, schema.classes)], origin)
        labels = np.nan_to_num(classes[:, 0], nan=-1).astype(np.int8)
    else:
        labels = read_labels(cells, data, origin, notes).codes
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
    chosen, rows = (
        choose(*named, labels, data, origin, notes, 1),
        Rows(values, labels, groups, True),
    )
    rows.units = find_units(frame, rows, schema, chosen, data, notes)
    parties = {name: rows.take(own) for name, own in chosen.items()}
    notes += shortcomings(parties, schema)
    return Federation(schema, parties, notes, Table(frame, origin, chosen)), inputs


def _unseen(frame: pd.DataFrame, result: Result, origin: str, notes: list[str]) -> pd.DataFrame:
    """Without the rows of the period that the run trained on, if it named one."""
    old = result.experiment
    frame = frame.rename(columns=respellings(frame.columns, [*old.data.period]))
    for name, selection in old.data.period.items():
        if name in frame and (seen := selected(frame[name], selection, origin, needed=False)).any():
            said = f"{counted(seen.sum(), 'row')} with {name} in {selection}, the run's own period"
            if seen.all():
                raise InputError(f"{origin} gives only {said}. The models were trained on those.")
            notes.append(f"Left out, since the models were trained on them: {said}.")
            return (frame.rename_axis("row") if frame.index.nlevels == 1 else frame)[~seen]
    return frame


def _said(model: Committee, rows: pd.DataFrame, labels: Array) -> Array:
    """By row, the log-odds and the margin. With more classes, a margin above 0 is right."""
    logits, margins = model.say(rows)
    if model.schema.classes:
        return np.where(logits.argmax(axis=1) == labels, 1.0, -1.0)[:, None]
    return np.stack([logits[:, 1] - logits[:, 0], margins], axis=1)
