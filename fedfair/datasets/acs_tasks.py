"""The three tasks of folktables (Ding et al. 2021), and the census codes that they read."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import folktables
import pandas as pd

from fedfair.data.schema import Column

# The Bureau's codes, with 0 for a blank. Fixing them gives every party and year the same inputs.
CODES: dict[str, Sequence[int]] = {
    "ANC": (1, 2, 3, 4, 8),
    "CIT": range(1, 6),
    "DEAR": (1, 2),
    "DEYE": (1, 2),
    "DIS": (1, 2),
    "DREM": range(3),
    "ESP": range(9),
    "ESR": range(7),
    "FER": range(3),
    "MAR": range(1, 6),
    "MIG": range(4),
    "MIL": range(5),
    "NATIVITY": (1, 2),
    "RAC1P": range(1, 10),
    "RELP": range(18),
    "SCHL": range(25),
    "SEX": (1, 2),
}
# As in the paper's code, Income leaves its other columns as numbers, RELP among them.
INCOME_CODES = {"COW": range(1, 10), "SCHL": range(1, 25)} | {
    name: CODES[name] for name in ("MAR", "SEX", "RAC1P")
}
CAPTIONS = {
    "SEX": ["Male", "Female"],
    "RAC1P": [
        "White",
        "Black",
        "American Indian",
        "Alaska Native",
        "Other Native American",
        "Asian",
        "Pacific Islander",
        "Other race",
        "Two or more races",
    ],
}

# In 2019 RELSHIPP (20 to 38) replaced RELP. It splits spouses and partners by sex, which
# this undoes, and it has no roomer or boarder (11).
RELP_OF_RELSHIPP = dict(enumerate([0, 1, 13, 1, 13, *range(2, 11), 12, *range(14, 18)], start=20))


class CensusTask(NamedTuple):
    """One task: folktables' definition, its filter of rows, and its categorical inputs' codes."""

    problem: folktables.BasicProblem
    keep: Callable[[pd.DataFrame], pd.DataFrame]
    codes: Mapping[str, Sequence[int]]

    @property
    def features(self) -> list[str]:
        """The names of the model's inputs, without the state, which is the party."""
        return [name for name in self.problem.features if name != "ST"]

    def columns(self) -> list[Column]:
        """Make a `Column` for each input: categorical if it has `codes`, and otherwise a number."""
        return [Column(name, tuple(map(str, self.codes.get(name, ())))) for name in self.features]


TASKS = {
    "income": CensusTask(folktables.ACSIncome, folktables.adult_filter, INCOME_CODES),
    "employment": CensusTask(folktables.ACSEmployment, lambda everyone: everyone, CODES),
    "coverage": CensusTask(
        folktables.ACSPublicCoverage, folktables.acs.public_coverage_filter, CODES
    ),
}


def in_2018_terms(table: pd.DataFrame) -> pd.DataFrame:
    """Rename and recode the columns that surveys changed after 2018, as the tasks expect them."""
    if "ST" not in table.columns:
        table = table.rename(columns={"STATE": "ST"})
    if "RELSHIPP" in table.columns and "RELP" not in table.columns:
        table = table.assign(RELP=pd.to_numeric(table["RELSHIPP"]).replace(RELP_OF_RELSHIPP))
    return table
