"""Are planted sources found, and are identical parties left alone?

Real rows are dealt at random to parties whose sizes differ tenfold, so that they differ by
chance alone. Planting sets half of the women's positive labels to 0 at three of 51 parties.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedfair

PLANTED = ["P07", "P23", "P40"]
# The test does not need these, and gives the same with them.
QUICK = {"explain.enabled": False, "measure_every": 1000}


def deal(
    table: pd.DataFrame, party: str, sizes: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    names = np.repeat([f"P{number:02}" for number in range(len(sizes))], rng.permutation(sizes))
    return table.sample(len(names), random_state=rng).assign(**{party: names})


def sources(*experiment: str, **options: Any) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        result = fedfair.audit(
            *experiment,
            sensitive="SEX",
            out=out,
            workers=1,
            report=False,
            progress=False,
            **options,
        )
        return result.sources.query("metric == 'dp_gap'")


def planted(census: pd.DataFrame, number: int) -> None:
    rng = np.random.default_rng([number, 1])
    dealt = deal(census, "ST", np.geomspace(1000, 10000, 51).astype(int), rng)
    women = dealt["ST"].isin(PLANTED) & (dealt["SEX"] == 2)
    dealt.loc[women & (rng.random(len(dealt)) < 0.5), "label"] = 0
    found = sources("acs-income", data=dealt, rounds=50, set=QUICK | {"split.max_rows": None})
    print(
        f"Planted at {dict(dealt['ST'].value_counts()[PLANTED].map(str))}: ranked first "
        f"{list(found['party'][:3])}, flagged {list(found['party'][found['flagged']])}, "
        f"z {found['score'][:4].round(1).tolist()}",
        flush=True,
    )


def accuses(table: pd.DataFrame, party: str, label: str, number: int) -> bool:
    """With the defaults for a user's own data."""
    rng = np.random.default_rng([number, 2])
    dealt = deal(table, party, np.geomspace(300, 3000, 3 + number % 6).astype(int), rng)
    return sources(data=dealt, party=party, label=label, set=QUICK)["flagged"].any()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("census", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("stroke", type=Path, help="the stroke trial's table")
    parser.add_argument("--planted", type=int, default=3, help="federations")
    parser.add_argument("--clean", type=int, default=100, help="federations of each table")
    options = parser.parse_args()
    census = pd.read_parquet(options.census)
    for number in range(100, 100 + options.planted):
        planted(census, number)
    tables = {
        "Stroke": (pd.read_csv(options.stroke), "COUNTRY", "died14"),
        "Census": (census, "ST", "label"),
    }
    for name, (table, party, label) in tables.items():
        alarms = sum(accuses(table, party, label, number) for number in range(options.clean))
        print(f"{name}, 3 to 8 clean parties: {alarms} of {options.clean} flag anyone", flush=True)


if __name__ == "__main__":
    main()
