"""What default audits give under a privacy budget, over fresh draws of the noise.

python benchmarks/private_training.py models DATA      # AUROC, mean risk and the share flagged
python benchmarks/private_training.py coverage DATA    # how often the gaps' intervals hold
python benchmarks/private_training.py constants DATA   # other constants, on the tables for tuning

DATA has stroke/stroke.csv, sparcs/sparcs.csv, acs/, adult/ and nhanes/. A further argument sets the
number of draws, and for coverage any more are the epsilons.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fedfair
from fedfair.aggregation.noised import pace

STATES, ROWS = ["CA", "FL", "GA", "IL", "NY", "OH", "PA", "TX"], 5000


class Case(NamedTuple):
    """A table, and how to audit it."""

    table: pd.DataFrame
    party: str
    label: str
    sensitive: str
    settings: dict[str, Any] = {}


def stroke(data: Path) -> Case:
    table = pd.read_csv(data / "stroke" / "stroke.csv")
    return Case(table, "COUNTRY", "died14", "SEX,AGE", {"data.bands.AGE": "65,80"})


def reported(data: Path) -> dict[str, Case]:
    sparcs = pd.read_csv(data / "sparcs" / "sparcs.csv")
    census = pd.read_parquet(data / "acs" / "ACSIncome_2018.parquet").query("ST in @STATES")
    census = census.groupby("ST", observed=True).sample(ROWS, random_state=0)
    codes = {"data.categorical": "COW,MAR,RELP,SEX,RAC1P", "data.drop": "OCCP,POBP"}
    return {
        "stroke": stroke(data),
        "sparcs": Case(sparcs, "hospital", "nursing_home", "race,sex", {"data.drop": "days,area"}),
        "census": Case(census.reset_index(drop=True), "ST", "label", "SEX", codes),
    }


def for_tuning(data: Path) -> dict[str, Case]:
    """Each is dealt to eight sites at random. The second and fourth make the outcome rare."""
    names = "age work weight school years marriage job family race sex gain loss hours land label"
    adult = pd.read_csv(data / "adult" / "adult.data", names=names.split(), skipinitialspace=True)
    adult = adult.drop(columns=["weight", "school", "land"]).assign(label=adult["label"] == ">50K")
    cover = pd.read_parquet(data / "acs" / "ACSPublicCoverage_2018.parquet").drop(columns="ST")
    codes = list(cover.columns.difference(["AGEP", "PINCP", "SCHL", "label"]))
    nhanes = pd.read_csv(data / "nhanes" / "nhanes_2015.csv").drop(columns=["SDMVSTRA", "WTMEC2YR"])
    nhanes["label"] = nhanes.pop("LBXGH") >= 6.5

    def case(table: pd.DataFrame, sensitive: str, cases_kept: float = 1, **data: Any) -> Case:
        rng = np.random.default_rng(0)
        table = table[(table["label"] == 0) | (rng.random(len(table)) < cases_kept)]
        table = table.sample(min(len(table), 15_000), random_state=0).reset_index(drop=True)
        table = table.assign(
            label=table["label"].astype(int), site=rng.integers(8, size=len(table))
        )
        return Case(table, "site", "label", sensitive, {f"data.{k}": v for k, v in data.items()})

    return {
        "adult": case(adult, "sex"),
        "adult, rare": case(adult, "sex", 0.3),
        "public coverage, with its codes as numbers": case(cover, "SEX"),
        "public coverage, rare": case(cover, "SEX", 0.25, categorical=codes),
        "nhanes": case(nhanes, "RIAGENDR"),
    }


def audits(case: Case, epsilon: float | None, draws: int) -> Iterator[fedfair.Result]:
    """Each draw has its own noise, and its own split of the rows."""
    roles = {"party": case.party, "label": case.label, "sensitive": case.sensitive}
    for seed in range(draws):
        settings = case.settings | {"privacy.epsilon": epsilon, "seeds": [seed]}
        with tempfile.TemporaryDirectory() as out:
            quiet = {"out": out, "workers": 1, "report": False, "progress": False}
            yield fedfair.audit(data=case.table, set=settings, **roles, **quiet)  # type: ignore[arg-type]


def figures(case: Case, epsilon: float | None, draws: int) -> pd.DataFrame:
    """By draw, exactly, on the test rows. The share flagged is of all rows."""
    found = []
    for result in audits(case, epsilon, draws):
        tested, used = result.predictions("fedavg"), fedfair.predict(result, case.table)
        labels, risks = tested["label"].astype(int), tested["score"].clip(1e-9, 1 - 1e-9)
        audited = result.performance.query("model == 'fedavg' and party == '(all)'").iloc[0]
        found.append(
            {
                "AUROC": roc_auc_score(labels, risks),
                "mean risk": 100 * used["score"].mean(),
                "risk off": 100 * abs(used["score"].mean() - case.table[case.label].mean()),
                "slope": LogisticRegression(C=1e6)
                .fit(logit(tested[["score"]].clip(1e-9, 1 - 1e-9)), labels)
                .coef_.item(),
                "flagged": 100 * used["decision"].mean(),
                "flagged off": 100 * abs(used["decision"].mean() - audited["selection_rate"]),
            }
        )
    return pd.DataFrame(found)


def models(data: Path, draws: int = 10) -> None:
    for name, case in reported(data).items():
        print(f"{name}: {100 * case.table[case.label].mean():.1f}% have the outcome")
        for epsilon in (1, 3, 8):
            found = figures(case, epsilon, draws)
            means = ", ".join(f"{key} {value:.3f}" for key, value in found.mean().items())
            worst = found[["risk off", "flagged off"]].max().round(2).tolist()
            print(f"  epsilon {epsilon}: {means}; the worst draws are off by {worst}", flush=True)


def constants(data: Path, draws: int = 4) -> None:
    tried = [{}, {"WEIGHT_NOISE": 0.06}, {"WEIGHT_NOISE": 0.24}, {"CLIPPED": 1.0}]
    for name, case in for_tuning(data).items():
        for epsilon, changes in product((1, 3), tried):
            with patch.dict(vars(pace), changes):
                found = figures(case, epsilon, draws).mean().round(3).to_dict()
            print(f"{name}, epsilon {epsilon}, {changes or 'as chosen'}: {found}", flush=True)


def coverage(data: Path, draws: int = 100, *epsilons: int) -> None:
    """By age. The truth is the model's exact gap, on all of the trial's rows or on those tested."""
    case = stroke(data)
    ages = np.digitize(case.table["AGE"], [65, 80])
    for epsilon in epsilons or (1, 3, 8):
        found, shown = [], 0
        for result in audits(case, epsilon, draws):
            rows = fedfair.predict(result, case.table).assign(age=ages)
            tested = rows.loc[result.predictions("fedavg")["row"]]
            said = result.performance.query("party == '(all)' and attribute == 'AGE'").iloc[0]
            shown += result.skill["low"].item() > 0
            for (gap, whole), part in zip(_gaps(rows).items(), _gaps(tested).values(), strict=True):
                low, high = said[f"{gap}_low"], said[f"{gap}_high"]
                found.append((gap, low <= whole <= high, low <= part <= high, high - low))
        table = pd.DataFrame(found, columns=["gap", "all rows", "test rows", "width"])
        print(f"Epsilon {epsilon}. Shown to be better than a guess in {shown} of {draws} draws.")
        print((100 * table.groupby("gap").mean()).round(1).to_string(), flush=True)


def _gaps(rows: pd.DataFrame) -> dict[str, float]:
    """A group that has no row for a figure, as when none is flagged, is left out of its gap."""

    def gap(values: pd.Series, among: pd.Series | slice = slice(None)) -> float:
        return np.ptp(values[among].groupby(rows["age"]).mean())

    died, flagged = rows["died14"], rows["decision"]
    return {
        "dp_gap": gap(flagged),
        "eo_gap": max(gap(flagged, died == 1), gap(flagged, died == 0)),
        "opportunity_gap": gap(flagged, died == 1),
        "specificity_gap": gap(flagged, died == 0),
        "accuracy_gap": gap(flagged == died),
        "ppv_gap": gap(died, flagged == 1),
        "calibration_gap": gap(rows["score"] - died),
    }


if __name__ == "__main__":
    cases: dict[str, Any] = {case.__name__: case for case in (models, coverage, constants)}
    cases[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
