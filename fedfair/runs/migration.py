"""Converts run folders that earlier releases wrote.

Opening such a folder changes nothing in it. Its files are rewritten only when the run is resumed.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.base.settings import flattened
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Scaler
from fedfair.metrics.gaps import Metrics
from fedfair.protocol.statistics import Packed
from fedfair.runs.manifest import Manifest, recipe

DEFAULTS = {"threshold": "0.5", "averaging": "gaps"}  # which format 1 had no settings for
OTHER_LABELS = re.compile(r".* of rows\), against (.*?)(\. The DP.*)? \(data\.\w+\)\.")
REPAIRED = "fedfair_strategies.no_harm.repairs:Repaired"
QFFL = "qffl", "fedfair_strategies.qffl:QFFL"


def upgraded_manifest(manifest: Manifest) -> Manifest:
    """An earlier manifest, with what the present format has filled in.

    It keeps its `format_version` until the checkpoints have been converted too.
    """
    manifest = _from_the_first_budget(_from_format_2(_from_format_1(manifest)))
    return _with_label_values(_from_the_first_recipes(manifest))


def _from_the_first_recipes(manifest: Manifest) -> Manifest:
    """A recipe with no version is from a release in which `qffl` weighed all parties equally."""
    equal = {"weighting": "equal"}
    for model, was in manifest.get("recipes", {}).items():
        if was["strategy"] not in QFFL or "version" in was:
            continue
        name, config = model.partition("(")[0], manifest["config"]  # without a sweep's point
        if name in config["strategies"]:
            own = config["settings"].get(name, {}) | equal
            config = config | {"settings": config["settings"] | {name: own}}
        manifest = manifest | {
            "config": config,
            "recipes": manifest["recipes"] | {model: was | {"settings": was["settings"] | equal}},
            "defaults": manifest.get("defaults", {}) | {f"settings.{name}.weighting": "equal"},
        }
    return manifest


def _with_label_values(manifest: Manifest) -> Manifest:
    """An earlier release kept the label's other values only in a note."""
    notes = [] if "label_values" in manifest else manifest.get("notes", [])
    for found in filter(None, map(OTHER_LABELS.fullmatch, notes)):
        return manifest | {
            "label_values": [manifest["schema"]["favourable"], *found[1].split(", ")]
        }
    return manifest


def _from_the_first_budget(manifest: Manifest) -> Manifest:
    """A budget then brought no defaults of its own."""
    config = manifest["config"]
    if "budget_version" in manifest or not config.get("privacy", {}).get("epsilon"):
        return manifest
    keys = "model.kind split.train split.validation split.test privacy.steps privacy.learning_rate"
    stored = flattened(config)
    defaults = {key: stored[key] for key in ["seeds", *keys.split(), "privacy.clip_norm"]}
    return manifest | {"defaults": defaults | manifest.get("defaults", {})}


def _from_format_2(manifest: Manifest) -> Manifest:
    """Its files are as today's, and only its defaults were others."""
    config, earlier = manifest["config"], manifest.get("defaults", {})
    if manifest["format_version"] > 2 or "standalone" in earlier:
        return manifest
    defaults: dict[str, Any] = {"standalone": "same"}
    if earlier and config["silos"]:  # it began in format 1, before there were secure sums
        defaults["privacy.aggregation"] = "plain"
    if config.get("score"):
        defaults["influence"] = "off"
    if "run_id" in manifest:  # the sites approved it without a remedy
        defaults["strategies"] = [] if config.get("score") else ["fedavg"]
    undescribed: Manifest = {"strategies": {}}  # in a site's own folder
    return undescribed | manifest | {"defaults": earlier | defaults}


def _from_format_1(manifest: Manifest) -> Manifest:
    if manifest["format_version"] > 1 or "metrics" in manifest:
        return manifest
    experiment, code = (
        Experiment.model_validate(manifest["config"]),
        manifest.get("code_fingerprint", {}),
    )

    def digests(name: str | None) -> list[str]:
        return [code[name]] if name in code else []

    plain = {"privacy": {"aggregation": "plain"}} if manifest["config"]["silos"] else {}
    model = manifest["config"]["model"]
    if experiment.model.factory == "fedfair.models.networks:pretrained":
        model = model | {"options": {"frozen_norms": False} | model["options"]}
    return manifest | {
        "config": manifest["config"] | DEFAULTS | plain | {"model": model},
        "defaults": {"threshold": DEFAULTS["threshold"]},
        "metrics": Metrics().describe(),
        "metric": experiment.metric,
        "code_fingerprint": digests(experiment.model.factory),
        "recipes": {
            name: recipe(v, digests(v.strategy)) for name, v in experiment.variants.items()
        },
    }


