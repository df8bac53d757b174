"""What secure sums and a privacy budget keep, at real sites over TLS.

python benchmarks/real_sites/deployed_privacy.py stroke STROKE_CSV
python benchmarks/real_sites/deployed_privacy.py agreement STROKE_CSV
python benchmarks/real_sites/deployed_privacy.py thin CSV_WITH_hospital_race_approved
python benchmarks/real_sites/deployed_privacy.py census ACS_INCOME_PARQUET
python benchmarks/real_sites/deployed_privacy.py isic ISIC_FOLDER
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import fedfair
from fedfair.datasets.images import locate
from fedfair.datasets.isic import lesions
from fedfair.report.view import report_views

from one_machine import audits

STATES, ROWS = ["CA", "FL", "GA", "IL", "NY", "OH", "PA", "TX"], 5000
CODES = "COW,MAR,RELP,SEX,RAC1P"


def stroke(path: Path) -> None:
    """One country records nine tenths of its men's deaths as survivals."""
    trial = pd.read_csv(path)
    dead = trial.query("COUNTRY == 'ITAL' and SEX == 'M' and died14 == 1")
    trial.loc[dead.sample(frac=0.9, random_state=0).index, "died14"] = 0
    once = "rounds=1 seeds=1 influence=off explain.enabled=false"
    studies = {"secure": once, "plain": f"{once} privacy.aggregation=plain", "default": ""}
    weights = []
    for result in audits(trial, "COUNTRY", "--label died14 --sensitive SEX", studies):
        weights.append(result.model("fedavg").weights)
        if len(weights) == 2:
            print(
                f"After a round, the weights differ by at most {np.ptp(weights, axis=0).max():.1e}"
            )
        if len(weights) == 3:
            print(result.answers.query("question == 'sources'").to_string(index=False))


def agreement(path: Path) -> None:
    """The trial's default audit at its eight countries, beside the simulation of the same study."""
    trial = pd.read_csv(path)
    roles = "--label died14 --sensitive SEX,AGE --set data.bands.AGE=65,80"
    for result in audits(trial, "COUNTRY", roles, {"trial": ""}):
        simulated = fedfair.audit(
            "trial.yaml", data=trial, set={"silos": False}, report=False, progress=False
        )
        keys = ["model", "attribute", "question"]
        both = result.answers.merge(simulated.answers, on=keys, suffixes=("", "_simulated"))
        print(both[[*keys, "answer", "answer_simulated"]].to_string(index=False))
        print(f"{(both.answer == both.answer_simulated).sum()} of {len(both)} answers agree.")


def thin(path: Path) -> None:
    """A group is under the floor at every site."""
    table, study = pd.read_csv(path), {"thin": "seeds=1 rounds=10 threshold=0.5"}
    for result in audits(table, "hospital", "--label approved --sensitive race", study):
        simulated = fedfair.audit(
            "thin.yaml", data=table, set={"silos": False}, report=False, progress=False
        )
        for name, each in (("secure sums", result), ("simulation", simulated)):
            print(f"Pooled DP gap by {name}: {report_views(each)[0].overall().joined:.1%}")


def census(path: Path) -> None:
    """Accuracy is on as many further rows of each state, which no site holds."""
    everyone = pd.read_parquet(path).drop(columns=["OCCP", "POBP"]).query("ST in @STATES")
    drawn = everyone.groupby("ST", observed=True).sample(2 * ROWS, random_state=0)
    drawn["ST"] = drawn["ST"].astype(str)
    held, fresh = drawn.iloc[::2], drawn.iloc[1::2]
    roles = f"--label label --sensitive SEX --set data.categorical={CODES}"
    studies = {"exact": "explain.enabled=false influence=off", "private": "privacy.epsilon=3"}
    for name, result in zip(studies, audits(held, "ST", roles, studies), strict=False):
        own, shared, seeds = list[pd.Series](), list[pd.Series](), result.experiment.seed_values
        for state, rows in fresh.groupby("ST"):
            at_site = fedfair.load(Path("sites", str(state), "runs", result.manifest["run_id"]))
            for found, run in ((own, at_site), (shared, result)):
                models = (run.model("fedavg", seed, str(state)) for seed in seeds)
                found += [each.predict(rows) == rows["label"] for each in models]
        said = result.performance.query("model == 'fedavg' and party == '(all)'").iloc[0]
        print(
            f"{name}: accuracy {np.mean(own):.2%} as the sites cut it, and {np.mean(shared):.2%} "
            f"as the coordinator does. DP gap {said.dp_gap:.1%} ({said.dp_gap_low:.1%} to "
            f"{said.dp_gap_high:.1%})"
        )
        if result.experiment.privacy.epsilon:
            print(f"Spent: {result.privacy.epsilon.max():g}. By dp-accounting: {_recounted():.4f}")


def _recounted() -> float:
    """From one site's own record, by privacy loss distributions."""
    from dp_accounting import GaussianDpEvent
    from dp_accounting.pld import PLDAccountant

    accountant = PLDAccountant()
    with closing(sqlite3.connect(f"sites/{STATES[0]}/spent.sqlite")) as database:
        for cost, times in database.execute("SELECT cost, COUNT(*) FROM spent GROUP BY cost"):
            accountant.compose(GaussianDpEvent(cost**-0.5), times)
    return accountant.get_epsilon(1e-5)


def isic(folder: Path) -> None:
    """Each centre has a table, and a folder of images."""
    table = lesions(folder)[0]
    table = table[[path is not None for path in locate(table["image"], folder)]]
    table = table[["centre", "image", "sex", "diagnosis"]].rename(columns={"image": "file"})
    roles = "--label diagnosis --sensitive sex --set data.source=images --set data.options.size=32"
    for result in audits(
        table, "centre", roles, {"isic": "rounds=10 seeds=2"}, ["--images", str(folder)]
    ):
        shown = ["party", "metric", "standalone", "joined", "verdict"]
        print(result.verdicts.dropna(subset="benefit")[shown].round(3).to_string(index=False))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (stroke, agreement, thin, census, isic)}
    cases[sys.argv[1]](Path(sys.argv[2]).absolute())
