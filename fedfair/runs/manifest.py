"""run.json: what a run is, and whether a command may add to it.

A job is identified by what the whole run shares (its data, split, model and training), its
model's recipe (the strategy, settings and code) and its seed. A command that shares the first,
and gives no name a new recipe, only adds jobs.
"""

import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from fedfair.base.settings import flattened, typed
from fedfair.base.text import as_typed
from fedfair.config.experiment import Experiment
from fedfair.config.scores import is_file
from fedfair.config.sweeps import Variant
from fedfair.party.study import Study

# Of run.json, the tables, the checkpoints and the models. Raise it only with a migration.
FORMAT_VERSION = 3
BUDGET_VERSION = 2  # of what a privacy budget is spent on. A run cannot go on under another.
RECIPE_VERSION = 2  # of the built-in strategies' defaults, which a recipe does not spell out
LIBRARIES = ("fedfair", "flwr", "numpy", "numba", "torch", "captum", "pandas", "scipy")

# These say which jobs there are and what to make of them. No job's training depends on them.
_CHOICES = "description seeds strategies settings sweep accuracy_tolerance without final sites"
_CHOICES += " seed_list card left"
_MEASURES = "metric goal metrics analyses scorers averaging"
_UNSHARED: dict[str, Any] = dict.fromkeys(f"{_CHOICES} {_MEASURES}".split(), True)

# These only say how the table is read, and its fingerprint shows what came of that.
_READING = "path header categorical numeric keep_extreme own_codes repeats blank_party not_missing"
_READING += " positive favourable adverse titles blank_is_no rises_with rename recode factor"

Manifest = dict[str, Any]


class Outline(msgspec.Struct):
    """What tells our run.json, of any format, from a stranger's."""

    format_version: int
    config: dict[str, Any]
    versions: dict[str, str]
    schema: dict[str, Any]
    parties: list[str]
    tables: list[str] = []


def describe(study: Study, parties: list[str]) -> Manifest:
    """What every run.json holds, at a site too."""
    return {
        "format_version": FORMAT_VERSION,
        "config": without_paths(study.experiment).model_dump(mode="json"),
        "synthetic": study.experiment.data.source == "demo",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "schema": msgspec.to_builtins(study.schema),
        "parties": parties,
        "seeds": study.experiment.seed_values,  # by place, which is what names a job's files
        "metrics": study.metrics.describe(),
        "metric": study.metrics.leading,
    } | ({"budget_version": BUDGET_VERSION} if study.experiment.mode.budget else {})


def without_paths(experiment: Experiment) -> Experiment:
    """The experiment with each path shortened to its last part, or removed, for `run.json`.

    A run is shared, and a path can name a user, a project or a patient.
    """
    data, options = experiment.data, dict(experiment.data.options)
    if (folder := options.get("folder")) and Path(folder).is_absolute():
        options["folder"] = as_typed(Path(folder).name)
    path = data.path and Path(as_typed(data.path.name))
    data = data.model_copy(update={"path": path, "options": options})
    scores = {"score": list(map(_file_name, experiment.score))}
    baseline = experiment.baseline and _file_name(experiment.baseline)
    start = experiment.start_from and experiment.start_from.model_copy(update={"path": None})
    located = {"data": data, "baseline": baseline, "start_from": start}
    return experiment.model_copy(update=located | scores)


def _file_name(reference: str) -> str:
    return Path(reference).name if is_file(reference) else reference


def code_of(experiment: Experiment, code: dict[str, list[str]]) -> Manifest:
    """What the run's network and each of its models are made of, from the user's `code`."""
    variants = experiment.variants.items()
    return {
        "code_fingerprint": code.get(experiment.model.factory or "", []),
        "recipes": {
            name: recipe(each, code.get(each.strategy, [])) | {"version": RECIPE_VERSION}
            for name, each in variants
        },
    }


def recipe(variant: Variant, code: list[str]) -> dict[str, Any]:
    """What defines one model's training: its strategy, its settings and its code's digests."""
    own = {"training": typed(variant.training)} if variant.training else {}
    return {"strategy": variant.strategy, "settings": typed(variant.settings), "code": code} | own


def difference(stored: Manifest, asked: Manifest, begun: Callable[[str], bool]) -> str | None:
    """How the stored run differs, if its jobs would not be those that are asked for."""
    reading: dict[str, Any] = dict.fromkeys(_READING.split(), True) | {"options": {"folder"}}
    old, new = (
        Experiment.model_validate(side["config"]).model_dump(exclude=_UNSHARED | {"data": reading})
        for side in (stored, asked)
    )
    sites = [*stored["parties"], *stored["config"].get("left", ())]
    for name in (name for name in asked["config"].get("left", ()) if name not in sites):
        return f"it has no site '{name}' that could leave"
    code = [(stored.get("code_fingerprint", []), asked["code_fingerprint"])]
    for model in filter(begun, sorted(stored.get("recipes", {}).keys() & asked["recipes"])):
        for tree, side in ((old, stored), (new, asked)):
            own = side["recipes"][model]
            tree[f"settings.{model}"] = {"strategy": own["strategy"], **own["settings"]}
            tree[f"settings.{model}"]["training"] = own.get("training", {})
        code.append((stored["recipes"][model]["code"], asked["recipes"][model]["code"]))
    for tree, side in ((old, stored["config"]), (new, asked["config"])):
        del tree["privacy"]["keep_verdict"]
        if tree["privacy"]["epsilon"]:  # which is shared out among the jobs, so none can be added
            tree |= {key: side[key] for key in ("seeds", "strategies", "sweep", "final")}
    old, new = flattened(old), flattened(new)
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            return f"{key} is {old.get(key)}, not {new.get(key)}"
    if stored.get("budget_version") != asked.get("budget_version") and not stored.get("tables"):
        return "an earlier release began to spend its privacy budget, on other things than this one"
    if stored.get("data_fingerprint") != asked["data_fingerprint"]:
        if "repeats" not in stored["config"].get("data", {}):
            return (
                "made with other data, or by an earlier release that read the table otherwise: "
                "the changelog has the settings that resume such a run"
            )
        return "made with other data, or with the table read otherwise"
    # No file can begin to import another without changing.
    return None if all({*was} <= {*now} for was, now in code) else "made with other code of yours"
