"""On real rows, are planted sources found, and are identical parties left alone?

In the stroke trial, each of three countries in turn records nine in ten of its men's deaths as
survivals. In the census, three of 51 parties lose half of their women's positive labels. Clean
federations are real rows dealt at random to parties whose sizes differ tenfold.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedfair

COUNTRIES = "ITAL", "SWIT", "UK"
PLANTED = ["P07", "P23", "P40"]
STROKE = {"party": "COUNTRY", "label": "died14"}
# The test does not need these, and gives the same with them.
QUICK = {"explain.enabled": False, "influence": "sources"}


def deal(
    table: pd.DataFrame, party: str, sizes: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    names = np.repeat([f"P{number:02}" for number in range(len(sizes))], rng.permutation(sizes))
    return table.sample(len(names), random_state=rng).assign(**{party: names})


def named(*experiment: str, settings: dict[str, Any] | None = None, **options: Any) -> list[str]:
    """The parties that the source test names, by sex."""
    with tempfile.TemporaryDirectory() as out:
        options |= {"out": out, "workers": 1, "report": False, "progress": False}
        options |= {"sensitive": "SEX", "strategy": "fedavg", "set": QUICK | (settings or {})}
        found = fedfair.audit(*experiment, **options).read("sources", metric="dp_gap")
        return sorted(found["party"][found["flagged"].fillna(False)])


def under_recording(trial: pd.DataFrame, country: str) -> None:
    men = trial[(trial["COUNTRY"] == country) & (trial["SEX"] == "M") & (trial["died14"] == 1)]
    hidden = trial.index.isin(men.sample(frac=0.9, random_state=0).index)
    table = trial.assign(died14=trial["died14"].mask(hidden, 0))
    simulated, secure = (
        named(data=table, settings={"silos": silos}, **STROKE) for silos in (False, True)
    )
    print(f"{country} under-records: named {simulated}, and with secure sums {secure}", flush=True)


def planted(census: pd.DataFrame, number: int) -> None:
    rng = np.random.default_rng([number, 1])
    dealt = deal(census, "ST", np.geomspace(1000, 10000, 51).astype(int), rng)
    women = dealt["ST"].isin(PLANTED) & (dealt["SEX"] == 2)
    dealt.loc[women & (rng.random(len(dealt)) < 0.5), "label"] = 0
    settings = {"split.max_rows": None, "measure_every": 50}
    found = named("acs-income", data=dealt, rounds=50, settings=settings)
    rows = dealt["ST"].value_counts()[PLANTED].to_dict()
    print(f"Planted at {rows}: named {found}", flush=True)


def accuses(table: pd.DataFrame, number: int, party: str, label: str) -> bool:
    """With the defaults for a user's own data."""
    rng = np.random.default_rng([number, 2])
    dealt = deal(table, party, np.geomspace(300, 3000, 3 + number % 6).astype(int), rng)
    return bool(named(data=dealt, party=party, label=label))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("census", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("stroke", type=Path, help="the stroke trial's table")
    parser.add_argument("--planted", type=int, default=3, help="census federations")
    parser.add_argument("--clean", type=int, default=100, help="federations of each table")
    options = parser.parse_args()
    census, trial = pd.read_parquet(options.census), pd.read_csv(options.stroke)
    for country in COUNTRIES:
        under_recording(trial, country)
    for number in range(100, 100 + options.planted):
        planted(census, number)
    tables = {"Stroke": (trial, STROKE), "Census": (census, {"party": "ST", "label": "label"})}
    for name, (table, roles) in tables.items():
        alarms = sum(accuses(table, number, **roles) for number in range(options.clean))
        print(f"{name}, 3 to 8 clean parties: {alarms} of {options.clean} name anyone", flush=True)


if __name__ == "__main__":
    main()
