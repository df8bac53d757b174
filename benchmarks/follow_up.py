"""Figures at a horizon: against scikit-survival on TCGA, and against a simulation's true risk.

It needs `pip install scikit-survival`.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv

import fedfair

FIVE_YEARS = 1826


def audited(table: pd.DataFrame, **options: Any) -> fedfair.Result:
    with tempfile.TemporaryDirectory() as out:
        running: dict[str, Any] = {"out": out, "workers": 1, "report": False, "progress": False}
        return fedfair.audit(table, score="risk", strategy=[], **running, **options)


def workbook(folder: Path) -> pd.DataFrame:
    """With a risk of death from age, cancer and stage. How good it is does not matter here."""
    table = pd.read_excel(next((folder / "tcga").glob("*.xlsx")), engine="calamine")
    table = table.dropna(subset=["OS", "OS.time"])
    age = table.age_at_initial_pathologic_diagnosis.fillna(60) / 10
    inputs = pd.get_dummies(table[["type", "ajcc_pathologic_tumor_stage"]]).assign(age=age)
    risk = LogisticRegression(max_iter=1000).fit(inputs, table.OS).predict_proba(inputs)[:, 1]
    return table[["bcr_patient_barcode", "gender", "race", "OS", "OS.time"]].assign(risk=risk)


def against_scikit_survival(table: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """Each group's censoring is modelled by its own Kaplan-Meier curve, on both sides."""
    follow_up = {"label": "OS", "time": "OS.time", "horizon": FIVE_YEARS}
    ours = audited(table, sensitive=attribute, **follow_up).read("groups", party="(all)")
    found = ours.set_index("group")[["auroc", "brier"]].dropna()
    for group in found.index:
        own = table[table[attribute] == group]
        outcomes = Surv.from_arrays(own.OS == 1, own["OS.time"])
        # It weighs later events too, and so cannot take one that nobody outlasts.
        tested = Surv.from_arrays((own.OS == 1) & (own["OS.time"] <= FIVE_YEARS), own["OS.time"])
        found.loc[group, "their_auroc"] = cumulative_dynamic_auc(
            outcomes, tested, own.risk, [FIVE_YEARS]
        )[0][0]
        found.loc[group, "their_brier"] = brier_score(outcomes, tested, 1 - own.risk, FIVE_YEARS)[
            1
        ][0]
    return found


def unequally_censored(seed: int, rows: int) -> pd.DataFrame:
    """Two groups with the same risks, at four parties. B is lost three times as fast."""
    rng = np.random.default_rng(seed)
    group, rate = rng.choice(["A", "B"], rows), 0.04 * np.exp(0.9 * rng.normal(size=rows))
    event, lost = rng.exponential(1 / rate), rng.exponential(1 / np.where(group == "B", 0.24, 0.08))
    people = {"site": rng.integers(4, size=rows), "group": group, "risk": -np.expm1(-5 * rate)}
    return pd.DataFrame(people | {"died": 1 * (event < lost), "years": np.minimum(event, lost)})


def against_the_true_risk(draws: int, rows: int) -> None:
    roles = {"party": "site", "label": "died", "sensitive": "group"}
    handling: dict[str, dict[str, Any]] = {
        "Weighted": {"time": "years", "horizon": 5},
        "The lost as survivors": {"set": {"data.drop": "years"}},
    }
    for name, options in handling.items():
        off, gaps = [], []
        for seed in range(draws):
            table = unequally_censored(seed, rows)
            if "time" not in options:
                table["died"] *= table.years <= 5
            result = audited(table, **roles, **options)
            off.append(100 * result.read("groups", party="(all)").calibration.to_numpy())
            verdicts = result.read("verdicts", party="(all)").set_index("metric")
            gaps.append(verdicts.joined_low.filter(like="_gap") > 0)
        print(f"\n{name}: calibration in A and B, in points")
        print("  mean", np.mean(off, axis=0).round(2), "furthest", np.abs(off).max(axis=0).round(2))
        print("  draws with a gap beyond noise:", pd.DataFrame(gaps).sum().to_dict(), "of", draws)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tcga/")
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--rows", type=int, default=60_000)
    asked = parser.parse_args()
    table = workbook(asked.data)
    found = pd.concat(against_scikit_survival(table, each) for each in ("gender", "race"))
    print(found.round(5).to_string())
    apart = found[["auroc", "brier"]].to_numpy() - found[["their_auroc", "their_brier"]].to_numpy()
    print("Furthest apart:", np.abs(apart).max(axis=0).round(5))
    against_the_true_risk(asked.draws, asked.rows)


if __name__ == "__main__":
    main()
