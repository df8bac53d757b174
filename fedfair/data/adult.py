"""UCI Adult (Becker and Kohavi 1996), dealt to users of one sex each."""

import pandas as pd
from pydantic import PositiveInt

from fedfair.data import table, users
from fedfair.data.federation import Federation
from fedfair.data.settings import Data
from fedfair.errors import InputError
from fedfair.experiments import validated
from fedfair.settings import Settings

FETCH = (
    "Fetch adult.data and adult.test from https://archive.ics.uci.edu/dataset/2/adult, and give "
    "their folder with --data."
)
FIELDS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race "
    "sex capital_gain capital_loss hours_per_week native_country income"
)


class Options(Settings):
    female_users: PositiveInt = 10
    male_users: PositiveInt = 10


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    options = validated(Options, data.options, "data.options")
    if frame is not None or data.path is None:
        raise InputError(FETCH)
    try:
        parts = [
            pd.read_csv(data.path / name, header=None, skipinitialspace=True, comment="|")
            for name in ("adult.data", "adult.test")
        ]
        people = pd.concat(parts, ignore_index=True).set_axis(FIELDS.split(), axis=1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read Adult in {data.path} ({error}). {FETCH}") from error
    people["income"] = people["income"].str.removesuffix(".")
    for sex, count in (("Female", options.female_users), ("Male", options.male_users)):
        own = people["sex"] == sex
        people.loc[own, data.party] = users.deal(sex.lower(), people.index[own].to_numpy(), count)
    return table.from_frame(people, data, str(data.path))
