"""The Health row of Chang and Shokri's Table 1, from a clean census table and a spoiled one.

    python benchmarks/health_row.py COVERAGE

The authors' published loader filters the survey's rows, and then joins their one-hot columns back
on by the row numbers from before the filter. `spoiled` imitates that. Both tables are audited with
the settings of `acs-coverage`, and printed beside the paper's values.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import fedfair
from fedfair.datasets.acs_tasks import CODES, TASKS

INPUTS = TASKS["coverage"].features
CATEGORIES = [name for name in INPUTS if name in CODES]
# The authors' loader takes each person's groups from their own row, whatever the model reads.
OWN_GROUPS = {"own_sex": "SEX", "own_race": "RAC1P"}
KEPT = 0.35  # a guess at the share of the survey's rows that the task's filter keeps
COLUMNS = ["Accuracy", "Sex DP", "Sex EO", "Race DP", "Race EO"]
PAPER = {
    "standalone": [0.683, 0.019, 0.042, 0.108, 0.226],
    "centralized": [0.714, 0.015, 0.034, 0.079, 0.170],
    "fedavg": [0.709, 0.013, 0.029, 0.072, 0.161],
}


def spoiled(table: pd.DataFrame, kept: float) -> pd.DataFrame:
    """Give each row the categorical inputs of another person in its state, or none.

    A prepared table has lost its row numbers from before the filter, so they are drawn at random.
    A row whose number was p gets the categories of the state's p-th row after the filter. If the
    state has no such row they are missing, which fedfair encodes as zeros, as the loader does.
    """
    random, states = np.random.default_rng(0), []
    for _, own in table.groupby("ST"):
        numbers = np.sort(random.choice(round(len(own) / kept), len(own), replace=False))
        others = own[CATEGORIES].astype("Int64").reset_index(drop=True).reindex(numbers)
        states.append(own.assign(**others.set_axis(own.index)))
    return pd.concat(states).sort_index()


def by_seed(table: pd.DataFrame, out: Path, options: argparse.Namespace) -> pd.DataFrame:
    """Audit the table, and return the mean over parties of `COLUMNS`, by model and seed."""
    columns = {name: [*map(str, CODES[name])] if name in CODES else "number" for name in INPUTS}
    columns |= {name: columns[each] for name, each in OWN_GROUPS.items()} | {"label": ["0", "1"]}
    # The source `acs` takes its groups from the inputs, so the same columns are declared instead.
    reading = {
        "data.source": "table",
        "data.options": {},
        "data.columns": columns,
        "data.drop": list(OWN_GROUPS),
        "data.repeats": "apart",
        "data.keep_extreme": [name for name in INPUTS if name not in CODES],
    }
    result = fedfair.audit(
        "acs-coverage",
        data=table,
        sensitive=list(OWN_GROUPS),
        seeds=options.seeds,
        rounds=options.rounds,
        influence="off",
        set=reading | {"explain.enabled": False, "measure_every": options.rounds},
        workers=options.workers,
        out=out,
        report=False,
    )
    own = result.metrics[result.metrics["party"] != "(all)"]
    means = own.groupby(["attribute", "model", "seed"])[["accuracy", "dp_gap", "eo_gap"]].mean()
    sex, race = (means.loc[name] for name in OWN_GROUPS)
    return pd.concat([sex, race.drop(columns="accuracy")], axis=1).set_axis(COLUMNS, axis=1)


def main() -> None:
    """Print each model's mean and standard deviation over seeds, beside the paper's value."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a prepared ACSPublicCoverage table, as Parquet")
    parser.add_argument("--out", type=Path, default=Path("runs/health-row"))
    parser.add_argument("--kept", type=float, default=KEPT, help="the share that the filter keeps")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    clean = pd.read_parquet(options.data).reset_index(drop=True)
    clean = clean.assign(**{name: clean[column] for name, column in OWN_GROUPS.items()})
    wrong = spoiled(clean, options.kept)
    found = {
        "Spoiled": by_seed(wrong, options.out / f"spoiled-{options.kept}", options),
        "Clean": by_seed(clean, options.out / "clean", options),
    }
    rows = {}
    for model, published in PAPER.items():
        rows[model, "The paper"] = [f"{each:.3f}" for each in published]
        for name, seeds in found.items():
            own = seeds.loc[model]
            rows[model, name] = [f"{own[c].mean():.3f} ± {own[c].std():.3f}" for c in COLUMNS]
    print(pd.DataFrame(rows, index=COLUMNS).T.to_string())
    guessed = 1 - clean.groupby("ST")["label"].mean().mean()
    print(f"Always predicting no coverage has an accuracy of {guessed:.3f}.")
    print(f"{wrong['SEX'].isna().mean():.0%} of the spoiled rows have no categories.")


if __name__ == "__main__":
    main()
