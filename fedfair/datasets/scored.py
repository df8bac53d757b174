"""Loads a table for an audit of existing scores, from its columns or from fitted models.

Nothing is trained. The scores take the place of the inputs, as the columns of the schema.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.base.problems import Problems
from fedfair.base.text import counted, listed, suggest
from fedfair.config.experiment import Experiment
from fedfair.config.scores import Scale, is_file, score_name
from fedfair.config.threshold import Threshold
from fedfair.data import table
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.scores import score_column, with_ties_settled
from fedfair.data.federation import Federation
from fedfair.data.flaws.unnamed_roles import with_roles_settled
from fedfair.data.reading.header import respellings
from fedfair.data.schema import Column, Schema
from fedfair.datasets.score_reader import ONE_PARTY, Models, ScoreColumn, ScoreReader
from fedfair.errors import InputError

BASELINE = "standalone"
EVERYONE = "everyone"  # the party of a table that names none
READ_AS = {
    "probability": "the probability of {}",
    "percent": "the chance of {} in percent",
    "log-odds": "the log-odds of {}",
    "decision": "decisions for {}, which have no threshold, AUROC, Brier score or calibration",
}


def read_people(frame: pd.DataFrame | None, experiment: Experiment) -> Federation:
    """Read each row's party, label and groups. The other columns are left for the models."""
    notes: list[str] = []
    frame, data, origin = table.read(frame, experiment.data, notes)
    asked = [*experiment.scores.values(), *filter(None, [experiment.split.by])]
    frame = frame.rename(columns=respellings(frame.columns, asked))
    if data.party is None and data.partition is None:
        frame = frame.assign(**{ONE_PARTY: EVERYONE})
        data = data.model_copy(update={"party": ONE_PARTY})
        notes.append("No column names the parties, so all rows are one party's (--party).")
    with_roles_settled(frame, data, origin, [], asked)
    roles = (
        data.party,
        data.label,
        data.unit,
        *data.weighing_columns,
        *sensitive_columns(data, frame),
    )
    for name in (name for name in experiment.scores.values() if name in roles):
        raise InputError(f"'{name}' is a score, so it can have no other role.")
    others = [name for name in (*frame.columns, experiment.split.by) if name and name not in roles]
    reading = {"drop": others, "columns": {k: v for k, v in data.columns.items() if k in roles}}
    found = table.from_frame(frame, data.model_copy(update=reading), origin, asked)
    return found.after(notes)


def agreed_scales(experiment: Experiment) -> dict[str, Scale]:
    """Return each score's scale from the settings alone, so that all sites read it alike."""
    data, scales = experiment.data, {}
    for name, reference in experiment.scores.items():
        decides = data.columns.get(reference, "number") != "number"
        scales[name] = data.scales.get(score_name(reference)) or (
            "decision" if decides else "probability"
        )
        if scales[name] == "points":
            raise InputError(f"data.scales.{reference}: sites need the range, such as 0,20.")
        if is_file(reference) and Path(reference).name != reference:
            raise InputError(f"A site looks for a model beside its table. Name {reference} alone.")
    return scales


def scored_schema(schema: Schema, scales: Mapping[str, Scale], experiment: Experiment) -> Schema:
    """Return the schema with one column for each score, in place of the inputs.

    Raises:
        InputError: If the run's threshold does not suit the scores' scales.
    """
    columns = [score_column(n, "decision" if schema.classes else s) for n, s in scales.items()]
    _require_cuttable(columns, experiment)
    return with_fields(schema, columns=tuple(columns))


def evaluated_schema(schema: Schema, experiment: Experiment) -> Schema:
    """Return the schema for evaluating stored models, with two columns for each.

    One has the model's score, and the other its margin, which is above 0 where it flags a row.
    """
    kinds = "decision" if schema.classes else "risk", "margin"
    columns = tuple(Column(name, tells=kind) for name in experiment.scores for kind in kinds)  # type: ignore[arg-type]
    return with_fields(schema, columns=columns, images=None)


