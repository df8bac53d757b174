"""What an audit returns to its caller."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import pandas as pd

from fedfair.base.table_rows import marked
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun


class Result(FinishedRun):
    """A finished run. Each CSV file in its folder is a DataFrame here, such as `metrics`."""

    def __init__(
        self, path: str | Path, rows: Callable[[Experiment], Federation] | None = None
    ) -> None:
        """With a way to read the run's `rows` again, it can give predictions."""
        super().__init__(path)
        self._rows = rows

    def predictions(self, *models: str) -> pd.DataFrame:
        """Each test row's score and decision, by seed and model. By default, of every model."""
        from fedfair.runs.predictions import StoredPredictions, as_it_was_read

        if self.runs:
            named = {name: run.predictions(*models) for name, run in self.runs.items()}
            return pd.concat(named, names=["condition"]).reset_index(0).reset_index(drop=True)
        if "run_id" in self.manifest or "site" in self.manifest or self.experiment.score:
            raise InputError("Predictions are of models that a simulation has trained.")
        if self.experiment.left or self.experiment.start_from:
            raise InputError("Predictions are of a run that had the same parties from its start.")
        if not self._rows:
            raise InputError("A run folder holds no rows. Give them: fedfair.load(DIR, data=...).")
        found = StoredPredictions(self, self._rows(as_it_was_read(self.experiment, self.schema)))
        chosen = marked(self.sweep, "chosen").set_index("strategy")["model"]
        wanted = [each if each in self.models else chosen.get(each, each) for each in models]
        return pd.concat(map(found.frame, wanted or found.models), ignore_index=True)

    def _open(self, path: Path) -> Self:
        return type(self)(path, self._rows)

    def _repr_html_(self) -> str:
        from fedfair.report.pages.writing import in_a_notebook

        return in_a_notebook(self)
