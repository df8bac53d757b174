"""The object that `audit`, `evaluate` and `load` return: a finished run."""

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
    """A finished run, with its tables, settings and models.

    `audit`, `evaluate` and `load` each return one. Every CSV file in the run folder is an attribute
    of the same name that holds a DataFrame, such as `result.answers`, `result.verdicts`,
    `result.groups` and `result.metrics`. `tables` has them all. In a notebook, a result shows as a
    summary of its report.

    Args:
        path: The run folder.
        rows: A function that reads the run's rows again, which `predictions` needs. `audit` and
            `load` supply it.

    Attributes:
        manifest: The contents of `run.json`: the settings, the parties and how the run was made.

    Raises:
        InputError: The folder holds no run, or an unfinished one.
    """

    def __init__(
        self, path: str | Path, rows: Callable[[Experiment], Federation] | None = None
    ) -> None:
        super().__init__(path)
        self._rows = rows

    def predictions(self, *models: str) -> pd.DataFrame:
        """Each test row's score and decision, from each seed's model.

        The run folder stores no predictions, so they are worked out from its models and the audited
        rows. After `load`, that needs the `data` argument.

        Args:
            *models: The models' names. By default, every model that the run trained. The name of a
                strategy that was swept stands for the settings that the sweep chose.

        Returns:
            One row for each seed, model and test row. The columns are `seed`, `model`, `party`,
            `row` (the index in the audited table), `label`, `score`, `decision`, any `weight`, and
            one for each attribute. A grid of runs adds `condition`.

        Raises:
            InputError: The rows were not given, or are not those that were audited. It is also
                raised for a run that is not a simulation that trained its models, and for one whose
                parties changed.
        """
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