def _require_cuttable(columns: list[Column], experiment: Experiment) -> None:
    rule, in_points = Threshold.read(experiment.threshold), [c for c in columns if c.span]
    if rule.kind == "points" and not in_points:
        raise InputError(
            f"threshold: no score is in points, so the threshold cannot be {rule.value:g}. For a "
            "risk it lies between 0 and 1, as in 0.2 or 20%."
        )
    if rule.kind == "points" and experiment.mode.budget:
        raise InputError(
            "Under a budget the threshold cannot be in points. Give a column of decisions."
        )
    for column in in_points:
        name, (low, high) = score_name(experiment.scores[column.name]), sorted(column.span)
        runs = f"'{name}' runs from {low:g} to {high:g}"
        if rule.kind == "probability":
            raise InputError(
                f"{runs}, so its threshold cannot be a probability. To set it in points, give "
                f"--threshold points:{rule.value:g}. Or say what it holds: --set "
                f"data.scales.{name}=probability, percent or log-odds."
            )
        if rule.kind == "points" and (
            rule.value == column.span[0] or not low <= rule.value <= high
        ):
            raise InputError(f"{runs}, so a threshold of {rule.value:g} flags everyone, or nobody.")


def with_scores(
    found: Federation, experiment: Experiment, models: Models, agreed: Mapping[str, Scale] = {}
) -> Federation:
    """Read every score, and return the federation with those as its rows' values.

    Rows that lack a score are left out, so that all models are judged on the same ones. `agreed`
    has the scales that real sites have agreed on.
    """
    assert found.table
    _require_known_scores(experiment, found.schema)
    reader, problems, scores = ScoreReader(found, experiment, models), Problems(), {}
    for name, reference in experiment.scores.items():
        if score := problems.attempt(reference, reader.read, name, reference, agreed.get(name)):
            scores[name] = score
            if np.isnan(score.log_odds).all() and not (agreed and name == BASELINE):
                problems.add(
                    reference, f"{found.table.origin}: '{reference}' gives no row a score."
                )
    problems.refuse()
    if experiment.data.features and not (reader.inputs.heeded_features or agreed):
        raise InputError("data.features is for a model that does not name its columns. None is.")
    schema = scored_schema(found.schema, {n: each.scale for n, each in scores.items()}, experiment)
    rule = Threshold.read(experiment.threshold)
    values = [with_ties_settled(scores[c.name].log_odds, c, rule) for c in schema.columns]
    notes = [*reader.inputs.notes, *_readings(schema, scores, experiment)]
    return complete(replace(found, schema=schema), np.stack(values, axis=1), notes)


def _require_known_scores(experiment: Experiment, schema: Schema) -> None:
    data, names = experiment.data, [*map(score_name, experiment.scores.values())]
    for setting, given in (("scales", data.scales), ("rises_with", data.rises_with)):
        for name in given.keys() - names:
            raise InputError(f"data.{setting}: there is no score '{name}'. {suggest(name, names)}")
        if schema.classes and {*given.values()} - {"decision"}:
            raise InputError(f"data.{setting}: with more than two classes, a score is the class.")


def complete(found: Federation, values: Array, notes: list[str]) -> Federation:
    """Give each party its rows of `values`, and drop the rows that lack a score.

    `values` is shaped (row of the table, score). A party with no baseline at all keeps its rows.
    """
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


def _readings(
    schema: Schema, scores: Mapping[str, ScoreColumn], experiment: Experiment
) -> Iterator[str]:
    for name, (_, scale, rises_with) in () if schema.classes else scores.items():
        outcome, turned = f"{schema.label} = {rises_with}", rises_with != schema.favourable
        outcome = outcome if turned else schema.derived or outcome
        if isinstance(scale, tuple):
            said = f"points from {min(scale):g} to {max(scale):g}, which rise with {outcome}, "
            said += "and have no Brier score or calibration"
        else:
            said = READ_AS[scale].format(outcome)
        said += f". It is turned round for {schema.outcome}" * turned
        title = score_name(experiment.scores[name])
        yield f"'{title}' is read as {said} (data.scales, data.rises_with)."
