"""A run's plan: what its server, and any simulated nodes, read to know their work."""

import json
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from fedfair.base import codec
from fedfair.base.registry import import_from
from fedfair.config.experiment import Experiment
from fedfair.data.rows import Rows
from fedfair.data.schema import Scaler, Schema
from fedfair.runs.folder import RunFolder
from fedfair.runs.journal import Journal
from fedfair.runs.manifest import Manifest

_HELD: dict[str, dict[str, Rows]] = {}  # by a plan's scratch folder, rows that were not written


class Deployment(Struct):
    """The real sites of a run."""

    keys: dict[str, str]  # each admitted site's public one
    wait: float  # seconds for which one may be away
    run: str = ""  # by which sites know the run, however often it resumes
    as_audited: bool = False  # the second part of an evaluation, which is of the seeds' models
    board: str = ""  # the folder in which the server notes how far each run is


class StartingPoint(Struct):
    """What a later study takes from the run that it starts from."""

    models: dict[str, np.ndarray]  # by each job's key
    scalers: dict[int, Scaler]  # by seed


class Plan(Struct, dict=True):
    """All that the server and any simulated nodes need for one run. They read it from a file."""

    manifest_json: str  # run.json as it will be once the run is published
    schema: Schema
    parties: list[str]  # in name order
    code: dict[str, list[str]]  # the fingerprint of each part of the user's, by its name
    workers: int
    report: bool
    out: str
    scratch: str  # holds this plan, the parties' rows and the journal while the run lasts
    directory: str  # where the user's own modules are
    deployment: Deployment | None = None
    large: bool = False  # too much so to keep every seed's encoded rows in memory
    followed: bool = False  # by a callback
    device: str = "cpu"  # of simulated parties
    spent: bool = False  # an earlier release finished it under a budget, so nothing can be asked
    start: StartingPoint | None = None

    @cached_property
    def manifest(self) -> Manifest:
        """`run.json` as it will be once the run is published."""
        return json.loads(self.manifest_json)

    @cached_property
    def experiment(self) -> Experiment:
        """The run's settings, with every default filled in."""
        return Experiment.model_validate(self.manifest["config"])

    @property
    def folder(self) -> RunFolder:
        """The run folder."""
        return RunFolder(Path(self.out))

    @property
    def path(self) -> Path:
        """The file that `stage` stores this plan in."""
        return Path(self.scratch) / "plan.msgpack"

    @property
    def journal(self) -> Journal:
        """A new reader and writer of the run's journal, which starts from its first entry."""
        return Journal(Path(self.scratch) / "journal.jsonl")

    def lock(self, holder: Literal["launcher", "server"]) -> FileLock:
        """A lock that a process holds while it lives, so that the other sees when it dies."""
        return FileLock(Path(self.scratch) / f"{holder}.lock")

    def alive(self, holder: Literal["launcher", "server"]) -> bool:
        """Whether that process still holds its lock."""
        if not self.path.exists():
            return False
        try:
            with self.lock(holder).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def stage(self, parties: dict[str, Rows], in_memory: bool = False) -> None:
        """Store the plan, and put each party's rows where the node that hosts it will look.

        Rows that stay `in_memory` are found only by nodes in this process, until `unstage`.
        """
        if in_memory:
            _HELD[self.scratch] = parties
        else:
            self._write_rows(parties)
        codec.save(self.path, self)

    def unstage(self) -> None:
        """Let go of any rows that `stage` kept in memory."""
        _HELD.pop(self.scratch, None)

    def _write_rows(self, parties: dict[str, Rows]) -> None:
        with self._values_path.open("wb") as values:
            for name, rows in parties.items():
                place = values.tell(), rows.values.shape, rows.values.dtype.str
                values.write(rows.values.tobytes())
                self._rows_path(name).write_bytes(
                    codec.encode((replace(rows, values=np.zeros(0)), place))
                )
            values.write(b"\0")  # an empty file cannot be mapped

    def rows(self, party: str) -> Rows:
        """A party's rows. Their values are mapped from one file, which all processes share."""
        if self.scratch in _HELD:
            return _HELD[self.scratch][party]
        kind = tuple[Rows, tuple[int, tuple[int, ...], str]]
        rows, (start, shape, dtype) = codec.decode(self._rows_path(party).read_bytes(), kind)
        return replace(rows, values=np.ndarray(shape, dtype, self._values, start))

    @cached_property
    def _values(self) -> np.memmap:
        return np.memmap(self._values_path, mode="r")

    @property
    def _values_path(self) -> Path:
        return Path(self.scratch) / "values"

    def _rows_path(self, party: str) -> Path:
        return Path(self.scratch) / f"rows-{self.parties.index(party)}.msgpack"


def read_plan(path: str) -> Plan:
    """Read a stored plan, and make the user's own modules importable in this process."""
    plan = codec.read(Path(path), Plan)
    import_from(plan.directory)
    return plan
