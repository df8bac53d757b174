"""A run's plan: what its server, and any simulated nodes, read to know their work."""

import json
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from msgspec import Struct

from fedfair import codec
from fedfair.config import Experiment
from fedfair.data.rows import Rows
from fedfair.data.schema import Schema
from fedfair.folder import RunFolder
from fedfair.jobs import Job
from fedfair.journal import Journal
from fedfair.plugins import import_from


class Deployment(Struct):
    """The real sites of a run."""

    sites: list[str]
    wait: float  # seconds for which one may be away
    run: str = ""  # by which sites know the run, however often it resumes


class Plan(Struct, dict=True):
    experiment_json: str
    schema: Schema
    parties: list[str]  # in name order
    what_ifs: list[tuple[str, ...]]
    workers: int
    report: bool
    out: str
    scratch: str  # holds this plan, the parties' rows and the journal while the run lasts
    directory: str  # where the user's own modules are
    deployment: Deployment | None = None
    large: bool = False  # too much so to keep every seed's encoded rows in memory

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment.model_validate(json.loads(self.experiment_json))

    @property
    def folder(self) -> RunFolder:
        return RunFolder(Path(self.out))

    @property
    def path(self) -> Path:
        return Path(self.scratch) / "plan.msgpack"

    @property
    def journal(self) -> Journal:
        return Journal(Path(self.scratch) / "journal.jsonl")

    def lock(self, holder: Literal["launcher", "server"]) -> FileLock:
        """Held while that process lives, so that the other can tell at once when it dies."""
        return FileLock(Path(self.scratch) / f"{holder}.lock")

    def alive(self, holder: Literal["launcher", "server"]) -> bool:
        if not self.path.exists():
            return False
        try:
            with self.lock(holder).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def claim(self, job: Job) -> bool:
        """True for the first process to ask."""
        try:
            (Path(self.scratch) / f"{job.key}.claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def stage(self, parties: dict[str, Rows]) -> None:
        """Write each party's rows where the node that hosts it will look."""
        for name, rows in parties.items():
            self._rows_path(name).write_bytes(codec.encode(rows))
        self.path.write_bytes(codec.encode(self))

    def rows(self, party: str) -> Rows:
        return codec.read(self._rows_path(party), Rows)

    def _rows_path(self, party: str) -> Path:
        return Path(self.scratch) / f"rows-{self.parties.index(party)}.msgpack"


def read_plan(path: str) -> Plan:
    plan = codec.read(Path(path), Plan)
    import_from(plan.directory)
    return plan
