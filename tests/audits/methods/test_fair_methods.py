"""The fair methods in whole runs: against oracles, on several attributes, and at real sites."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from safetensors.numpy import load_file
from scipy.optimize import linprog
from sites import Sites
from sklearn.base import BaseEstimator
from support import PLAIN, audit, people, rows_of, table_bytes

import fedfair

AIMED = ["fedfb", "fairgrad", "thresholds", "logofair"]
NEW = [*AIMED, "fedminmax", "qffl"]
TABLE = people((3000, 3000, 2400))
QUICK = {"influence": "off", "threshold": 0.5}


class Identity(BaseEstimator):
    def fit(self, *_):
        return self

    def predict(self, scores):
        return scores[:, 0]

    def __sklearn_is_fitted__(self):
        return True


def pooled(result, attribute="sex"):
    return result.read("performance", party="(all)", attribute=attribute).set_index("model")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    strategies, out = ["fedavg", *AIMED], tmp_path_factory.mktemp("run")
    return audit(TABLE, strategy=strategies, rounds=20, sensitive="sex", out=out, **QUICK)


@pytest.mark.parametrize("name", AIMED)
def test_it_halves_the_gap_that_it_aims_at(run, name):
    found = pooled(run)
    assert found.dp_gap[name] < found.dp_gap["fedavg"] / 2
    assert found.accuracy[name] > found.accuracy["fedavg"] - 0.025


def test_thresholds_agree_with_fairlearns_on_pooled_rows(run):
    rows = pd.concat([rows_of(TABLE, "validation", party) for party in TABLE.site.unique()])
    scores = run.model("fedavg").predict_proba(rows)[:, None].astype(float)
    oracle = ThresholdOptimizer(estimator=Identity(), prefit=True, predict_method="predict")
    chances = oracle.fit(scores, rows.outcome, sensitive_features=rows.sex)._pmf_predict(
        scores, sensitive_features=rows.sex
    )[:, 1]
    ours = run.model("thresholds", party="site-00").predict(rows)
    # The optimum is flat, so the two agree on its value more closely than on its place.
    assert np.abs(ours - chances).mean() < 0.05
    accuracy = np.where(rows.outcome == 1, chances, 1 - chances).mean()
    assert (ours == rows.outcome).mean() == pytest.approx(accuracy, abs=0.005)
    assert np.ptp(pd.Series(ours).groupby(rows.sex.to_numpy()).mean()) < 0.01


def test_logofair_meets_both_bounds_as_cheaply_as_a_linear_program(run):
    parts = [
        rows_of(TABLE, part, party)
        for party in TABLE.site.unique()
        for part in ("train", "validation")
    ]
    rows = pd.concat(parts).sort_values("site", kind="stable")
    ours = np.concatenate(
        [run.model("logofair", party=p).predict(own) for p, own in rows.groupby("site")]
    )
    gains, male = 2 * run.model("fedavg").predict_proba(rows) - 1, (rows.sex == "m").to_numpy()
    scopes = [np.ones(len(rows), bool), *((rows.site == p).to_numpy() for p in rows.site.unique())]
    gaps = np.array(
        [(male & s) / (male & s).sum() - (~male & s) / (~male & s).sum() for s in scopes]
    )
    best = linprog(-gains, np.vstack([gaps, -gaps]), np.full(8, 0.01), bounds=(0, 1))
    assert np.abs(gaps @ ours).max() < 0.015
    assert gains @ ours / len(rows) == pytest.approx(-best.fun / len(rows), abs=0.003)


def test_qffl_with_equal_weights_agrees_with_flowers_own():
    flowers = "flwr.serverapp.strategy:QFedAvg"
    settings = {
        "qffl": {"q": 2, "weighting": "equal"},
        "theirs": {"strategy": flowers, "q": 2, "client_learning_rate": 0.1},
    }
    result = audit(set={"settings": settings}, strategy="qffl,theirs", influence="off")
    ours, theirs = (load_file(result.model_path(name)) for name in ("qffl", "theirs"))
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-5)


def test_fedminmax_lowers_the_loss_of_a_minority_that_follows_another_rule():
    table = people((1500, 1500))
    table["sex"] = np.where(np.arange(len(table)) % 8, "m", "f")
    table["outcome"] = table.outcome.mask(table.sex == "f", (table.hours > 0.4).astype(int))
    settings = {"data.drop": "sex", "settings.fedminmax.rate": 0.2}
    result = audit(
        table, settings, strategy="fedavg,fedminmax", model="logistic", rounds=30, **QUICK
    )
    rows = result.predictions("fedavg", "fedminmax")
    rows["loss"] = -np.log(np.where(rows.label == 1, rows.score, 1 - rows.score))
    worst = rows.groupby(["model", "sex"]).loss.mean().groupby("model").max()
    assert worst["fedminmax"] < 0.8 * worst["fedavg"]


def test_a_mitigation_acts_on_several_attributes_or_on_their_intersection():
    table = TABLE.assign(score=TABLE.score + 6 * (TABLE.origin == "a"))
    table["outcome"] = table.outcome.mask((table.origin == "a") & (table.score > 52), 1)
    settings = {
        "fairgrad": {"attribute": ["sex", "origin"]},
        "thresholds": {"attribute": "origin+sex"},
    }
    result = audit(
        table, {"settings": settings}, strategy="fedavg,fairgrad,thresholds", rounds=25, **QUICK
    )
    assert result.experiment.data.sensitive == ["sex", "origin", "sex+origin"]
    for attribute in result.experiment.data.sensitive:
        gaps = pooled(result, attribute).dp_gap
        assert max(gaps["fairgrad"], gaps["thresholds"]) < gaps["fedavg"] / 2


def test_logofair_refuses_more_than_two_groups():
    with pytest.raises(fedfair.InputError, match="it is for two groups, and 'origin' has 3"):
        audit(set={"settings.logofair.attribute": "origin"}, strategy="logofair")


@pytest.mark.parametrize("privacy", [{"silos": True}, PLAIN], ids=["secure", "plain"])
def test_all_work_at_real_sites_and_train_as_in_simulation(privacy):
    settings = privacy | {"strategies": NEW, "influence": "off", "training.keep": "best"}
    sites, quiet = Sites(), {"report": False, "progress": False, "workers": 1}
    result = sites.audit(settings)
    alike = fedfair.audit("study.yaml", data=sites.table, set=settings, out="alike", **quiet)
    assert table_bytes(result.path) == table_bytes(alike.path)
    gaps = pooled(result).dp_gap
    assert max(gaps["thresholds"], gaps["logofair"]) < gaps["qffl"]
