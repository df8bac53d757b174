"""Made-up patients at twelve made-up hospitals, as CSV files to practise on.

`python -m fedfair.data.example` writes the files into the working directory. No row describes a
real person, and the effects are invented, so they say nothing about medicine.

Three facts are built in, so that a reader can check an audit's answers against them:

- Men are at higher risk of readmission than women, by the same rule at every hospital.
- Lakeside readmits far fewer patients than the other hospitals do, for a reason that no column
  records.
- Every hospital records every group's outcomes correctly, and ethnicity has no effect.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fedfair.base.arrays import stream

PATIENTS = {
    "Bayview": 600,
    "Central": 900,
    "Downtown": 700,
    "East": 600,
    "Harbour": 700,
    "Hillside": 500,
    "Lakeside": 1000,
    "North": 700,
    "Parkside": 500,
    "Riverside": 600,
    "South": 700,
    "West": 500,
}
LAKESIDE_SHIFT = -1.4  # in the log-odds of each of its patients
DIAGNOSES = 80  # too many for one hospital to learn well alone, so that joining has a point
YEAR_OF_FILE = {"patients.csv": 1, "new_patients.csv": 2}


def hospitals(year: int = 1) -> pd.DataFrame:
    """A table with one row for each patient of the twelve hospitals, the same on every call.

    Args:
        year: Each year has other patients, whose risks follow the same rules.
    """
    table = pd.concat([_patients(name, year) for name in PATIENTS], ignore_index=True)
    table.insert(0, "patient_id", [f"P{year}{row:04}" for row in table.index])
    return table


def _patients(hospital: str, year: int) -> pd.DataFrame:
    rng, size = stream("example", hospital, year), PATIENTS[hospital]
    male = rng.random(size) < 0.5
    age = rng.normal(66, 13, size).clip(18, 95).round().astype(int)
    earlier_stays = rng.poisson(0.5 + 0.2 * male)
    days = 1 + rng.poisson(3.5, size)
    diagnosis = rng.integers(DIAGNOSES, size=size)
    diagnosis_effects = stream("example", "diagnoses").normal(0, 0.45, DIAGNOSES)
    log_odds = (
        -2.5
        + 0.6 * male
        + 0.03 * (age - 66)
        + 0.6 * earlier_stays
        + 0.1 * (days - 4)
        + diagnosis_effects[diagnosis]
        + LAKESIDE_SHIFT * (hospital == "Lakeside")
    )
    readmitted = rng.random(size) < expit(log_odds)
    return pd.DataFrame(
        {
            "hospital": hospital,
            "sex": np.where(male, "male", "female"),
            "ethnicity": rng.choice(["A", "B", "C"], size, p=[0.55, 0.3, 0.15]),
            "age": age,
            "diagnosis": [f"D{code + 1:02}" for code in diagnosis],
            "earlier_stays": earlier_stays,
            "days_in_hospital": days,
            "readmitted": readmitted.astype(int),
        }
    )


def main() -> None:
    """Write the files into the working directory, or nothing if either name is taken."""
    if taken := [name for name in YEAR_OF_FILE if Path(name).exists()]:
        sys.exit(f"Error: {taken[0]} is here already. Run this in an empty folder.")
    for name, year in YEAR_OF_FILE.items():
        table = hospitals(year)
        table.to_csv(name, index=False)
        print(f"Wrote {len(table):,} made-up patients to {name}.")


if __name__ == "__main__":
    main()
