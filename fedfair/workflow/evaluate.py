"""A run's models on new rows, as an audit of their scores."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array, stream
from fedfair.base.text import listed
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.unused import OF_EVALUATE, require_only, require_used
from fedfair.data.columns.scores import class_margins
from fedfair.data.federation import Federation
from fedfair.data.schema import Column
from fedfair.datasets.scored import complete
from fedfair.errors import InputError
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.committee import Committee, Seeds, committee, digest, provenance, seeds_in_use
from fedfair.runs.in_use import InUse, passed_over
from fedfair.runs.result import Result
from fedfair.workflow.new_rows import read_new_rows
from fedfair.workflow.predict import own_names
from fedfair.workflow.unseen import only_unseen

# The run's settings that say what its rows mean, rather than how its file was written.
OF_THE_DATA = "party label outcome favourable adverse sensitive unit repeats missing not_missing"
OF_THE_DATA += " blank_is_no keep_case keep_extreme blank_party titles"
OF_THE_RUN = "threshold metric goal metrics groups"

# From a model's name, a party, and its rows' inputs and labels, to what the model says of them.
Scoring = Callable[[str, str | None, pd.DataFrame, Array], Array]


class ScoredTable(NamedTuple):
    """New rows with some models' scores, and by each one's name a digest of its files."""

    federation: Federation
    digests: dict[str, str]


class Evaluation(NamedTuple):
    """The audits of scores that `evaluate` runs.

    A run's own figures are of its seeds' models. Where another model is `in_use`, those are also
    measured `as_audited`, so that a change from the run's figures is no change of model.
    """

    experiment: Experiment
    in_use: ScoredTable
    as_audited: ScoredTable | None


def evaluation(
    model: InUse, frame: pd.DataFrame | None, overrides: Mapping[str, Any], all_new: bool
) -> Evaluation:
    """With `all_new`, the user vouches that the run had none of the rows or their people."""
    result, experiment = model.result, _experiment(model, overrides)
    reader = committee(result, model.name, result.manifest["parties"][0]).members[0]
    found, inputs = read_new_rows(result, frame, experiment.data, reader)
    notes = [provenance(result, model.name)]
    if all_new:
        notes.append("Every row is taken to be of someone whom the run did not have (--all-new).")
    else:
        found = only_unseen(found, result, experiment.data)
    own = dict(zip(found.parties, own_names(list(found.parties), result), strict=True))
    if new := [party for party, known in own.items() if known is None]:
        notes.append(
            f"New to the run, and so given the shared model and the mean cut: {listed(new)}."
        )
    alone = result.metrics.query("model == @STANDALONE")["party"].unique()
    with_own = set() if result.leaves_at_sites(STANDALONE) else {*alone} & {*own.values()}
    experiment = experiment.model_copy(update={"baseline": STANDALONE if with_own else None})

    def scored(scoring: Scoring, seeds: Seeds) -> ScoredTable:
        assert found.table
        values = np.full((len(inputs), len(experiment.scores), 2), np.nan)
        for party, rows in found.table.positions.items():
            for at, name in enumerate(experiment.scores):
                if name != STANDALONE or own[party] in with_own:
                    labels = found.parties[party].labels
                    values[rows, at] = scoring(name, own[party], inputs.iloc[rows], labels)
        kinds = "decision" if result.schema.classes else "risk", "margin"
        columns = tuple(Column(name, tells=kind) for name in experiment.scores for kind in kinds)  # type: ignore[arg-type]
        scores = replace(found, schema=with_fields(result.schema, columns=columns, images=None))
        digests = {name: digest(result, name, seeds) for name in experiment.score}
        return ScoredTable(complete(scores, values.reshape(len(values), -1), notes), digests)

    used, audited = seeds_in_use(result, model.name), result.experiment.seed_values
    in_use = scored(partial(_by_the_model_in_use, result), used)
    if len(audited) == 1 and used == audited:
        return Evaluation(experiment, in_use, None)
    return Evaluation(experiment, in_use, scored(partial(_by_one_seed_each, result), audited))


def _experiment(model: InUse, overrides: Mapping[str, Any]) -> Experiment:
    """The model in use leads, and the run's other strategies stand beside it."""
    require_only(OF_EVALUATE, overrides, "evaluate")
    result, old, schema = model.result, model.result.experiment, model.result.schema
    if model.name not in result.strategies:
        raise InputError(f"evaluate audits a strategy, and '{model.name}' is a baseline.")
    unchosen = passed_over(result)
    others = (m for m in result.strategies if old.trains(m) and m not in unchosen)
    settings = old.model_dump(include={*OF_THE_RUN.split()})
    settings["data"] = old.data.model_dump(include={*OF_THE_DATA.split()})
    settings["data"] |= {"label": schema.label, "positive": schema.favourable or None}
    if old.data.predicted:
        settings["data"]["positive"] = old.data.positive
    if "metric" in overrides:  # which asks for parity, as in an audit
        del settings["goal"]
    if schema.classes:
        del settings["threshold"]
    settings |= {
        "name": f"{old.name} on new rows",
        "score": [*dict.fromkeys([model.name, *others])],
    }
    experiment = resolve(Experiment.model_validate(settings), overrides)
    require_used(experiment, overrides)
    return experiment


def _by_the_model_in_use(
    result: Result, name: str, party: str | None, rows: pd.DataFrame, labels: Array
) -> Array:
    return _said(committee(result, name, party), rows, labels)


def _by_one_seed_each(
    result: Result, name: str, party: str | None, rows: pd.DataFrame, labels: Array
) -> Array:
    """As in the audit, where each row was tested by one seed's model."""
    seeds, said = result.experiment.seed_values, np.empty((len(rows), 2))
    shuffled = stream("as audited", party or "").permutation(len(rows))
    for seed, fold in zip(seeds, np.array_split(shuffled, len(seeds)), strict=True):
        if len(fold):
            model = committee(result, name, party, [seed])
            said[fold] = _said(model, rows.iloc[fold], labels[fold])
    return said


def _said(model: Committee, rows: pd.DataFrame, labels: Array) -> Array:
    """By row, the log-odds and the margin. With more classes, a margin above 0 is right."""
    logits, margins = model.say(rows)
    if model.schema.classes:
        return class_margins(logits.argmax(axis=1), labels)[:, None]
    return np.stack([logits[:, 1] - logits[:, 0], margins], axis=1)
