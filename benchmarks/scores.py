"""Audits of models that exist: are they right on the stroke trial, and how fast at any size?

scikit-learn's logistic regression is fitted on half of each country's rows, and on all of those.
The other half is audited, and each figure is set against scikit-learn's and Fairlearn's.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn import metrics as fair
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fedfair

from watching import watch

AUDIT = "-P", "-m", "fedfair", "audit", "--score", "federated", "--baseline", "local"


def scored_trial(path: Path) -> pd.DataFrame:
    trial = pd.read_csv(path)
    inputs = pd.get_dummies(trial.drop(columns=["COUNTRY", "died14"]), dtype=float)
    inputs = ((inputs - inputs.mean()) / inputs.std()).fillna(0)
    trains = np.random.default_rng(0).random(len(trial)) < 0.5

    def risks(rows: pd.Series | bool) -> np.ndarray:
        model = LogisticRegression().fit(inputs[trains & rows], trial["died14"][trains & rows])
        return model.predict_proba(inputs)[:, 1]

    trial["federated"], trial["local"] = risks(True), np.nan
    for country in trial["COUNTRY"].unique():
        own = trial["COUNTRY"] == country
        trial.loc[own, "local"] = risks(own)[own]
    return trial[~trains]


def flagged(rows: pd.DataFrame, column: str) -> pd.Series:
    """As many as died, in each country."""
    ranks = rows.groupby("COUNTRY")[column].rank(ascending=False)
    return ranks <= rows.groupby("COUNTRY")["died14"].transform("sum")


def figures(rows: pd.DataFrame) -> pd.Series:
    labels, risks, decided = rows["died14"], rows["risk"], rows["decided"]
    return pd.Series(
        {
            "selection_rate": fair.selection_rate(labels, decided, pos_label=True),
            "accuracy": metrics.accuracy_score(labels, decided),
            "sensitivity": metrics.recall_score(labels, decided),
            "specificity": metrics.recall_score(labels, decided, pos_label=0),
            "ppv": metrics.precision_score(labels, decided, zero_division=np.nan),
            "auroc": metrics.roc_auc_score(labels, risks),
            "brier": metrics.brier_score_loss(labels, risks),
            "calibration": risks.mean() - labels.mean(),
        }
    )


def errors(result: fedfair.Result, table: pd.DataFrame) -> pd.Series:
    """The widest difference in each figure and gap, over models, parties and sexes."""
    found = []
    for model, column in (("federated", "federated"), ("standalone", "local")):
        said = table.assign(risk=table[column], decided=flagged(table, column))
        for party, rows in [*said.groupby("COUNTRY"), ("(all)", said)]:
            by_sex, asked = rows.groupby("SEX").apply(figures), (rows["died14"], rows["decided"])
            gaps = (by_sex.max() - by_sex.min()).add_suffix("_gap")
            gaps["opportunity_gap"] = gaps["sensitivity_gap"]
            gaps["dp_gap"] = fair.demographic_parity_difference(*asked, sensitive_features=rows.SEX)
            gaps["eo_gap"] = fair.equalized_odds_difference(*asked, sensitive_features=rows.SEX)
            whole = result.read("performance", model=model, party=party).iloc[0]
            groups = result.read("groups", model=model, party=party).set_index("group")
            expected = pd.concat([figures(rows), gaps]).filter(whole.index)
            found += [
                whole[expected.index] - expected,
                (groups[by_sex.columns] - by_sex).abs().max(),
            ]
    return pd.DataFrame(found).astype(float).abs().max()


def million(path: Path) -> None:
    rng, rows = np.random.default_rng(0), 1_000_000
    risk = rng.normal(-2.5, 1.2, rows)
    table = {
        "site": rng.choice([f"H{at:02}" for at in range(50)], rows),
        "sex": rng.choice(["F", "M"], rows),
        "died": (rng.logistic(size=rows) < risk).astype(int),
        "federated": expit(risk + rng.normal(0, 0.3, rows)).round(6),
        "local": expit(risk + rng.normal(0, 0.6, rows)).round(6),
    }
    pd.DataFrame(table).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stroke", type=Path, help="the stroke trial's table")
    table = scored_trial(parser.parse_args().stroke)
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "table.csv"), Path(folder, "stroke")
        table.to_csv(path, index=False)
        roles = "--party", "COUNTRY", "--label", "died14", "--sensitive", "SEX"
        usage = watch(*AUDIT, "--data", path, *roles, "--out", out, out=out, cores=2)
        print(f"The stroke trial, {len(table):,} rows: {usage}\nThe widest differences:")
        print(errors(fedfair.load(out), table).to_string(float_format="{:.1e}".format))
        million(path)
        roles, out = (
            ("--party", "site", "--label", "died", "--sensitive", "sex"),
            out.with_name("m"),
        )
        usage = watch(*AUDIT, "--data", path, *roles, "--out", out, out=out, cores=2)
        print(f"A million rows in 50 parties: {usage}")


if __name__ == "__main__":
    main()
