"""Columns of scores as people store them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from support import read_score

import fedfair
from fedfair.data.flaws.misread_scores import ScoredRows, ranks_backwards

rng = np.random.default_rng(0)
RISK = expit(1.5 * rng.normal(size=600) - 1)
TABLE = pd.DataFrame({"site": np.repeat(["A", "B", "C"], 200), "sex": rng.choice(["f", "m"], 600)})
TABLE["y"] = (rng.random(600) < RISK).astype(int)
POINTS, AT_B, FIRST = (RISK * 40).round(), TABLE.site == "B", TABLE.index < 60


def read(scores, **settings):
    return read_score(TABLE.assign(model=scores), None, party="site", **settings)


@pytest.mark.parametrize("scores", [RISK, POINTS, 100 * RISK, (RISK > 0.3) * 1])
@pytest.mark.parametrize("code", [-1, -9, -999, 999])
def test_a_code_for_no_score_is_refused_until_it_is_declared(scores, code):
    with pytest.raises(fedfair.InputError, match=f"60 of its rows.*data.missing={code}"):
        read(np.where(FIRST, code, scores))
    pd.DataFrame(TABLE.assign(model=np.where(FIRST, code, scores) * 1.0)).to_csv("t.csv")
    log_odds, _ = read_score("t.csv", None, party="site", missing=[str(code)])
    assert roc_auc_score(TABLE.y[60:], log_odds) == pytest.approx(
        roc_auc_score(TABLE.y[60:], scores[60:])
    )


def test_points_may_truly_be_negative():
    assert read(POINTS - 5)[1].span == (-5, POINTS.max() - 5)
    assert read(POINTS - 1, not_missing=["-1"])[1].span[0] == -1


@pytest.mark.parametrize(
    ("scores", "settings", "message"),
    [
        (np.where(AT_B, 100, 1) * RISK, {}, "in per cent at B, and from 0 to 1 at A and C"),
        (np.where(AT_B, 1, 100) * RISK, {}, "in per cent at A and C, and from 0 to 1 at B"),
        (np.where(AT_B, 1, 100) * RISK, {"scales": {"model": "percent"}}, "at B no score is above"),
        (1 - RISK, {}, r"ranks backwards: its AUROC for y = 1 is 0.19.*rises_with.model=0"),
        (np.where(AT_B, 1 - RISK, RISK), {}, "ranks backwards at B"),
        (-POINTS, {}, "ranks backwards"),
        (RISK < 0.3, {}, "ranks backwards"),
        (RISK, {"rises_with": {"model": "dead"}}, "'y' has no 'dead'"),
        (RISK, {"rises_with": {"modle": "1"}}, "there is no score 'modle'"),
        (RISK, {"features": ["sex"]}, "data.features is for a model"),
    ],
)
def test_a_score_that_would_be_misread_is_refused(scores, settings, message):
    with pytest.raises(fedfair.InputError, match=message):
        read(scores, **settings)


def test_a_score_of_the_other_outcome_is_turned_round_and_one_that_is_meant_is_not():
    other, same = ({"rises_with": {"model": value}} for value in "01")
    np.testing.assert_allclose(read(1 - RISK, **other)[0], logit(RISK))
    np.testing.assert_allclose(read(1 - RISK, **same)[0], -logit(RISK))
    np.testing.assert_array_equal(read((RISK < 0.3) * 1, **other)[0] > 0, RISK >= 0.3)
    log_odds, column = read(50 - POINTS, **other)
    np.testing.assert_allclose(log_odds, read(POINTS)[0])
    assert column.span == (50, 50 - POINTS.max())


@given(st.integers(0, 10**6), st.sampled_from([3, 20, 1000]))
def test_the_auroc_of_a_backwards_score_is_scikit_learns(seed, levels):
    noise = np.random.default_rng(seed).normal(size=600)
    scores = (levels * expit(noise - 2 * TABLE.y)).round().to_numpy()
    found = ranks_backwards(scores, ScoredRows(np.full(600, "A"), TABLE.y.to_numpy()))
    assert found.auroc == pytest.approx(roc_auc_score(TABLE.y, scores))


def test_a_useless_score_is_seldom_called_backwards():
    rows = ScoredRows(TABLE.site.to_numpy(), TABLE.y.to_numpy())
    draws = np.random.default_rng(1).normal(size=(100, 600))
    assert sum(bool(ranks_backwards(each, rows)) for each in draws) <= 3


@pytest.mark.parametrize(
    "store",
    [
        lambda risks: risks.astype("f4"),
        lambda risks: risks.astype("f4").astype(float),
        lambda risks: [f"{each:.9g}" for each in risks.astype("f4")],
        lambda risks: [f"{100 * each:.1f}%" for each in risks],
    ],
)
@pytest.mark.parametrize("cut", [0.1, 0.2, 0.3, 0.7])
def test_a_risk_at_the_cut_is_never_flagged(store, cut):
    log_odds, _ = read(store(RISK.round(1)), threshold=cut)
    np.testing.assert_array_equal(log_odds > logit(cut), RISK.round(1) > cut)


def test_a_stata_label_is_predicted_by_its_code_whichever_is_rarer():
    table = TABLE.assign(y=1 - TABLE.y, model=1 - RISK)
    pyreadstat.write_dta(table, "t.dta", variable_value_labels={"y": {0: "Alive", 1: "Dead"}})
    np.testing.assert_allclose(read_score("t.dta", None)[0], -logit(RISK))
