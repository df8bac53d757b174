"""Check all that can be checked, claim the run folder, and deal the rows to simulated parties."""

import hashlib
import inspect
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fedfair.children import usable_cores
from fedfair.config import Experiment
from fedfair.costs import exact_influence_cost, is_large
from fedfair.data.federation import Federation
from fedfair.data.sources import agreed_federation, load_federation
from fedfair.errors import InputError, RunError, suggest
from fedfair.folder import RunFolder, describe
from fedfair.journal import Notice
from fedfair.models.backend import build_backend
from fedfair.plan import Deployment, Plan
from fedfair.plugins import find_strategy, load_object
from fedfair.stages import FLAGGED
from fedfair.strategy import Strategy
from fedfair.strategy_loading import make_strategy

DESCRIBED = ("costs", "discloses", "uses_offsets", "ends_with_own_models", "alters_final_model")


@contextmanager
def prepare(
    experiment: Experiment,
    out: str | Path | None,
    frame: pd.DataFrame | None = None,
    workers: int | None = None,
    report: bool = True,
    deployment: Deployment | None = None,
) -> Iterator[Plan]:
    strategies = {model: make_strategy(model, experiment) for model in experiment.variants}
    federation = (
        agreed_federation(experiment.data, deployment.sites)
        if deployment
        else load_federation(experiment.data, frame)
    )
    if federation.schema.classes:  # which have no favourable outcome for the other gaps
        experiment = experiment.model_copy(update={"metric": "accuracy_gap"})
    backend = build_backend(experiment.model, federation.schema)
    for model, strategy in strategies.items():
        try:
            if strategy.central and experiment.silos:
                raise ValueError("sites do not pool their rows. Leave it out with --strategy.")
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
        if deployment:
            name = re.sub(r"[^a-z0-9]+", "-", experiment.name.lower())[:40]
            deployment.run = manifest.setdefault("run_id", f"{name}-{secrets.token_hex(4)}")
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
                str(Path.cwd()),
                deployment,
                is_large(experiment, federation),
            )
            plan.stage(federation.parties)
            if cost := exact_influence_cost(experiment, federation, backend, plan.workers):
                plan.journal.post(Notice(cost))
            del federation, backend
            pa.default_memory_pool().release_unused()  # workers can use what reading took
            with plan.lock("launcher"):
                yield plan
        except (InputError, RunError):
            if deployment and not (folder.path / "checkpoints").exists():
                # The pre-flight failed, so the folder is free for a corrected experiment.
                (folder.path / "run.json").unlink()
            raise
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
    return describe(experiment, federation.schema, list(federation.parties)) | {
        "data_fingerprint": federation.fingerprint(),
        "code_fingerprint": _code_fingerprint(experiment),
        "notes": federation.notes,
        "strategies": {
            model: {key: getattr(strategy, key) for key in DESCRIBED}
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
