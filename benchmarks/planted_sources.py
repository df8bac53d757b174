"""Are planted sources found, and are identical parties left alone?

ACSIncome's rows are dealt at random to 51 parties, so that they differ by chance alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fedfair

PARTIES = [f"P{number:02}" for number in range(51)]
PLANTED = ["P07", "P23", "P40"]


def deal(table: pd.DataFrame, number: int, unequal: bool, planted: bool) -> pd.DataFrame:
    rng = np.random.default_rng([number, unequal])
    sizes = np.full(len(PARTIES), len(table) // len(PARTIES))
    if unequal:
        sizes = rng.permutation(np.geomspace(1000, 10000, len(PARTIES)).astype(int))
    dealt = table.sample(sizes.sum(), random_state=rng).assign(ST=np.repeat(PARTIES, sizes))
    if planted:
        women = dealt["ST"].isin(PLANTED) & (dealt["SEX"] == 2)
        dealt.loc[women & (rng.random(len(dealt)) < 0.5), "label"] = 0
    return dealt


def audit(
    dealt: pd.DataFrame, unequal: bool, out: Path, options: argparse.Namespace
) -> fedfair.Result:
    settings = {"explain.rows": 1, "explain.rounds": 1, "explain.factors": [1]}
    return fedfair.audit(
        "acs-income",
        data=dealt,
        sensitive="SEX",
        seeds=options.seeds,
        rounds=options.rounds,
        workers=options.workers,
        set=settings | ({"split.max_rows": None} if unequal else {}),
        out=out,
        report=False,
        progress=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("--federations", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the number of the first deal")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options = parser.parse_args()
    table = pd.read_parquet(options.data)
    numbers = range(options.first, options.first + options.federations)

    with tempfile.TemporaryDirectory() as scratch:
        for unequal in (False, True):
            kind, alarms, correlations = "tenfold" if unequal else "equal", 0, []
            for number, planted in [(numbers[0], True), *((number, False) for number in numbers)]:
                out = Path(options.out or scratch, f"{kind}-{'planted' if planted else number}")
                result = audit(deal(table, number, unequal, planted), unequal, out, options)
                ranked = result.sources.query("metric == 'dp_gap'")
                flagged = list(ranked.loc[ranked["flagged"], "party"])
                if planted:
                    worst = list(ranked["party"][:3])
                    print(f"{kind} sizes, planted {PLANTED}: worst {worst}, flagged {flagged}")
                else:
                    alarms += bool(flagged)
                    found = result.correlations.query("model == 'fedavg' and metric == 'dp_gap'")
                    correlations.append(found.set_index("against")["r"])
            mean = pd.concat(correlations, axis=1).mean(axis=1)
            print(
                f"{kind} sizes, nothing planted: {alarms} of {len(numbers)} flag anyone; mean r "
                f"{mean['benefit']:.2f} as published, {mean['benefit_disjoint']:.2f} on rows apart",
                flush=True,
            )


if __name__ == "__main__":
    main()
