"""A run's models on new rows, as an audit of their scores."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import listed
from fedfair.config.data import OF_THE_OUTCOME
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.unused import OF_EVALUATE, require_only, require_used
from fedfair.data.federation import Federation
from fedfair.datasets.scored import complete, evaluated_schema
from fedfair.errors import InputError
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.sentences.period import period_in_words
from fedfair.runs.in_use import InUse, passed_over
from fedfair.runs.seed_ensemble import SeedEnsemble, open_ensemble, provenance
from fedfair.workflow.model_use.new_rows import read_new_rows
from fedfair.workflow.model_use.predict import own_names
from fedfair.workflow.model_use.stored_scores import audited_other_models, digests, scores_of
from fedfair.workflow.model_use.unseen import only_unseen

# The run's settings that say what its rows mean, rather than how its file was written.
OF_THE_DATA = "party label outcome favourable adverse sensitive unit repeats missing not_missing"
OF_THE_DATA += " blank_is_no keep_case keep_extreme blank_party titles quantities"
OF_THE_RUN = "threshold metric goal metrics groups"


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
    require_only(OF_EVALUATE, overrides, "evaluate")
    result = model.result
    experiment = evaluation_experiment(model, overrides, _description(result.experiment))
    reader = open_ensemble(result, model.name, result.manifest["parties"][0]).members[0]
    found, inputs = read_new_rows(result, frame, experiment.data, reader)
    notes = [provenance(result, model.name)]
    if all_new:
        notes.append("Every row is taken to be of someone whom the run did not have (--all-new).")
    else:
        found = only_unseen(found, result, experiment.data)
    own = dict(zip(found.parties, own_names(list(found.parties), result), strict=True))
    if new := [party for party, known in own.items() if known is None]:
        notes.append(
            f"New to the run, and so given the shared model and the mean threshold: {listed(new)}."
        )
    alone = result.read("metrics", model=STANDALONE)["party"].unique()
    with_own = set() if result.leaves_at_sites(STANDALONE) else {*alone} & {*own.values()}
    experiment = experiment.model_copy(update={"baseline": STANDALONE if with_own else None})

    def scored(as_audited: bool) -> ScoredTable:
        assert found.table
        values = np.full((len(inputs), len(experiment.scores), 2), np.nan)
        for party, rows in found.table.positions.items():
            labels, say = found.parties[party].labels, partial(_say, inputs.iloc[rows])
            for at, name in enumerate(experiment.scores):
                if name != STANDALONE or own[party] in with_own:
                    values[rows, at] = scores_of(result, name, own[party], labels, say, as_audited)
        scores = replace(found, schema=evaluated_schema(result.schema, experiment))
        scores = complete(scores, values.reshape(len(values), -1), notes)
        return ScoredTable(scores, digests(result, experiment.score, as_audited))

    as_audited = scored(True) if audited_other_models(result, model.name) else None
    return Evaluation(experiment, scored(False), as_audited)


def evaluation_experiment(
    model: InUse, overrides: Mapping[str, Any], usual: Mapping[str, Any] = {}
) -> Experiment:
    """The model in use leads, and the run's other strategies stand beside it.

    The `usual` settings come between the run's own and the user's `overrides`.
    """
    result, old, schema = model.result, model.result.experiment, model.result.schema
    if model.name not in result.strategies:
        raise InputError(f"evaluate audits a strategy, and '{model.name}' is a baseline.")
    unchosen = passed_over(result)
    others = (m for m in result.strategies if old.trains(m) and m not in unchosen)
    settings = old.model_dump(include={*OF_THE_RUN.split()})
    settings["data"] = old.data.model_dump(include={*OF_THE_DATA.split(), *OF_THE_OUTCOME})
    settings["data"] |= {"label": schema.label, "positive": schema.favourable or None}
    settings["data"]["own_codes"] = [*{old.data.weight} & {*old.data.own_codes}]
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
    experiment = resolve(Experiment.model_validate(settings), {**usual, **overrides})
    require_used(experiment, overrides)
    return experiment


def _description(earlier: Experiment) -> dict[str, str]:
    """The setting that tells a reader the period of the models' own run, if that run stated one."""
    if not earlier.data.period:
        return {}
    period = period_in_words(earlier.data.period)
    return {"description": f"The models are from an audit of rows with {period}."}


def _say(inputs: pd.DataFrame, model: SeedEnsemble, rows: Array) -> tuple[Array, Array]:
    return model.say(inputs.iloc[rows])
