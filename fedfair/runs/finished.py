"""Opens the folder of a finished run, to read its settings, tables and models."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
import pandas as pd

from fedfair.base.table_rows import Row, rows_by
from fedfair.base.text import listed, suggest
from fedfair.config.experiment import Experiment
from fedfair.config.loading import validated
from fedfair.data.columns.cells import plain
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.protocol.jobs import ALL_ROWS, CENTRALIZED, STANDALONE, Job
from fedfair.runs.folder import RunFolder
from fedfair.runs.tables import checksum, damaged, read_table

if TYPE_CHECKING:
    from fedfair.runs.predictor import Predictor

HELD_BYTES = 2**26  # a larger table stays on disk until it is wanted


class FinishedRun:
    """A finished run. Each CSV file in its folder is a DataFrame attribute, such as `metrics`.

    `fedfair.Result` extends this with what needs the audited rows.
    """

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(Path(path))
        self.manifest = self.folder.read_manifest()
        if not self.manifest.get("tables"):
            raise InputError(f"The run in {path} is unfinished. Repeat its command to resume it.")
        # A later command may add to the run, and this must go on answering for the run that it is.
        paths = {name: self.path / f"{name}.csv" for name in self.manifest["tables"]}
        small = {
            name: p for name, p in paths.items() if p.exists() and p.stat().st_size < HELD_BYTES
        }
        self._held = {name: path.read_bytes() for name, path in small.items()}
        self._whole: set[str] = set()
        self._by_model: dict[str, dict[str, list[Row]]] = {}

    def read(self, name: str, /, **where: str) -> pd.DataFrame:
        """Read one table, or only those of its rows that match.

        A large table is filtered in pieces, so this needs less memory than its attribute does.

        Args:
            name: The table's name, which is its file's without `.csv`.
            **where: Columns, and the text that each must equal, as in `model="fedavg"`.

        Returns:
            The matching rows.

        Raises:
            InputError: The file is missing or was edited, or the run has changed since it was
                opened.
        """
        if name not in self._held and self.folder.read_manifest() != self.manifest:
            raise InputError(f"The run in {self.path} has changed since. Load it again.")
        path, held = self.path / f"{name}.csv", self._held.get(name)
        if name not in self._whole and path.is_file():
            if (written := self.manifest.get("checksums", {}).get(name)) is not None:
                if checksum(path, held) != written:
                    raise damaged(path, "it was cut short, or saved again by another program")
            elif held is not None and not re.fullmatch(rb"[^;\t\n]*,.*\n", held, re.DOTALL):
                raise damaged(path, "it is no longer as it was written")
            self._whole.add(name)
        return read_table(path, held, **where)

    def rows_by_model(self, name: str) -> dict[str, list[Row]]:
        """A table's rows as plain objects, which are quicker to pick from than a DataFrame.

        Args:
            name: The name of a table that has a `model` column.

        Returns:
            The rows of each model, by its name. A row has its columns as attributes.
        """
        if name not in self._by_model:
            self._by_model[name] = rows_by(getattr(self, name), "model")
        return self._by_model[name]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A context in which an error from reading the tables is reported as damage to them.

        This matters only for a run that stored no checksums, where an edited table shows only when
        it is used.

        Raises:
            InputError: A table of such a run is not as it was written.
        """
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            if "checksums" in self.manifest or isinstance(error, InputError):
                raise
            raise damaged(self.path / "*.csv", f"a table has changed: {error!r}") from error

    @property
    def path(self) -> Path:
        """The run folder."""
        return self.folder.path

    @property
    def report(self) -> Path:
        """The path of `report.html`, which exists only if the report was written."""
        return self.folder.report

    @cached_property
    def experiment(self) -> Experiment:
        """The settings that the run was made with."""
        return validated(Experiment, self.manifest["config"], str(self.path / "run.json"))

    @cached_property
    def schema(self) -> Schema:
        """How the table was read: its input columns, its label, and each attribute's groups."""
        return msgspec.convert(self.manifest["schema"], Schema)

    @property
    def label_values(self) -> tuple[str, ...]:
        """The label's values as the audited table spelled them, if the run kept them."""
        declared = self.experiment.data.columns.get(self.schema.label, ())
        return self.schema.classes or tuple(
            self.manifest.get("label_values") or map(plain, declared)
        )

    @property
    def synthetic(self) -> bool:
        """Whether the rows are made up, as the demo's are."""
        return self.manifest["synthetic"]

    @cached_property
    def models(self) -> list[str]:
        """The name of every model in the tables, with the baselines."""
        return list(self.metrics["model"].unique())

    @property
    def strategies(self) -> list[str]:
        """The names in `models`, without the baselines `standalone` and `centralized`."""
        baselines = STANDALONE, *[CENTRALIZED] * (not self.experiment.score)
        return [model for model in self.models if model not in baselines]

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """Every table of the run, by name."""
        return {name: getattr(self, name) for name in self.manifest["tables"]}

    def model(
        self, name: str, seed: int | Literal["final"] | None = None, party: str | None = None
    ) -> "Predictor":
        """Open one of the run's trained models, to use on new rows.

        Args:
            name: One of `models`.
            seed: The seed whose model to open, or `"final"` for the one trained on all rows. By
                default it is the final model if the run has one, and otherwise the first seed's.
            party: The party whose threshold and repair to use. It is required if each party has its
                own version of the model, as with `standalone`.

        Returns:
            The model, ready to predict.

        Raises:
            InputError: The run has no such model, seed or party, or the model stayed at its site.
                It is also raised if code of your own that the model needs has been edited since.
        """
        from fedfair.runs.own_code import require_unedited
        from fedfair.runs.predictor import load_model

        path = self.model_path(name, seed)
        if party is not None and party not in (parties := self.manifest["parties"]):
            raise InputError(f"This run has no party '{party}'. {suggest(party, parties)}")
        if self.leaves_at_sites(name):
            raise InputError(f"Each site keeps its own '{name}' model, in its own run folder.")
        variant = self.experiment.variants.get(name)
        require_unedited(self.manifest, name, path)
        return load_model(
            path, party, self.experiment.model.factory, variant.strategy if variant else None
        )

    @cached_property
    def runs(self) -> dict[str, Self]:
        """In a grid over several conditions, each condition's run by name. Otherwise empty."""
        folders = self.manifest.get("runs", {})
        return {name: self._open(self.path / folder) for name, folder in folders.items()}

    def _open(self, path: Path) -> Self:
        return type(self)(path)

    def model_path(self, name: str, seed: int | Literal["final"] | None = None) -> Path:
        """The path of a trained model's file, which `load_model` opens.

        Args:
            name: One of `models`.
            seed: As for `model`.

        Returns:
            A path in the run's `models` folder.

        Raises:
            InputError: The run did not train such a model or seed, or it is a grid of runs.
        """
        if self.runs:
            raise InputError(f"This is a grid of runs. Choose one: {listed(self.runs)}.")
        if name not in self.models:
            raise InputError(f"This run has no model '{name}'. {suggest(name, self.models)}")
        if not self.experiment.trains(name):
            raise InputError(f"'{name}' came ready, so the run has no file of it.")
        final = self.experiment.final and name != CENTRALIZED
        if seed == "final" and not final:
            raise InputError(f"This run has no final '{name}'. Repeat its command with --final.")
        if seed == "final" or (seed is None and final):
            return self.folder.model(Job(ALL_ROWS, name))
        seeds = self.experiment.seed_values
        if seed is not None and seed not in seeds:
            known = listed(seeds) if self.experiment.seed_list else f"0 to {seeds[-1]}"
            raise InputError(f"This run has seeds {known}, not {seed}.")
        return self.folder.model(Job(0 if seed is None else seeds.index(seed), name))

    def leaves_at_sites(self, name: str) -> bool:
        """Whether a model stayed at the real sites, so that this folder does not have all of it.

        Args:
            name: One of `models`.

        Returns:
            True if this is a coordinator's run, and each site has its own version of the model.
        """
        elsewhere = not self.experiment.mode.offers("pooled rows") and "site" not in self.manifest
        return elsewhere and self._is_personal(name)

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
        table = self.__dict__[name] = self.read(name)
        return table

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.manifest["tables"]]

    def __repr__(self) -> str:
        return f"<fedfair run in {self.path}: {', '.join(self.manifest['tables'])}>"
