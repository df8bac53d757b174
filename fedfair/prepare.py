"""Check all that can be checked, claim the run folder, and deal the rows to simulated parties."""

import hashlib
import inspect
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from fedfair.children import usable_cores
from fedfair.config import Experiment
from fedfair.data.federation import Federation
from fedfair.data.sources import load_federation
from fedfair.errors import InputError, suggest
from fedfair.folder import FORMAT_VERSION, RunFolder
from fedfair.models.backend import build_backend
from fedfair.plan import Plan
from fedfair.plugins import find_strategy, load_object
from fedfair.stages import FLAGGED
from fedfair.strategy import Strategy
from fedfair.strategy_loading import make_strategy

LIBRARIES = ("fedfair", "flwr", "numpy", "numba", "torch", "captum", "pandas", "scipy")


@contextmanager
def prepare(
    experiment: Experiment,
    out: str | Path | None,
    frame: pd.DataFrame | None = None,
    workers: int | None = None,
    report: bool = True,
) -> Iterator[Plan]:
    strategies = {model: make_strategy(model, experiment) for model in experiment.variants}
    federation = load_federation(experiment.data, frame)
    if federation.schema.classes:  # which have no favourable outcome for the other gaps
        experiment = experiment.model_copy(update={"metric": "accuracy_gap"})
    build_backend(experiment.model, federation.schema)
    for model, strategy in strategies.items():
        try:
            strategy.check(experiment, federation.schema, list(federation.parties))
        except ValueError as error:
            raise InputError(f"{model}: {error}") from error
    _check_what_if(experiment, federation)
    manifest = _manifest(experiment, federation, strategies)
    folder = RunFolder(Path(out).expanduser().absolute()) if out else _default_folder(manifest)

    with folder.claim(manifest):
        if (folder.path / "run.json").exists():
            manifest = folder.read_manifest() | {"config": manifest["config"]}
        if experiment.without and sorted(experiment.without) not in manifest["what_ifs"]:
            manifest["what_ifs"].append(sorted(experiment.without))
        folder.write_manifest(manifest)
        folder.clear_leftovers()
        folder.scratch.mkdir()
        try:
            plan = Plan(
                experiment.model_dump_json(),
                federation.schema,
                list(federation.parties),
                [tuple(names) for names in manifest["what_ifs"]],
                workers or usable_cores(),
                report,
                str(folder.path),
                tempfile.mkdtemp(dir=folder.scratch),  # which only this user can read
            )
            plan.stage(federation.parties)
            del federation
            yield plan
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)


def _check_what_if(experiment: Experiment, federation: Federation) -> None:
    if tuple(experiment.without) == FLAGGED:
        if experiment.influence == "off":
            raise InputError("--without flagged needs influence, which is off.")
        return
    for name in experiment.without:
        if name not in federation.parties:
            raise InputError(f"--without: no party '{name}'. {suggest(name, federation.parties)}")
    if not federation.parties.keys() - {*experiment.without, *experiment.data.unlabelled}:
        raise InputError("--without leaves no party to train on.")


def _manifest(
    experiment: Experiment, federation: Federation, strategies: dict[str, Strategy]
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "config": experiment.model_dump(mode="json"),
        "synthetic": experiment.data.source == "demo",
        "data_fingerprint": federation.fingerprint(),
        "code_fingerprint": _code_fingerprint(experiment),
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "schema": msgspec.to_builtins(federation.schema),
        "parties": list(federation.parties),
        "notes": federation.notes,
        "strategies": {
            model: {key: getattr(strategy, key) for key in ("costs", "discloses", "uses_offsets")}
            for model, strategy in strategies.items()
        },
        "what_ifs": [],
        "tables": [],
    }


def _code_fingerprint(experiment: Experiment) -> dict[str, str]:
    """Of the user's own model and strategies, so that an edit is not answered from checkpoints."""
    named = {v.strategy: find_strategy(v.strategy) for v in experiment.variants.values()}
    if factory := experiment.model.factory:
        named[factory] = load_object(factory)
    fingerprints = {}
    for name, code in named.items():
        module = inspect.getmodule(code)
        if module is None or module.__name__.startswith(
            ("fedfair.", "fedfair_strategies.", "flwr.")
        ):
            continue
        if module is sys.modules["__main__"]:
            raise InputError(f"'{name}' must be in a module that other processes can import.")
        if source := getattr(module, "__file__", None):
            fingerprints[name] = hashlib.sha256(Path(source).read_bytes()).hexdigest()
    return fingerprints


def _default_folder(manifest: dict[str, Any]) -> RunFolder:
    """runs/NAME, or runs/NAME-2 and so on: the first that is free or holds this very run."""
    name = re.sub(r"[^\w-]+", "-", manifest["config"]["name"])
    paths = (Path("runs", name if n == 1 else f"{name}-{n}").absolute() for n in count(1))
    return next(folder for folder in map(RunFolder, paths) if not folder.conflict(manifest))
