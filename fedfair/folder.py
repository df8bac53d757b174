"""The run folder: what identifies a run, and where its files lie."""

import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from fedfair.codec import atomic
from fedfair.config import Experiment
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.jobs import Job

# Of run.json, the tables, the checkpoints and the models. Raise it only with a migration.
FORMAT_VERSION = 1

LIBRARIES = ("fedfair", "flwr", "numpy", "numba", "torch", "captum", "pandas", "scipy")

# Settings that may differ when a run is resumed, since no stored result depends on them.
_INCIDENTAL: dict[str, Any] = {"description": True, "without": True, "data": {"path"}}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def scratch(self) -> Path:
        return self.path / ".scratch"

    def checkpoint(self, job: Job) -> Path:
        return self.path / "checkpoints" / f"{job.key}.msgpack"

    def party_state(self, index: int) -> Path:
        return self.path / "checkpoints" / f"party-{index}"

    def model(self, job: Job) -> Path:
        return self.path / "models" / f"{job.key}.safetensors"

    def read_manifest(self) -> dict[str, Any]:
        path = self.path / "run.json"
        try:
            manifest = json.loads(path.read_bytes())
            stored = int(manifest["format_version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a fedfair run: no readable run.json.") from error
        if stored > FORMAT_VERSION:
            raise InputError(f"{path} has format {stored}. Upgrade fedfair to open it.")
        return manifest

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        with atomic(self.path / "run.json") as partial:
            partial.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

    def conflict(self, manifest: dict[str, Any]) -> str | None:
        """Why this run may not use the folder, or None if it is empty or holds the same run."""
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            return "is a file"
        if not (self.path / "run.json").exists():
            ours = (".lock", ".run.json.", ".DS_Store", ".gitkeep", ".gitignore")
            others = any(not item.name.startswith(ours) for item in self.path.iterdir())
            return "holds other files" if others else None
        stored = self.read_manifest()
        old, new = (
            _flatten(Experiment.model_validate(side["config"]).model_dump(exclude=_INCIDENTAL))
            for side in (stored, manifest)
        )
        for key in sorted(old.keys() | new.keys()):
            if old.get(key) != new.get(key):
                return f"holds a different run ({key} is {old.get(key)}, not {new.get(key)})"
        for key, what in (("data_fingerprint", "data"), ("code_fingerprint", "code of yours")):
            if stored.get(key) != manifest[key]:
                return f"holds a different run (made with other {what})"
        return None

    @contextmanager
    def claim(self, manifest: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this run alone."""
        self._refuse_conflict(manifest)  # before the lock file is put among someone's files
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another audit is running in {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            self._refuse_conflict(manifest)
            yield
        finally:
            lock.release()

    def clear_leftovers(self) -> None:
        """Remove what a killed run had half written."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for partial in self.path.rglob(".*.[0-9]*.partial"):
            partial.unlink()

    def _refuse_conflict(self, manifest: dict[str, Any]) -> None:
        if reason := self.conflict(manifest):
            raise InputError(f"{self.path} {reason}, and was left as it is. Choose another --out.")


def describe(experiment: Experiment, schema: Schema, parties: list[str]) -> dict[str, Any]:
    """What every run.json holds, at a site too."""
    return {
        "format_version": FORMAT_VERSION,
        "config": experiment.model_dump(mode="json"),
        "synthetic": experiment.data.source == "demo",
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "schema": msgspec.to_builtins(schema),
        "parties": parties,
    }


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
