"""A table whose rows come with scores, from its own columns or from models: nothing is trained."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.base.problems import Problems
from fedfair.base.text import counted, listed, suggest
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale, is_file, score_name
from fedfair.config.threshold import Threshold
from fedfair.data import table
from fedfair.data.columns.cells import categorise, plain
from fedfair.data.columns.encoding import require_columns
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.scores import read_classes, read_scores, score_column
from fedfair.data.federation import Federation
from fedfair.data.reading.folder import FILE_COLUMN
from fedfair.data.reading.header import respellings
from fedfair.data.schema import Schema
from fedfair.datasets.predictions import Predictions
from fedfair.errors import InputError
from fedfair.models.external import External, from_file, from_object

BASELINE = "standalone"
EVERYONE, ONE_PARTY = "everyone", "(party)"  # the party of a table that names none, and its column
EACH = "{party}"  # in the name of a model file
READ_AS = {
    "probability": "the probability of {}",
    "percent": "the chance of {} in percent",
    "log-odds": "the log-odds of {}",
    "decision": "decisions for {}, which have no cut, AUROC, Brier score or calibration",
}


class Models(NamedTuple):
    """Where to find those that are no columns."""

    objects: Mapping[str, Any] = {}  # by name; a baseline may be a mapping from party to model
    folder: Path = Path()  # that files are relative to


def read_people(frame: pd.DataFrame | None, experiment: Experiment) -> Federation:
    """Each row's party, label and groups. The table's other columns are left for the models."""
    notes: list[str] = []
    frame, data, origin = table.read(frame, experiment.data, notes)
    asked = [*experiment.scores.values(), *filter(None, [experiment.split.by])]
    frame = frame.rename(columns=respellings(frame.columns, asked))
    if data.party is None and data.partition is None:
        frame = frame.assign(**{ONE_PARTY: EVERYONE})
        data = data.model_copy(update={"party": ONE_PARTY})
        notes.append("No column names the parties, so all rows are one party's (--party).")
    roles = data.party, data.label, data.unit, *sensitive_columns(data, frame)
    for name in (name for name in experiment.scores.values() if name in roles):
        raise InputError(f"'{name}' is a score, so it can have no other role.")
    others = [name for name in (*frame.columns, experiment.split.by) if name and name not in roles]
    reading = {"drop": others, "columns": {k: v for k, v in data.columns.items() if k in roles}}
    found = table.from_frame(frame, data.model_copy(update=reading), origin, asked)
    return found.after(notes)


def agreed_scales(experiment: Experiment) -> dict[str, Scale]:
    """Sites must read a score alike, so none may go by what its own cells look like."""
    data, scales = experiment.data, {}
    for name, reference in experiment.scores.items():
        decides = data.columns.get(reference, "number") != "number"
        scales[name] = _declared(reference, data) or ("decision" if decides else "probability")
        if scales[name] == "points":
            raise InputError(f"data.scales.{reference}: sites need the range, such as 0,20.")
        if is_file(reference) and Path(reference).name != reference:
            raise InputError(f"A site looks for a model beside its table. Name {reference} alone.")
    return scales


def scored_schema(schema: Schema, scales: Mapping[str, Scale], experiment: Experiment) -> Schema:
    columns = [score_column(n, "decision" if schema.classes else s) for n, s in scales.items()]
    for column in columns:
        if column.tells == "rank" and Threshold.read(experiment.threshold).kind == "probability":
            name = score_name(experiment.scores[column.name])
            raise InputError(
                f"'{name}' runs from {column.span[0]:g} to {column.span[1]:g}, so no probability "
                f"can cut it. Say what it holds: --set data.scales.{name}=percent, or log-odds."
            )
    return with_fields(schema, columns=tuple(columns))


def with_scores(
    found: Federation, experiment: Experiment, models: Models, agreed: Mapping[str, Scale] = {}
) -> Federation:
    """Rows that lack a score are left out, so that all models are judged on the same ones."""
    reader, problems = _Reader(found, experiment, models), Problems()
    read = {
        name: problems.attempt(reference, reader.read, name, reference, agreed.get(name))
        for name, reference in experiment.scores.items()
    }
    problems.refuse()
    scales = {name: each[1] for name, each in read.items() if each}
    schema = scored_schema(found.schema, scales, experiment)
    values = np.stack([each[0] for each in read.values() if each], axis=1)
    notes = [*reader.predictions.notes, *_readings(schema, scales, experiment)]
    return complete(replace(found, schema=schema), values, notes)


def complete(found: Federation, values: Array, notes: list[str]) -> Federation:
    """`values` are by the table's rows. A party may lack a baseline altogether."""
    assert found.table
    parties, kept, without = {}, dict[str, Any](), []
    own = np.array([column.name == BASELINE for column in found.schema.columns])
    for name, rows in found.parties.items():
        missing = np.isnan(scores := values[found.table.positions[name]])
        if own.any() and missing[:, own].all():
            missing = missing[:, ~own]
            without.append(name)
        parties[name], kept[name] = with_fields(rows, values=scores), ~missing.any(axis=1)
    if not any(each.any() for each in kept.values()):
        raise InputError(f"No row of {found.table.origin} has every score.")
    if lost := {name: (~each).sum() for name, each in kept.items() if not each.all()}:
        where = listed(f"{name} ({count:,})" for name, count in lost.items())
        notes.append(
            f"Left out for lacking a score: {counted(sum(lost.values()), 'row')}, at {where}."
        )
    if without:
        notes.append(f"With no baseline, and so no verdict on joining: {listed(without)}.")
    return replace(found, parties=parties).keeping(kept, notes)


