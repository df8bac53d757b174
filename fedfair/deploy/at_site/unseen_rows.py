"""For an evaluation at a site: find the new rows, and score them with the stored models."""

from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.data.fingerprints import NOBODY, fingerprints_of
from fedfair.data.flaws.scales import other_scales, require_same_scales
from fedfair.data.rows import Rows
from fedfair.data.sample import Sample
from fedfair.data.schema import Scaler, Schema
from fedfair.datasets.site import site_table
from fedfair.datasets.sources import agreed_schema
from fedfair.deploy.evaluation import NO_BUDGET, stored_models
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import InputError, Refusal
from fedfair.models.row_by_row import margins_apart
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.fingerprint_file import open_fingerprints
from fedfair.runs.finished import FinishedRun
from fedfair.runs.seed_ensemble import SeedEnsemble, open_ensemble
from fedfair.workflow.model_use.stored_scores import scores_of
from fedfair.workflow.model_use.unseen import AllSeenError, only_unseen

NO_RECORD = (
    "it has no record of which rows the models learned from. Restore its folder of that run and "
    "its fingerprints.key, or give --all-new if every site's table has only new people"
)


def as_for_training(experiment: Experiment) -> Experiment:
    """The experiment by which to read the table. For an evaluation, that is the inputs.

    Any other audit of scores reads the scores themselves from the table.
    """
    untrained: dict[str, object] = {"score": [], "baseline": None, "evaluates": None}
    return experiment.model_copy(update=untrained) if experiment.evaluates else experiment


def own_run(site: SiteFolder, experiment: Experiment) -> FinishedRun:
    """The site's own folder of the run that the study evaluates."""
    asked = experiment.evaluates
    assert asked
    try:
        result = FinishedRun(site.run(asked.run))
    except InputError as error:
        raise Refusal(
            f"it has no finished run '{asked.run}'. Restore that folder, or go without this site"
        ) from error
    same = stored_models(result, asked.run) == asked.model_copy(
        update={"cuts": {}, "all_new": False}
    )
    if not (same and {*experiment.score} <= {*result.strategies}):
        raise Refusal(f"its models of '{asked.run}' are not those that the study names")
    if experiment.mode.budget and not result.experiment.mode.budget:
        raise Refusal(NO_BUDGET)
    return result


def scored_new_rows(
    site: SiteFolder, name: str, experiment: Experiment, as_audited: bool
) -> Federation:
    """The site's new rows, with the stored models' scores in place of their inputs.

    The table is read and checked as it was for training.
    """
    assert experiment.evaluates
    result = own_run(site, experiment)
    # An input stays one, even if it is now the column of the period.
    inputs = [column.name for column in result.schema.columns if not result.schema.images]
    data = experiment.data.model_copy(update={"numeric": inputs})
    found = site_table(name, as_for_training(experiment).model_copy(update={"data": data}))
    if _meaning(found.schema) != _meaning(result.schema):
        raise Refusal("the study's columns and groups are not those of its stored models")
    if experiment.mode.budget:
        found, score = _unseen_by_row(found, result, experiment), _scored_apart
    else:
        found, score = _unseen(found, result, experiment), _scored
    rows = found.parties[name]
    then = rows.values, found.schema, _own_scaling(result), experiment.data, "its earlier rows'"
    if experiment.mode.budget:  # such notes stop `approve`, and a run only logs them
        found = replace(found, notes=[*found.notes, *other_scales(*then).values()])
    else:
        require_same_scales(*then)
    scores = [score(result, model, rows, found.schema, as_audited) for model in experiment.scores]
    own = {name: with_fields(rows, values=np.nan_to_num(np.hstack(scores)))}
    return replace(found, schema=agreed_schema(experiment), parties=own)


def _own_scaling(result: FinishedRun) -> Scaler:
    """That of the rows which the site's own model learned from."""
    return open_ensemble(result, STANDALONE, result.manifest["site"]).members[0].scaler


def _meaning(schema: Schema) -> Schema:
    """Its columns, groups and outcome, less what may differ from one table to the next."""
    columns = tuple(with_fields(column, raw=False, missing=()) for column in schema.columns)
    groups = tuple(with_fields(each, columns=()) for each in schema.attributes)
    return with_fields(schema, columns=columns, attributes=groups, images=None)


def _unseen(found: Federation, result: FinishedRun, experiment: Experiment) -> Federation:
    assert experiment.evaluates
    if not experiment.evaluates.all_new:
        if not (result.folder.fingerprints.exists() and open_fingerprints(result.folder, True)):
            raise Refusal(NO_RECORD)
        try:
            found = only_unseen(found, result, experiment.data)
        except AllSeenError as error:
            raise Refusal("its table has no row that the models did not learn from") from error
        except InputError as error:
            raise Refusal("it cannot tell its new rows from those that the run had") from error
    if sum(len(rows.labels) for rows in found.parties.values()) < experiment.groups.min_rows:
        raise Refusal("it has fewer new rows than the floor")
    return found


def _unseen_by_row(found: Federation, result: FinishedRun, experiment: Experiment) -> Federation:
    """Under a budget nothing may be learned from the table as a whole, such as that it has grown.

    So as many rows of each kind are left out as the run had, and any row of one of its units.
    """
    assert experiment.evaluates
    if experiment.evaluates.all_new:
        return found
    if not (
        opened := result.folder.fingerprints.exists() and open_fingerprints(result.folder, True)
    ):
        raise Refusal(NO_RECORD)
    (trained, key), data = opened, experiment.data
    unit = data.unit if data.unit == trained.key_column else None
    ((name, new),) = fingerprints_of(found, key.hashing, data, unit).items()
    old = trained.parties[name]
    kinds, earlier = (pd.Series(e.rows + e.labels.astype(np.uint64)) for e in (new, old))
    had = earlier.value_counts().reindex(kinds, fill_value=0).to_numpy()
    seen = kinds.groupby(kinds).cumcount().to_numpy() < had
    seen |= np.isin(new.people, old.people) & (new.people != NOBODY)
    return replace(found, parties={name: found.parties[name].take(~seen)})


def _scored(result: FinishedRun, model: str, rows: Rows, schema: Schema, as_audited: bool) -> Array:
    def say(models: SeedEnsemble, places: Array) -> tuple[Array, Array]:
        own = rows.take(places)
        sample = Sample(own.values, own.labels, own.groups, schema, own.values.view)
        return models.reading(schema.images).say_of(sample)

    return scores_of(result, model, result.manifest["site"], rows.labels, say, as_audited)


def _scored_apart(
    result: FinishedRun, model: str, rows: Rows, schema: Schema, as_audited: bool
) -> Array:
    """So that a row on which the network fails changes nothing for the others."""
    (own,) = open_ensemble(result, model, result.manifest["site"]).reading(schema.images).members
    features = own.schema.encode(rows.values, own.scaler)
    inputs = own.schema.pixels.at(features) if own.schema.pixels else features
    with np.errstate(all="ignore"):
        margins = margins_apart(own.backend, own.weights, inputs, rows.labels)
    return np.stack([margins, margins - own.cut], axis=1)
