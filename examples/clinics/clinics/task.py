"""Made-up patients. Clinic 0 records most of its women's readmissions as none."""

import numpy as np
import pandas as pd

INPUTS = ["severity", "age", "woman"]


def patients(clinic: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The clinic's training rows, and its test rows."""
    rng, count = np.random.default_rng(clinic), 3000
    rows = pd.DataFrame({"severity": rng.normal(size=count), "age": rng.normal(size=count)})
    rows["woman"] = rng.integers(2, size=count)
    risk = 1.5 * rows["severity"] + 0.5 * rows["age"] - 1.5
    rows["readmitted"] = (rng.logistic(size=count) < risk).astype(int)
    if clinic == 0:
        rows.loc[(rows["woman"] == 1) & (rng.random(count) < 0.8), "readmitted"] = 0
    return rows[:2000], rows[2000:]


def risks(weights: np.ndarray, bias: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    return 1 / (1 + np.exp(-rows[INPUTS].to_numpy() @ weights - bias))