class _Reader:
    def __init__(self, found: Federation, experiment: Experiment, models: Models) -> None:
        assert found.table
        self._frame, self._origin, self._positions = found.table
        self._data, self._schema, self._models = experiment.data, found.schema, models
        self._codes = np.full(len(self._frame), -1)
        for name, rows in self._positions.items():
            self._codes[rows] = found.parties[name].labels
        cells = without_markers(self._frame[self._schema.label], self._data)
        self._labels = list(self._schema.classes) or categorise(cells, [])[1]
        if self._schema.favourable and self._schema.favourable not in self._labels:
            self._labels = [str(each) for each in self._data.columns[self._schema.label]]
        unused = *experiment.scores.values(), str(experiment.split.by), ONE_PARTY, FILE_COLUMN
        self.predictions = Predictions(self._frame, self._schema, self._data, unused, self._origin)
        for name in self._data.scales.keys() - map(score_name, experiment.scores.values()):
            hint = suggest(name, map(score_name, experiment.scores.values()))
            raise InputError(f"data.scales: there is no score '{name}'. {hint}")

    def read(self, name: str, reference: str, agreed: Scale | None) -> tuple[Array, Scale]:
        """By the table's rows."""
        scale, parts = agreed or _declared(reference, self._data), list[Any]()
        if isinstance(given := self._models.objects.get(name), str) and not is_file(given):
            reference = given  # a column under another name
        elif given is not None or is_file(reference):
            for model, rows in self._owners(name, reference):
                said = self.predictions.of(score_name(reference), model, rows, self._labels)
                scale, parts = scale or model.scale, [*parts, (rows, said)]
        if not parts:
            require_columns(self._frame, [reference], self._origin)
            rows = np.concatenate(list(self._positions.values()))
            parts = [(rows, self._frame[reference].iloc[rows])]
        values = np.full(len(self._frame), np.nan)
        rows, cells = np.concatenate([p[0] for p in parts]), pd.concat([p[1] for p in parts])
        cells = cells.rename_axis("row") if cells.index.nlevels == 1 else cells
        if self._schema.classes:
            values[rows] = read_classes(cells, self._codes[rows], self._schema, self._origin)
            return values, "decision"
        reading = self._labels, self._schema, self._data, self._origin
        if agreed == "probability" and read_scores(cells, None, *reading)[1] == "decision":
            raise InputError(
                f"'{reference}' holds decisions. Set data.scales.{reference}=decision."
            )
        values[rows], scale = read_scores(cells, scale, *reading)
        if np.isnan(values).all() and not (agreed and name == BASELINE):
            raise InputError(f"{self._origin}: '{reference}' gives no row a score.")
        return values, scale

    def _owners(self, name: str, reference: str) -> Iterator[tuple[External, Array]]:
        """Each model, with the rows that it is to score."""
        everyone, given = self._positions, self._models.objects.get(name)
        path = self._models.folder / Path(reference).expanduser()
        if given is None and EACH in reference:
            paths = {party: Path(str(path).replace(EACH, party)) for party in everyone}
            if not (given := {party: each for party, each in paths.items() if each.is_file()}):
                raise InputError(f"There is no model file at {path}, for any party.")
        if not isinstance(given, Mapping):
            rows = np.sort(np.concatenate(list(everyone.values())))
            yield from_file(path) if given is None else from_object(given), rows
            return
        if not {*map(plain, given)} & {*everyone}:
            raise InputError(
                f"'{reference}' has a model for none of the parties: {listed(everyone)}."
            )
        for party, model in ((plain(party), model) for party, model in given.items()):
            if party in everyone:
                yield from_object(model), everyone[party]
            elif not (self._data.parties or self._data.period):
                hint = suggest(party, everyone)
                raise InputError(
                    f"'{reference}' has a model for '{party}', which has no rows. {hint}"
                )


def _declared(reference: str, data: Data) -> Scale | None:
    return data.scales.get(score_name(reference))


def _readings(schema: Schema, scales: Mapping[str, Scale], experiment: Experiment) -> Iterator[str]:
    for name, scale in () if schema.classes else scales.items():
        if isinstance(scale, tuple):
            said = f"points from {scale[0]:g} to {scale[1]:g}, which rise with {schema.outcome}, "
            said += "and have no Brier score or calibration"
        else:
            said = READ_AS[scale].format(schema.outcome)
        yield f"'{score_name(experiment.scores[name])}' is read as {said} (data.scales)."
