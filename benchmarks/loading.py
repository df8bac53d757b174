"""Time the loading of a million rows of ten columns from CSV: python benchmarks/loading.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 1_000_000


def write(path: Path) -> None:
    rng = np.random.default_rng(0)
    risk = rng.normal(size=ROWS)
    table = {
        "hospital": rng.choice([f"H{at:02}" for at in range(20)], ROWS),
        "sex": rng.choice(["Female", "Male"], ROWS),
        "age": rng.integers(18, 90, ROWS),
        "bmi": rng.normal(27, 4, ROWS).round(1),
        "cost": rng.lognormal(8, 1, ROWS).round(2),
        "risk": risk.round(4),
        "visits": rng.poisson(1, ROWS),
        "smoker": rng.choice(["never", "former", "current"], ROWS),
        "ward": rng.choice([f"ward {letter}" for letter in "abcdefgh"], ROWS),
        "readmitted": np.where(rng.logistic(size=ROWS) < risk, "Yes", "No"),
    }
    pd.DataFrame(table).to_csv(path, index=False)


def main() -> None:
    from fedfair.config.data import Data
    from fedfair.data.table import load

    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "table.csv"))
        data = Data(path=path, party="hospital", label="readmitted", sensitive=["sex"])
        for _ in range(3):
            start = time.process_time()
            load(None, data)
            print(f"{time.process_time() - start:.2f} seconds of processor time")


if __name__ == "__main__":
    main()
