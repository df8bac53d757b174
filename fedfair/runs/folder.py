"""The run folder: where its files lie, and who may write there."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from pydantic import ValidationError

from fedfair.base.files import atomic, writing
from fedfair.errors import InputError
from fedfair.protocol.jobs import ALL_ROWS, Job
from fedfair.runs.manifest import FORMAT_VERSION, Outline, difference
from fedfair.runs.migration import upgraded_manifest

SECRET = ".secret"
AS_AUDITED = "as-audited"  # in an evaluation: the same audit, of the seeds' models
CHANGES = "changes"  # in an evaluation at a real site: its own page of what changed
FINGERPRINTS = "fingerprints.sealed"
# Beside its tables and its hidden files.
OWN = (
    *("run.json", "report.html", "card.html", "reading.txt", FINGERPRINTS),
    *("checkpoints", "models", "figures", "parties", "runs", AS_AUDITED, CHANGES),
)


class NotARunError(InputError):
    """The folder has no `run.json` that fedfair wrote."""


@dataclass(frozen=True)
class RunFolder:
    """The paths in a run folder, and the lock that lets only one audit write to it."""

    path: Path

    @property
    def report(self) -> Path:
        """The report's page."""
        return self.path / "report.html"

    @property
    def scratch(self) -> Path:
        """The folder for the plan, the journal and the parties' rows, while a run lasts."""
        return self.path / ".scratch"

    @property
    def fingerprints(self) -> Path:
        """The sealed fingerprints of the run's rows."""
        return self.path / FINGERPRINTS

    @property
    def site(self) -> Path:
        """The site's own folder, if this run is `runs/ID` in it.

        Links are not followed, since one may lead to where runs are shared.
        """
        return Path(os.path.normpath(self.path.absolute())).parent.parent

    def owns(self, path: Path) -> bool:
        """Whether this is a run, and a file at `path`, which is under it, would be part of it."""
        try:
            tables = [f"{name}.csv" for name in self.read_manifest().get("tables", ())]
        except NotARunError:
            return False
        top = path.relative_to(self.path).parts[0].lower()
        return top in (*OWN, *tables) or top.startswith(".")

    def needs_report(self, asked: bool) -> bool:
        """Whether to write a report: if it is asked for, or an earlier one would be stale."""
        return asked or self.report.exists()

    def checkpoint(self, job: Job) -> Path:
        """The server's checkpoint of a job."""
        return self.path / "checkpoints" / f"{job.key}.msgpack"

    @property
    def has_checkpoints(self) -> bool:
        """Whether any job has begun."""
        return any(self.path.glob("checkpoints/*.msgpack"))

    def has_begun_seed(self, place: int) -> bool:
        """Whether any job of that seed has a checkpoint."""
        ending = "final" if place == ALL_ROWS else f"seed{place}"
        return any(self.path.glob(f"checkpoints/*-{ending}.msgpack"))

    def inquiry(self, job: Job, analysis: str) -> Path:
        """Where a site keeps its last answer to that analysis."""
        return self.path / "checkpoints" / "answers" / f"{job.key}.{Job(0, analysis).key}.msgpack"

    @property
    def pinned_scalers(self) -> Path:
        """Where the federation's scaling is kept, so that a resumed run goes on with the same."""
        return self.path / "checkpoints" / "scalers.msgpack"

    def party_state(self, index: int) -> Path:
        """The folder of one party's own checkpoints, by its index."""
        return self.path / "checkpoints" / f"party-{index}"

    def model(self, job: Job) -> Path:
        """The file of a job's final model."""
        return self.path / "models" / f"{job.key}.safetensors"

    def secret(self) -> str:
        """The secret seed of a deployed run's strategies, by which a resume repeats its requests.

        It is made on first use. The sites must not learn it, since they could take noise that they
        foresee back out of a model.
        """
        if not (path := self.path / SECRET).exists():
            with atomic(path) as partial:
                partial.touch(0o600)
                partial.write_text(secrets.token_hex())
        return path.read_text()

    def forget_secret(self) -> None:
        """Delete the secret seed, once training is over and before the folder may be shared."""
        (self.path / SECRET).unlink(missing_ok=True)

    def read_manifest(self) -> dict[str, Any]:
        """Read `run.json`, with what an earlier format lacks filled in.

        Raises:
            NotARunError: There is none, or it is not fedfair's.
            InputError: A later release of fedfair wrote it.
        """
        path = self.path / "run.json"
        try:
            manifest = json.loads(path.read_bytes())
            if (stored := manifest["format_version"]) <= FORMAT_VERSION:
                msgspec.convert(manifest, Outline)
                return upgraded_manifest(manifest)
            manifest["versions"]["fedfair"]  # another program may count its formats, too
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise NotARunError(
                f"{self.path} is not a fedfair run: no readable run.json."
            ) from error
        raise InputError(f"{path} has format {stored}. Upgrade fedfair to open it.")

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        """Replace `run.json`, whole."""
        with atomic(self.path / "run.json") as partial:
            partial.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

    def conflict(self, manifest: dict[str, Any]) -> str | None:
        """Why this run may not use the folder, or None if it is empty or holds jobs of it."""
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            return "is a file"
        if not (self.path / "run.json").exists():
            ours = (
                ".lock",
                ".run.json.",
                SECRET,
                FINGERPRINTS,
                ".DS_Store",
                ".gitkeep",
                ".gitignore",
            )
            others = any(not item.name.startswith(ours) for item in self.path.iterdir())
            return "holds other files" if others else None
        try:
            stored = self.read_manifest()
            if ("runs" in stored) != ("runs" in manifest):
                return f"holds {'a grid of runs' if 'runs' in stored else 'one run, and no grid'}"
            differs = difference(stored, manifest, self._has_begun)
            differs = differs or self._other_seeds(stored.get("seeds", []), manifest["seeds"])
        except (NotARunError, ValidationError):
            return "holds a run.json that is damaged, or is another program's"
        return differs and f"holds a different run ({differs})"

    @contextmanager
    def claim(self, manifest: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this run alone."""
        self._refuse_conflict(manifest)  # before the lock file is put among someone's files
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            with writing(self.path):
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

    def _has_begun(self, model: str) -> bool:
        begun = self.path.glob(f"checkpoints/{Job(0, model).key.removesuffix('0')}*.msgpack")
        return any(begun) or self.checkpoint(Job(ALL_ROWS, model)).exists()

    def _other_seeds(self, stored: list[int], asked: list[int]) -> str | None:
        for place, seed in enumerate(asked):
            was = stored[place] if place < len(stored) else place
            if was != seed and self.has_begun_seed(place):
                return f"it has seed {was} where this has {seed}; list new seeds after its own"
        return None

    def _refuse_conflict(self, manifest: dict[str, Any]) -> None:
        if reason := self.conflict(manifest):
            raise InputError(f"{self.path} {reason}, and was left as it is. Choose another --out.")
