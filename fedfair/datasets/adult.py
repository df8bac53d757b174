"""UCI Adult (Becker and Kohavi 1996), divided among simulated parties of one sex each."""

from pathlib import Path

import pandas as pd
from pydantic import PositiveInt

from fedfair.base.settings import Settings
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data import table
from fedfair.data.federation import Federation
from fedfair.datasets import users
from fedfair.errors import InputError

FETCH = (
    "Fetch adult.data and adult.test from https://archive.ics.uci.edu/dataset/2/adult, and give "
    "their folder with --data."
)
FIELDS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race "
    "sex capital_gain capital_loss hours_per_week native_country income"
)


class AdultOptions(Settings):
    """The `data.options` of this source: how many parties hold women, and how many hold men."""

    female_users: PositiveInt = 10
    male_users: PositiveInt = 10


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read the files in the folder `data.path`, and deal each sex at random to its own parties."""
    options = validated(AdultOptions, data.options, "data.options")
    if frame is not None or data.path is None:
        raise InputError(FETCH)
    rows = people(data.path)
    for sex, count in (("Female", options.female_users), ("Male", options.male_users)):
        own = rows["sex"] == sex
        rows.loc[own, data.party] = users.deal(sex.lower(), rows.index[own].to_numpy(), count)
    return table.from_frame(rows, data, str(data.path))


def people(folder: Path) -> pd.DataFrame:
    """Read `adult.data` and `adult.test` as one table, with headings."""
    try:
        parts = [
            pd.read_csv(folder / name, header=None, skipinitialspace=True, comment="|")
            for name in ("adult.data", "adult.test")
        ]
        rows = pd.concat(parts, ignore_index=True).set_axis(FIELDS.split(), axis=1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read Adult in {folder} ({error}). {FETCH}") from error
    rows["income"] = rows["income"].str.removesuffix(".")
    return rows
