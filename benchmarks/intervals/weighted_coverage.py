"""How often the 95% intervals cover the truth, with the survey weights of NHANES.

The population is the one that the table's weights describe. Each draw takes rows at random, with
their weights, deals them to four parties, and audits two fixed models of diabetes. The truth comes
from scikit-learn and NumPy.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fedfair

TARGET, CUT = 0.93, 0.12
ATTRIBUTES, MODELS = ("sex", "race"), ("shared", "own")
GAPS = {"dp_gap": "selection_rate", "opportunity_gap": "sensitivity", "auroc_gap": "auroc"}


def population(folder: Path) -> pd.DataFrame:
    raw = pd.read_csv(folder / "nhanes" / "nhanes_2015.csv")
    table = pd.DataFrame({"sex": raw.RIAGENDR, "race": raw.RIDRETH3}).astype(str)
    table = table.assign(y=(raw.LBXGH >= 6.5).astype(int), w=raw.WTMEC2YR)
    numbers = raw[["RIDAGEYR", "DMDEDUC2"]].assign(income=raw.INDFMPIR.fillna(2))
    inputs = {"shared": numbers.join(pd.get_dummies(table.race)), "own": numbers[["RIDAGEYR"]]}
    for name, own in inputs.items():
        model = LogisticRegression(max_iter=2000).fit(own, table.y, table.w / table.w.mean())
        table[name] = model.predict_proba(own)[:, 1]
    return table


def figures(rows: pd.DataFrame, model: str) -> dict[str, float]:
    y, risk, w = rows.y, rows[model], rows.w
    flagged = risk > CUT

    def mean(values: pd.Series, among: pd.Series | bool = True) -> float:
        return np.average(values, weights=w * among)

    slope = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(rows[[model]]), y, w / w.mean())
    return {
        "selection_rate": mean(flagged),
        "sensitivity": mean(flagged, y == 1),
        "specificity": mean(~flagged, y == 0),
        "ppv": mean(y, flagged),
        "accuracy": mean(flagged == y),
        "outcome_rate": mean(y),
        "auroc": roc_auc_score(y, risk, sample_weight=w),
        "brier": mean((risk - y) ** 2),
        "calibration": mean(risk - y),
        "calibration_slope": slope.coef_[0, 0],
        "net_benefit": mean(flagged * (y - (1 - y) * CUT / (1 - CUT))),
    }


def truths(table: pd.DataFrame) -> pd.DataFrame:
    """By model, attribute and group."""
    cells = [(a, g, rows) for a in ATTRIBUTES for g, rows in table.groupby(a)]
    found = {(m, a, g): figures(rows, m) for m in MODELS for a, g, rows in cells}
    return pd.DataFrame(found).T


def covered(table: pd.DataFrame, truth: pd.DataFrame, rows: int, seed: int) -> list[tuple]:
    rng = np.random.default_rng(seed)
    drawn = table.iloc[rng.integers(len(table), size=rows)].assign(site=rng.integers(4, size=rows))
    roles: dict[str, Any] = {"party": "site", "label": "y", "sensitive": ATTRIBUTES, "weight": "w"}
    models: dict[str, Any] = {
        "score": "shared",
        "baseline": "own",
        "strategy": [],
        "threshold": CUT,
    }
    settings = {"data.repeats": "apart", "explain.enabled": False, "influence": "off"}
    with tempfile.TemporaryDirectory() as out:
        running: dict[str, Any] = {"out": out, "workers": 1, "report": False, "progress": False}
        result = fedfair.audit(drawn, **roles, **models, **running, set=settings)
        return [each for each in _checks(result, truth) if np.isfinite(each[2])]


def _checks(result: fedfair.Result, truth: pd.DataFrame) -> Iterator[tuple]:
    """What is estimated, its true value, and the ends of its interval."""
    for row in result.read("groups", model="shared").itertuples():
        for name in truth.columns.drop("net_benefit"):
            ends = getattr(row, f"{name}_low"), getattr(row, f"{name}_high")
            yield (
                (name, row.party == "(all)"),
                truth[name]["shared", row.attribute, row.group],
                *ends,
            )
    for row in result.served.itertuples():
        if row.attribute in ATTRIBUTES and row.measure != "cases_found":
            gain = np.subtract(*(truth[row.measure][m, row.attribute, row.group] for m in MODELS))
            kind = f"benefit in {row.measure}", row.party == "(all)"
            yield kind, -gain if row.measure == "brier" else gain, row.low, row.high
    for row in result.read("verdicts", attribute="sex").itertuples():  # both groups always count
        if row.metric in GAPS:
            joined, alone = (np.ptp(truth[GAPS[row.metric]][m, "sex"]) for m in MODELS)
            yield (row.metric, row.party == "(all)"), joined, row.joined_low, row.joined_high
            yield (
                (f"benefit in {row.metric}", row.party == "(all)"),
                alone - joined,
                row.low,
                row.high,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds nhanes/")
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--rows", type=int, default=5201)
    asked = parser.parse_args()
    table, hits = population(asked.data), defaultdict(list)
    one_draw = partial(covered, table, truths(table).sort_index(), asked.rows)
    with ProcessPoolExecutor() as pool:
        for checks in pool.map(one_draw, range(asked.draws), chunksize=10):
            for kind, true, low, high in checks:
                hits[kind].append(low <= true <= high)
    shares = pd.Series({kind: np.mean(each) for kind, each in hits.items()}).unstack()
    print((100 * shares).round(1).set_axis(["A party", "Pooled"], axis=1).to_string())
    print(f"Least: {shares.min(axis=None):.1%}, against {TARGET:.0%}")


if __name__ == "__main__":
    main()
