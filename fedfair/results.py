"""A finished run's tables, to and from CSV."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedfair.codec import atomic
from fedfair.config import Experiment
from fedfair.errors import InputError, suggest
from fedfair.folder import RunFolder
from fedfair.jobs import CENTRALIZED, STANDALONE, Job

if TYPE_CHECKING:
    from fedfair.models.predictor import Predictor

TEXT_COLUMNS = {
    *("model", "party", "source", "target", "without", "attribute", "group", "higher", "lower"),
    *("column", "metric", "verdict", "reason", "note", "stage", "parameters", "against"),
    *("strategy", "setting", "value", "worst_party", "class", "costs", "discloses", "form"),
}
FLAG_COLUMNS = {"flagged", "discovery", "chosen", "uses_offsets", "met"}
PIECE_ROWS = 200_000

# A spreadsheet would run a cell that starts so. An apostrophe keeps it text, and is itself
# escaped so that reading gives back the very name.
_FORMULA = r"^(?=[=+\-@\t\r'])"


def write_table(path: Path, table: pd.DataFrame) -> None:
    cells = table.copy(deep=False)
    for name in TEXT_COLUMNS.intersection(table):
        distinct = pd.Series(table[name].dropna().unique(), dtype=object)
        safe = distinct.str.replace(_FORMULA, "'", regex=True)
        if not safe.equals(distinct):
            cells[name] = table[name].map(dict(zip(distinct, safe, strict=True)))
    for name in FLAG_COLUMNS.intersection(table):
        cells[name] = table[name].map({True: "true", False: "false"})
    with atomic(path) as partial:
        cells.to_csv(partial, index=False, lineterminator="\n", float_format="%.10g")


def read_table(path: Path, **where: str) -> pd.DataFrame:
    """The rows that have these values. The others pass through in pieces, to spare memory."""
    types = dict.fromkeys(TEXT_COLUMNS, "str") | dict.fromkeys(FLAG_COLUMNS, "boolean")
    try:
        with pd.read_csv(
            path, dtype=types, keep_default_na=False, na_values=[""], chunksize=PIECE_ROWS
        ) as pieces:
            return pd.concat((_matching(piece, where) for piece in pieces), ignore_index=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Run the audit again to restore it."
        ) from error


def _matching(piece: pd.DataFrame, where: Mapping[str, str]) -> pd.DataFrame:
    for name in TEXT_COLUMNS.intersection(piece):
        piece[name] = piece[name].fillna("").str.removeprefix("'")
    for name, value in where.items():
        piece = piece[piece[name] == value]
    return piece


class Result:
    """A finished run. Each CSV file in its folder is a DataFrame here, such as `metrics`."""

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(Path(path))
        self.manifest = self.folder.read_manifest()
        if not self.manifest.get("tables"):
            raise InputError(f"The run in {path} is unfinished. Repeat its command to resume it.")

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def report(self) -> Path:
        return self.folder.report

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment.model_validate(self.manifest["config"])

    @property
    def synthetic(self) -> bool:
        return self.manifest["synthetic"]

    @cached_property
    def models(self) -> list[str]:
        return list(self.metrics["model"].unique())

    @property
    def strategies(self) -> list[str]:
        return [model for model in self.models if model not in (STANDALONE, CENTRALIZED)]

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in self.manifest["tables"]}

    def model(self, name: str, seed: int = 0, party: str | None = None) -> "Predictor":
        """A final model, ready for new rows. Name the party if each has its own."""
        from fedfair.models.predictor import load_model

        if name not in self.models:
            raise InputError(f"This run has no model '{name}'. {suggest(name, self.models)}")
        if seed not in range(seeds := self.experiment.seeds):
            raise InputError(f"This run has seeds 0 to {seeds - 1}, not {seed}.")
        if party is not None and party not in (parties := self.manifest["parties"]):
            raise InputError(f"This run has no party '{party}'. {suggest(party, parties)}")
        path = self.folder.model(Job(seed, name))
        if self.experiment.silos and "site" not in self.manifest and self._is_personal(name):
            raise InputError(f"Each site keeps its own '{name}' model, in its own run folder.")
        return load_model(path, party, factory=self.experiment.model.factory)

    def _is_personal(self, name: str) -> bool:
        own_scaling = self.experiment.data.scaling == "per-party"
        return (
            own_scaling
            or name == STANDALONE
            or self.manifest["strategies"][name]["ends_with_own_models"]
        )

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("manifest", {}).get("tables", ()):
            raise AttributeError(f"This run has no table '{name}'.")
        table = self.__dict__[name] = read_table(self.path / f"{name}.csv")
        return table

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.manifest["tables"]]

    def __repr__(self) -> str:
        return f"<fedfair run in {self.path}: {', '.join(self.manifest['tables'])}>"
