"""Each fair method, with its default settings, beside FedAvg on ten census states.

    python benchmarks/methods.py ACSIncome.parquet [ADULT_FOLDER]

With Adult's folder, it also runs `logofair` as its authors did: five parties, Dirichlet(0.5).
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedfair
from fedfair.datasets.adult import people

STATES = "CA,TX,FL,NY,PA,IL,OH,GA,NC,MI"
METHODS = "fedavg,fedfb,fairgrad,thresholds,logofair,fedminmax,qffl"
QUICK: dict[str, Any] = {"influence": "off", "report": False, "progress": False}


def side_by_side(result: fedfair.Result, attribute: str) -> pd.DataFrame:
    table = result.comparison.query("attribute == @attribute and metric == 'dp_gap'")
    pooled = result.read("performance", party="(all)", attribute=attribute).set_index("model")
    rows = result.predictions()
    right = np.where(rows["label"] == 1, rows["score"], 1 - rows["score"])
    rows["loss"] = -np.log(right.clip(1e-7))
    worst = rows.groupby(["model", attribute])["loss"].mean().groupby("model").max()
    table = table.set_index("model")[["pooled_gap", "gap"]].rename(columns={"gap": "average_gap"})
    return table.assign(accuracy=pooled["accuracy"], worst_groups_loss=worst).round(4)


def main(census: str, adult: str | None = None) -> None:
    settings: dict[str, Any] = {"explain.enabled": False}
    with tempfile.TemporaryDirectory() as out:
        states = settings | {"data.parties": STATES}
        result = fedfair.audit(
            "acs-income", data=census, strategy=METHODS, set=states, out=out, **QUICK
        )
        print(side_by_side(result, "SEX"))
    if adult:
        settings |= {
            "data.partition": {"by": "attribute", "parties": 5, "alpha": 0.5},
            "data.drop": "fnlwgt",
            "standalone": "same",
        }
        with tempfile.TemporaryDirectory() as out:
            roles: dict[str, Any] = {
                "label": "income",
                "sensitive": "sex",
                "threshold": 0.5,
                "strategy": "fedavg,logofair",
            }
            result = fedfair.audit(
                data=people(Path(adult)), set=settings, out=out, **roles, **QUICK
            )
            print(side_by_side(result, "sex"))


if __name__ == "__main__":
    main(*sys.argv[1:])