def upgraded_model(about: dict[str, Any], tensors: dict[str, Array]) -> dict[str, Array]:
    """A model file's tensors, with format 1's group offsets renamed as a post-processor's.

    `about` is changed in place to name that post-processor.
    """
    if about["format_version"] == 1 and any(key.endswith("/group/offsets") for key in tensors):
        about["post"] = "no-harm", {}
        return {k.replace("/group/offsets", "/post/offsets"): v for k, v in tensors.items()}
    return tensors


def upgrade_run(folder: Path, manifest: Manifest) -> None:
    """Rewrite the checkpoints of a coordinator's or a simulation's run of format 1.

    It is safe to interrupt this and call it again.
    """
    scalers, config = {}, manifest["config"]
    for path in sorted(folder.glob("checkpoints/*-seed*.msgpack")):
        published = _shared_tensors(folder / "models" / f"{path.stem}.safetensors")
        if "scaler/mean" in published:
            scaler = Scaler(published.pop("scaler/mean"), published.pop("scaler/scale"))
            scalers[int(path.stem.rpartition("-seed")[2])] = scaler
        _rewrite(path, partial(_checkpoint, parties=manifest["parties"], published=published))
    _upgrade_parties(folder)
    if config["silos"] and scalers:  # sites now pull in a few values before they sum a column
        codec.save(folder / "checkpoints" / "scalers.msgpack", scalers)


def upgrade_site_run(folder: Path) -> None:
    """Rewrite a site's own state in a run of format 1. Its measurements are made anew."""
    _upgrade_parties(folder)
    for path in folder.glob("checkpoints/fingerprint.msgpack"):
        _rewrite(path, lambda digest: digest)


def _upgrade_parties(folder: Path) -> None:
    for path in folder.glob("checkpoints/party-*/*.msgpack"):
        _rewrite(path, _party_state)


def _party_state(old: Any) -> dict[str, Any]:
    arrays = {} if old.get("offsets") is None else {"offsets": old["offsets"]}
    return {"round": old["round"], "model": old["model"], "arrays": arrays, "settled": True}


def _rewrite(path: Path, convert: Callable[[Any], Any]) -> None:
    if not (stored := path.read_bytes()).startswith(codec.MARK):
        with codec.reading(path):
            converted = convert(codec.decode(stored, Any))
        codec.save(path, converted)


def _checkpoint(old: Any, parties: list[str], published: dict[str, Array]) -> dict[str, Any]:
    """Final models are measured again, which takes no training."""
    if published:  # the one check that a file without a checksum allows
        weights = np.concatenate([tensor.ravel() for tensor in published.values()])
        if not np.array_equal(np.sort(weights), np.sort(old["state"]["model"])):
            raise ValueError("its model is not the one under models/")
    traces = {"attribution": {str(r): _stacked(by, parties) for r, by in old["reliance"].items()}}
    if influence := old["influence"]:
        arrays = (name for name in influence if name != "pooled")
        traces["influence"] = {name: np.array(influence[name]) for name in arrays}
    if old["history"]:
        traces["dynamics"] = old["history"]
    renamed = {"leave_one_out": old["variants"], "queried": old["surveyed"], "traces": traces}
    repairs = {
        p: each["repaired"]
        for p, each in old.get("assessments", {}).items()
        if each.get("repaired")
    }
    renamed["measured"] = {"post": {party: _repaired(each) for party, each in repairs.items()}}
    return {key: old[key] for key in ("round", "state", "sources")} | renamed


def _repaired(old: dict[str, Any]) -> Packed:
    met = None if np.isnan(old["reached"]) else old["reached"] <= old["bound"] + 1e-9
    return Packed(REPAIRED, codec.encode(old | {"met": met, "among": "fitting"}))


def _stacked(by_party: dict[str, Array], parties: list[str]) -> Array:
    stacked = np.full((len(parties), 2, next(iter(by_party.values())).shape[1]), np.nan)
    for name, means in by_party.items():
        stacked[parties.index(name), : len(means)] = means
    return stacked


def _shared_tensors(path: Path) -> dict[str, Array]:
    try:
        return {k: v for k, v in load_file(path).items() if not k.startswith("parties/")}
    except (OSError, SafetensorError):  # the run was unfinished, or this will write it again
        return {}
