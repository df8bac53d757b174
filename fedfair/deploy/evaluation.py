"""The study that `fedfair deploy evaluate` sends: an audit of stored models on new rows."""

from collections.abc import Mapping
from typing import Any

from fedfair.base.registry import registered
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.reading import READING
from fedfair.config.sequels import Evaluated
from fedfair.config.unused import OF_EVALUATE, require_only
from fedfair.data.table import without_calendar
from fedfair.errors import InputError
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.finished import FinishedRun
from fedfair.runs.in_use import InUse
from fedfair.runs.seed_ensemble import open_ensemble
from fedfair.workflow.model_use.evaluate import evaluation_experiment
from fedfair.workflow.model_use.stored_scores import audited_other_models

# What a site needs, beyond a simulation's settings, to read its rows as the models take them.
OF_THE_INPUTS = "source options columns bands drop scaling unscaled own_codes"
SITES_OWN = ("path", "party", "unit", "blank_party", "min_party_rows", "keep_case", *READING)
SETTABLE = (
    *(key for key in OF_EVALUATE if key.removeprefix("data.") not in SITES_OWN),
    *("data.quantities", "left"),
)
# No noise was added to what a site made of its own rows then, so none could cover it now.
NO_BUDGET = "a budget cannot cover the thresholds and updates of a run that had none"


def evaluation_study(model: InUse, overrides: Mapping[str, Any], all_new: bool) -> Experiment:
    """The study that evaluates a finished run's model at that run's own sites.

    It has the run's privacy settings, unless `overrides` change them.
    """
    result, old = model.result, model.result.experiment
    if "run_id" not in result.manifest:
        raise InputError(
            f"{result.path} is not a coordinator's run of real sites. Use `fedfair evaluate`."
        )
    require_only(SETTABLE, overrides, "deploy evaluate")
    read = without_calendar(old.data, *filter(None, [old.split.by]))
    inputs = read.model_dump(include={*OF_THE_INPUTS.split()})
    labelled = {name: key for name, key in old.sites.items() if name not in old.data.unlabelled}
    usual = {f"data.{key}": value for key, value in inputs.items()}
    usual |= {"sites": labelled, "silos": True, "baseline": STANDALONE}
    usual |= old.model_dump(
        include={"privacy": {"aggregation", "keep_verdict", "epsilon", "delta"}}
    )
    study = evaluation_experiment(model, overrides, usual)
    for name in {*study.data.parties} - {*labelled}:
        raise InputError(f"'{name}' has no models of this run. It can join a later study.")
    if study.mode.budget and not old.mode.budget:
        raise InputError(f"privacy.epsilon: {NO_BUDGET}.")
    shared = study.score if study.mode.budget else ()
    cuts = {name: open_ensemble(result, name, None).members[0].cut for name in shared}
    about = stored_models(result, result.manifest["run_id"])
    return resolve(study, {"evaluates": about.model_dump() | {"cuts": cuts, "all_new": all_new}})


def has_second_part(result: FinishedRun, study: Experiment) -> bool:
    """Whether the evaluation also audits each seed's model, so as to compare with the run.

    It never does under a privacy budget, which that would use up.
    """
    return audited_other_models(result, study.score[0]) and not study.mode.budget


def stored_models(result: FinishedRun, run: str) -> Evaluated:
    """A description of a run's models, on which the coordinator and each site must agree."""
    old, strategies = result.experiment, registered("strategy")
    code = {strategies.get(each.strategy, each.strategy) for each in old.variants.values()}
    code |= {*filter(None, [old.model.factory])}
    return Evaluated(run=run, final=old.final, seeds=old.seed_values, code=sorted(code))
