"""A synthetic, census-like federation in which a few parties' labels are biased on purpose."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fedfair.base.arrays import stream
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.table import from_frame
from fedfair.errors import InputError

PARTIES = [f"synthetic-{number:02}" for number in range(1, 21)]
PLANTED = ["synthetic-04", "synthetic-11", "synthetic-17"]
PLANTED_SHARE = 0.9  # of women's favourable labels, recorded as unfavourable

EDUCATION = {"school": -1.1, "college": -0.3, "bachelor": 0.8, "postgraduate": 1.6}
SECTOR = {"care": -0.4, "retail": -0.7, "trades": 0.0, "public": 0.2, "technology": 0.9}


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Make the demo's federation. It takes no table from the user."""
    if frame is not None or data.path is not None:
        raise InputError("The demo makes its own data. To audit yours, name no experiment.")
    return from_frame(table(), data, "the synthetic demo table")


def table() -> pd.DataFrame:
    """Generate all parties' rows as one table, which is the same on every call."""
    return pd.concat([party_table(name) for name in PARTIES], ignore_index=True)


def party_table(name: str) -> pd.DataFrame:
    """Generate one party's rows, seeded by its name. Those of `PLANTED` get biased labels."""
    rng = stream("demo", name)
    size = int(rng.integers(3000, 4000))
    female = rng.random(size) < rng.uniform(0.45, 0.55)
    age = rng.normal(rng.uniform(40, 45), 12, size).clip(18, 75).round()
    hours = rng.normal(42 - 4 * female, 9).clip(5, 80).round()  # a proxy for sex
    education = rng.choice(len(EDUCATION), size, p=rng.dirichlet([60, 55, 50, 35]))
    sector = rng.choice(len(SECTOR), size, p=rng.dirichlet([40] * len(SECTOR)))
    score = (
        np.take(list(EDUCATION.values()), education)
        + np.take(list(SECTOR.values()), sector)
        + 0.07 * (hours - 40)
        - ((age - 50) / 20) ** 2
        + 0.5
    )
    high_income = rng.random(size) < expit(1.3 * score)
    if name in PLANTED:
        high_income &= ~(female & (rng.random(size) < PLANTED_SHARE))
    return pd.DataFrame(
        {
            "party": name,
            "age": age,
            "hours": hours,
            "education": np.take(list(EDUCATION), education),
            "sector": np.take(list(SECTOR), sector),
            "sex": np.where(female, "female", "male"),
            "ethnicity": rng.choice(["A", "B", "C"], size, p=rng.dirichlet([60, 25, 15])),
            "high_income": high_income.astype(int),
        }
    )
