"""Pooled AUROC, calibration slopes and decision curves, against scikit-learn and by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support import PLAIN, audit, people, scored, sent, with_scores

from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.analyses.quality.performance import FinalMetrics
from fedfair.report.charts import groups as charts
from fedfair.report.pages.explorer import explorer
from fedfair.report.view import report_views

MODES = {"simulated": {}, "plain": PLAIN, "secure": {"silos": True}}
SCORES = {"score": "shared", "baseline": "own", "strategy": []}
MODELS = {"shared": "shared", "standalone": "own"}
# From a signal with a standard deviation of about 1, to risks.
SHAPES = {
    "wide": lambda z: expit(1.5 * z - 1),
    "narrow": lambda z: 0.36 + 0.01 * z,
    "far narrower": lambda z: 0.5 + 1e-5 * z,
    "skewed": lambda z: 0.32 + 0.08 * expit(4 * z - 9),
    "tied": lambda z: 0.36 + 0.001 * np.round(z),
    "two crowds": lambda z: np.where(z > 0, 0.7, 0.2) + 1e-4 * z,
    "tiny": lambda z: expit(z - 14),
}


def cohort(shape, sizes=(1500, 2400, 900)):
    """Parties whose case mix differs, with a shared score and a noisier one of their own."""
    table, rng = people(sizes), np.random.default_rng(2)
    signal = rng.normal(size=len(table)) + 0.6 * (table.site.factorize()[0] % 3 - 1)
    return table.assign(
        outcome=(rng.logistic(size=len(table)) < signal - 0.7).astype(int),
        shared=SHAPES[shape](signal),
        own=SHAPES[shape](0.7 * signal + 0.7 * rng.normal(size=len(table))),
    )


def each_group(result, table, name="groups"):
    """Each row of that table, with the people behind it and their risks."""
    for row in result.read(name).itertuples():
        own = table if row.party == "(all)" else table[table.site == row.party]
        if name != "performance":
            own = own[own[row.attribute] == row.group]
        yield row, own, own[MODELS[row.model]]


def auroc_error(result, table):
    """The largest, over everyone and each group of the pool."""
    return max(
        abs(row.auroc - roc_auc_score(own.outcome, risks))
        for name in ("groups", "performance")
        for row, own, risks in each_group(result, table, name)
        if row.party == "(all)"
    )


def slope(labels, risks):
    log_odds = logit(risks.to_numpy())
    scaled = (log_odds - log_odds.mean())[:, None] / log_odds.std()
    return LogisticRegression(C=np.inf, tol=1e-9).fit(scaled, labels).coef_[0, 0] / log_odds.std()


def net_benefit(labels, risks, threshold):
    flagged = labels[risks >= threshold]
    return (flagged.sum() - (1 - flagged).sum() * threshold / (1 - threshold)) / len(labels)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_pooled_auroc_is_scikit_learns_however_scores_crowd(shape, mode):
    result = audit(table := cohort(shape), MODES[mode], **SCORES)
    # A site blurs its rows in runs of ten, which costs most in small groups and between ties.
    near = 0.002 if mode == "simulated" else {"tied": 0.008, "skewed": 0.004}.get(shape, 0.002)
    assert auroc_error(result, table) < (near if mode == "simulated" else 0.008)
    alone, joined = (roc_auc_score(table.outcome, table[name]) for name in ("own", "shared"))
    verdict = result.verdicts.query("party == '(all)' and metric == 'auroc'").iloc[0]
    assert (verdict.standalone, verdict.joined) == pytest.approx((alone, joined), abs=near)
    assert 0.01 < verdict.high - verdict.low < 0.05
    by_seed = result.metrics.query("party == '(all)' and model == 'shared'")
    assert by_seed.auroc.to_numpy() == pytest.approx(joined, abs=near)


def test_an_undertrained_model_has_scikit_learns_auroc_in_each_seed():
    table = people()
    result = audit(table, {"training.learning_rate": 1e-4}, rounds=1, seeds=2)
    found = result.metrics.query("model == 'fedavg' and party == '(all)' and attribute == 'sex'")
    expected = [
        roc_auc_score(g.outcome, g.chance) for _, g in scored(result, table).groupby("seed")
    ]
    np.testing.assert_allclose(found.auroc, expected, atol=0.002)


@pytest.mark.parametrize("shape", ["wide", "narrow"])
def test_a_site_sends_bars_only_of_crowded_scores_and_none_under_the_floor(shape, traffic):
    table = cohort(shape)
    table.loc[table.index % 200 == 0, "origin"] = "rare"
    audit(table, PLAIN, **SCORES)
    for each in (
        *sent(traffic, ModelComparison),
        *(each.score for each in sent(traffic, FinalMetrics)),
    ):
        cells, _, rows = each.bars
        assert bool(len(rows)) == (shape == "narrow") and (rows >= 10).all()
        assert each.counts[:, :, :2].sum(axis=(3, 4)).ravel()[cells].all()
        assert getattr(each, "flagged", None) is None


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", ["wide", "narrow", "tiny"])
def test_calibration_slopes_are_those_of_an_unpenalised_fit(shape, mode):
    result = audit(table := cohort(shape), MODES[mode], **SCORES)
    for name in ("groups", "performance"):
        for row, own, risks in each_group(result, table, name):
            if mode == "secure" and row.party != "(all)":
                assert np.isnan(row.calibration_slope)
                continue
            near = 0.005 if mode == "simulated" else 0.03 if row.party == "(all)" else 0.12
            assert row.calibration_slope == pytest.approx(slope(own.outcome, risks), rel=near)
            assert row.calibration_slope_low < row.calibration_slope < row.calibration_slope_high


def test_a_slope_needs_both_labels_and_scores_that_overlap():
    table = cohort("wide")
    table.loc[(table.origin == "c") & (table.index > 12), "outcome"] = 0
    table["own"] = 0.2 + 0.5 * table.outcome
    groups = audit(table, **SCORES).groups
    unknown = (groups.model == "standalone") | (groups.group == "c")
    assert list(groups.calibration_slope.isna()) == list(unknown)


def test_scores_in_points_have_no_slope_and_no_decision_curve():
    result = audit(with_scores().assign(own=lambda t: (20 * t.own).round()), **SCORES)
    assert set(result.decision_curves.model) == {"shared"}
    assert set(result.performance.dropna(subset="calibration_slope").model) == {"shared"}


@pytest.mark.parametrize("mode", MODES)
def test_decision_curves_are_those_worked_out_by_hand(mode):
    table = cohort("wide")
    if mode == "simulated":  # so that many risks equal a threshold
        table["own"] = table.own.round(2)
    result = audit(table, MODES[mode], **SCORES)
    curves, table["(all)"] = result.decision_curves, "(all)"
    assert set(curves.attribute) == {"(all)", "sex", "origin"}
    assert curves.party.nunique() == (1 if mode == "secure" else 4)
    for (model, party, attribute, group), curve in curves.groupby([*curves.columns[:4]]):
        own = table[(table[attribute] == group) & ((table.site == party) | (party == "(all)"))]
        labels, risks = own.outcome.to_numpy(), own[MODELS[model]].to_numpy()
        for column, given in (("net_benefit", risks), ("treat_all", 1 + risks)):
            expected = np.array([net_benefit(labels, given, t) for t in curve.threshold])
            # A site's runs of ten rows may each fall on the wrong side of a threshold.
            blur = 0 if mode == "simulated" else 20 / len(own) / (1 - curve.threshold)
            assert (abs(curve[column] - expected) <= 1e-8 + blur).all()


def test_decision_curves_are_those_of_dcurves():
    dcurves, table = pytest.importorskip("dcurves"), cohort("wide").round(2)
    curves = audit(table, **SCORES).decision_curves.query("model == 'shared' and party == '(all)'")
    for group, own in [("(all)", table), *table.groupby("sex")]:
        found = curves[curves.group == group]
        expected = dcurves.dca(own.copy(), "outcome", ["shared"], list(found.threshold))
        for column, model in (("net_benefit", "shared"), ("treat_all", "all")):
            wanted = expected.net_benefit[expected.model == model]
            np.testing.assert_allclose(found[column], wanted, atol=1e-8)


def test_figures_side_by_side_are_of_the_same_people():
    whole = cohort("wide")
    result = audit(
        whole.assign(own=whole.own.mask(whole.site == "site-02")), explain=True, **SCORES
    )
    theirs = audit(whole[whole.site != "site-02"], explain=True, **SCORES)
    keys, expected = ["model", "attribute", "group"], theirs.groups.query("party == '(all)'")
    pd.testing.assert_frame_equal(
        result.compared_groups.sort_values(keys, ignore_index=True),
        expected.sort_values(keys, ignore_index=True),
    )
    assert theirs.compared_groups.empty and [*theirs.compared_groups] == [*theirs.groups]
    some, same = report_views(result), report_views(theirs)
    for part in (lambda data: data["groups"]["rows"], lambda data: data["scores"]):
        for key in ("0 0 0", "1 0 0"):
            assert part(explorer(some))[key] == part(explorer(same))[key]
    pd.testing.assert_frame_equal(charts.curves(some[0]).rows, charts.curves(same[0]).rows)
    assert set(charts.decision_curves(some[0]).rows.Model) == {"Model", "Treat all"}
    assert set(charts.decision_curves(same[0]).rows.Model) == {"Joined", "Alone", "Treat all"}
