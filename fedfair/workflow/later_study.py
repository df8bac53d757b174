"""A run that starts from the shared models of an earlier one, and may have other sites."""

import hashlib
from typing import Any

import numpy as np
from msgspec.structs import replace

from fedfair.base.settings import flattened
from fedfair.config.experiment import Experiment
from fedfair.config.sequels import Start
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.protocol.jobs import ALL_ROWS, Job, all_seeds
from fedfair.runs.finished import FinishedRun
from fedfair.runs.in_use import model_in_use
from fedfair.runs.own_code import require_unedited
from fedfair.runs.plan import StartingPoint
from fedfair.runs.predictor import load_model
from fedfair.runs.seed_ensemble import digest

# The models' inputs and shape, and which rows each seed's model has never seen.
FIXED: dict[str, Any] = {
    "model": True,
    "split": True,
    "data": {"scaling", "unscaled", "options", "above", "time", "horizon", "competing"},
}
FREE = ("model.device", "model.backend", "data.options.folder")
# A new audit's defaults for these are not the schema's, so the run's own values are written out.
SETTLED = "goal", "influence", "standalone", "strategies", "training.keep", "privacy.aggregation"


def earlier_run(experiment: Experiment) -> FinishedRun:
    """Open the run that the experiment starts from, which must have trained its own models."""
    assert experiment.start_from
    if not experiment.start_from.path:
        raise InputError("start_from needs the folder of the earlier run. Give it with --from.")
    result = FinishedRun(experiment.start_from.path.expanduser())
    if result.runs or "site" in result.manifest or result.experiment.score:
        raise InputError(f"--from: {result.path} is not the folder of one run that trained models.")
    return result


def with_start(experiment: Experiment) -> Experiment:
    """The experiment with `start_from` filled in: the earlier runs, their sites and models.

    The sites of a later study are told these. An experiment with no `start_from` is returned as it
    is.
    """
    if not (asked := experiment.start_from):
        return experiment
    result = earlier_run(experiment)
    own_id, before = result.manifest.get("run_id"), result.experiment.start_from or Start()
    files = "".join(digest(result, name, _seeds(result)) for name in result.experiment.variants)
    left = result.manifest.get("took_part", [{"left": {}}])[-1]["left"]  # each with its rounds
    start = Start(
        path=asked.path,
        runs=[own_id, *before.runs] if own_id else [],
        sites=sorted({*before.sites, *result.manifest["parties"], *filter(left.get, left)}),
        models=hashlib.sha256(files.encode()).hexdigest()[:16],
    )
    if asked.models and asked != start:
        raise InputError(
            f"{result.path} no longer has the models that this study starts from. Write the study "
            "again, with `fedfair deploy study --from`."
        )
    return experiment.model_copy(update={"start_from": start})


def same_settings(result: FinishedRun) -> Experiment:
    """The run's own experiment, without its sites, as a draft of the next."""
    whole, own = result.experiment, {"sites", "left", "start_from", "silos", "without"}
    tree = whole.model_dump(exclude_defaults=True, exclude={**dict.fromkeys(own, True)})
    for key in SETTLED:
        section, _, name = key.rpartition(".")
        value = flattened(whole.model_dump(include={section or name}))[key]
        (tree.setdefault(section, {}) if section else tree)[name] = value
    for key in ("path", "parties"):
        tree["data"].pop(key, None)
    return Experiment.model_validate(tree)


def starting_point(experiment: Experiment, schema: Schema) -> StartingPoint | None:
    """Each job's first model. A strategy that the earlier run lacks starts from the one in use."""
    if not experiment.start_from:
        return None
    result = earlier_run(experiment)
    _require_same_models(experiment, schema, result)
    usual, old, found = model_in_use(result).name, result.experiment, StartingPoint({}, {})
    for name in experiment.variants:
        source = name if name in old.variants else usual
        for seed in all_seeds(experiment):
            path = result.folder.model(
                Job(0 if seed == ALL_ROWS and not old.final else seed, source)
            )
            require_unedited(result.manifest, source, path)
            model = load_model(path, None, old.model.factory, shared=True)
            found.models[Job(seed, name).key] = np.asarray(model.weights, np.float32)
            found.scalers[seed] = model.scaler
    return found


def took_part(experiment: Experiment, parties: list[str], left: dict[str, int]) -> list[Any]:
    """The history for `run.json`: the sites and rounds of each run that made these models.

    The earliest comes first. It is empty unless the run starts from another, or a site has left.
    """
    if not (experiment.start_from or left):
        return []
    earlier: list[Any] = []
    if experiment.start_from:
        result = earlier_run(experiment)
        whole = [_stage(result.experiment, result.manifest["parties"], {})]
        earlier = result.manifest.get("took_part") or whole
    return [*earlier, _stage(experiment, parties, left)]


def _stage(experiment: Experiment, parties: list[str], left: dict[str, int]) -> dict[str, Any]:
    return {"sites": parties, "rounds": experiment.rounds * (not experiment.score), "left": left}


def _seeds(result: FinishedRun) -> list[int | None]:
    return [*result.experiment.seed_values, *[None] * result.experiment.final]


def _require_same_models(experiment: Experiment, schema: Schema, result: FinishedRun) -> None:
    old = result.experiment
    was, now = (flattened(each.model_dump(include=FIXED)) for each in (old, experiment))
    differing = [key for key in was | now if was.get(key) != now.get(key) and key not in FREE]
    faults = {
        **{f"{key} was {was.get(key)} there, and cannot change": True for key in differing},
        "its inputs, groups or outcome are others": _shape(result.schema) != _shape(schema),
        f"its seeds are {old.seed_values}, and each starts from its own model": (
            experiment.seed_values != old.seed_values[: experiment.seeds]
        ),
        "with split.by the table could test people whom its models learned from": old.split.by,
        "each of its parties has a scaling of its own": old.data.scaling == "per-party",
        f"each site's own model starts anew, so it needs the {old.rounds} rounds that the shared "
        "one has had": experiment.rounds < old.rounds,
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise InputError(f"Cannot start from {result.path}: {fault}.")


def _shape(schema: Schema) -> object:
    inputs = [replace(each, decimal=".", symbol="", missing=()) for each in schema.columns]
    # A row is known again by its inputs and its groups.
    groups = [(each.name, each.groups) for each in schema.attributes]
    return inputs, groups, schema.label, schema.favourable, schema.classes
