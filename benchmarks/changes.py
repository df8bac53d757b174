"""How often `compare` has a headline when nothing changed, and when one party's model got worse.

python benchmarks/changes.py STROKE.csv [DRAWS]

Logistic regressions are fitted on a third of the stroke trial. Each draw deals the rest at random
to two quarters, and audits their scores. In the second, half of Italy's cases may get the
scores of people who lived.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedfair

PARTY, LABEL, PLANTED = "COUNTRY", "died14", "ITAL"


def scored(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that no model was fitted on, with a shared score and each party's own."""
    inputs = pd.get_dummies(table.drop(columns=[PARTY, LABEL]))
    fitted = np.random.default_rng(0).random(len(table)) < 1 / 3

    def risks(rows: pd.Series) -> np.ndarray:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))
        return model.fit(inputs[rows], table[LABEL][rows]).predict_proba(inputs)[:, 1]

    found = table[[PARTY, "SEX", LABEL]].assign(shared=risks(fitted), own=np.nan)
    for party in table[PARTY].unique():
        own = table[PARTY] == party
        found.loc[own, "own"] = risks(own & fitted)[own]
    return found[~fitted]


def spoiled(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Half of one party's cases have a survivor's score."""
    hit = (rows[PARTY] == PLANTED) & (rows[LABEL] == 1) & (rng.random(len(rows)) < 0.5)
    survivors = rows["shared"][rows[LABEL] == 0]
    return rows.assign(shared=rows["shared"].mask(hit, rng.choice(survivors, len(rows))))


def main(path: str, draws: int) -> None:
    table, false, found = scored(pd.read_csv(path)), 0, 0
    for draw in range(draws):
        rng = np.random.default_rng([1, draw])
        early = rng.random(len(table)) < 0.5
        with tempfile.TemporaryDirectory() as folder:
            first, same, worse = (
                fedfair.audit(
                    rows,
                    party=PARTY,
                    label=LABEL,
                    sensitive="SEX",
                    score="shared",
                    baseline="own",
                    out=Path(folder, str(at)),
                    workers=1,
                    report=False,
                    progress=False,
                )
                for at, rows in enumerate(
                    (table[early], table[~early], spoiled(table[~early], rng))
                )
            )
            changes = fedfair.compare(first, same, worse, out=Path(folder, "changes")).changes
        discoveries = changes[changes["discovery"]]
        false += (discoveries["run"] == "1").any()
        found += (
            len(discoveries.query("run == '2' and party == @PLANTED and direction == 'worse'")) > 0
        )
    print(f"Nothing changed, and the headline said otherwise: {false} of {draws}")
    print(f"{PLANTED} got worse, and the headline said so: {found} of {draws}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 40)
