"""A simulation's plan: what its server and nodes read to know their work."""

import json
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from fedfair import codec
from fedfair.config import Experiment
from fedfair.data.rows import Rows
from fedfair.data.schema import Schema
from fedfair.folder import RunFolder
from fedfair.journal import Journal


class Plan(Struct, dict=True):
    experiment_json: str
    schema: Schema
    parties: list[str]  # in name order
    what_ifs: list[tuple[str, ...]]
    workers: int
    report: bool
    out: str
    scratch: str  # holds this plan, the parties' rows and the journal while the run lasts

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
    return codec.read(Path(path), Plan)
