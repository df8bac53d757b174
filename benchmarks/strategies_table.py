"""The paper's Tables 2 and 3, and `no-harm`, on ACSIncome: the mean over parties and seeds."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import fedfair

BY_RACE = {"attribute": "RAC1P"}
SEX = "fedavg,fedprox,fednova,scaffold,fedopt,mime,reweigh-local,reweigh-global,scale-sensitive"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("--out", type=Path, default=Path("runs/strategies"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    states = sorted(pd.read_parquet(options.data, columns=["ST"])["ST"].unique())
    halves = {"SEX": states[::2], "RAC1P": states[1::2]}
    runs: dict[str, tuple[str, dict[str, Any]]] = {
        "sex": (
            f"{SEX},fairfed,ditto,no-harm,distilled",
            {"settings.distilled": {"strategy": "no-harm", "form": "training"}},
        ),
        "race": (
            "reweigh-local,reweigh-global,no-harm",
            {
                "settings.reweigh-local": BY_RACE,
                "settings.reweigh-global": BY_RACE,
                "settings.no-harm.parties": dict.fromkeys(halves["RAC1P"], BY_RACE),
            },
        ),
    }
    for name, (strategies, settings) in runs.items():
        result = fedfair.audit(
            "acs-income",
            data=options.data,
            strategy=strategies,
            influence="off",
            set={"explain.enabled": False, **settings},
            workers=options.workers,
            out=options.out / name,
            report=False,
        )
        table = result.comparison.query("metric in ('dp_gap', 'eo_gap')")
        gaps = table.pivot(index="model", columns=["attribute", "metric"], values="gap")
        first = table.groupby("model", sort=False)[["accuracy", "worse"]].first()
        print(first.join(gaps.set_axis(map(" ".join, gaps.columns), axis=1)).round(3).to_string())

    for attribute, half in halves.items():
        own = result.metrics[result.metrics["party"].isin(half)]
        gaps = own[own["attribute"] == attribute].groupby("model")["dp_gap"].mean()
        alone, repaired = gaps["standalone"], gaps["no-harm"]
        print(f"The half that chose {attribute}: {alone:.3f} alone, {repaired:.3f} with no-harm")


if __name__ == "__main__":
    main()
