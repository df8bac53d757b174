"""Sampling weights, in whole audits: against repeated rows, Fairlearn and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_difference, equalized_odds_difference
from sites import STUDY, Sites
from sklearn import metrics
from support import PLAIN, audit, audit_scores, people, sent, table_bytes, with_scores
from weighted import assert_same_figures, repeated, surveyed

import fedfair
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.base.registry import registered
from fedfair.errors import InputError

APART = {"data.repeats": "apart"}
BY_GROUP = ["model", "party", "attribute", "group"]
KEYS = {
    "groups": BY_GROUP,
    "performance": BY_GROUP[:3],
    "metrics": ["seed", *BY_GROUP[:3]],
    "served": [*BY_GROUP, "measure"],
    "verdicts": [*BY_GROUP[:3], "metric"],
    "cuts": [*BY_GROUP[:3], "metric", "share"],
    "decision_curves": [*BY_GROUP, "threshold"],
    "scores": [*BY_GROUP, "score"],
    "make_up": BY_GROUP[1:],
    "within_parties": ["model", "attribute", "metric"],
}
# Pooled ones come from bars, which are cut more finely where there are more rows.
FROM_BARS = ["auroc", "auroc_gap", "calibration_slope"]


@pytest.mark.parametrize("threshold", ["prevalence", "top:0.13", "sensitivity:0.8"])
def test_given_scores_have_the_figures_of_the_table_with_its_rows_repeated(threshold):
    table, settings = surveyed(with_scores(), whole=True), APART | {"groups.min_rows": 1}
    weighted = audit_scores(table, weight="w", threshold=threshold, set=settings)
    plain = audit_scores(repeated(table), threshold=threshold, set=settings)
    for name, keys in KEYS.items():
        ours, theirs = weighted.read(name), plain.read(name)
        assert_same_figures(ours, theirs, keys, 2e-4, ["calibration_slope"])
        if "metric" in ours:
            ours, theirs = (each[~each.metric.isin(FROM_BARS)] for each in (ours, theirs))
        assert_same_figures(ours, theirs, keys, without=FROM_BARS)
    np.testing.assert_allclose(
        weighted.groups.calibration_slope, plain.groups.calibration_slope, 0.002
    )
    # The prior that keeps a skew finite weighs against people, and so a little more here.
    skews = (each.read("sources", attribute="sex")["skew"] for each in (weighted, plain))
    np.testing.assert_allclose(*skews, rtol=0.02)
    assert (weighted.groups.weighted_rows == plain.groups.rows).all()
    assert (weighted.served.weighted_cases == plain.served.cases).all()


@pytest.mark.parametrize("mode", [{}, {"silos": True}], ids=["open", "secure"])
def test_training_on_whole_batches_gives_the_model_of_the_repeated_rows(mode):
    table = surveyed(people((700, 900, 600)), whole=True)
    table["part"] = np.where(table.index % 3, "train", "test")
    table[["score", "hours"]] = table[["score", "hours"]].round(0).clip([35, -1], [65, 2])
    settings = APART | mode | {"split.by": "part", "split.validation": 0}
    settings |= {"training.batch_size": 10**5, "training.learning_rate": 0.5}
    weighted = audit(table, settings, weight="w", rounds=6)
    plain = audit(repeated(table), settings, rounds=6)
    assert_same_figures(weighted.groups, plain.groups, BY_GROUP, 1e-6, FROM_BARS)
    risks = [each.model("fedavg").predict_proba(table) for each in (weighted, plain)]
    np.testing.assert_allclose(*risks, atol=1e-5)
    if not mode:
        keys = ["model", "attribute", "metric", "source", "target"]
        assert_same_figures(weighted.influence, plain.influence, keys)
        assert weighted.influence.influence.abs().max() > 0.01


def test_a_trained_models_figures_are_fairlearns_and_scikit_learns():
    result = audit(surveyed(), weight="w", seeds=5)
    assert "w" not in [column.name for column in result.schema.columns]
    rows = result.predictions("fedavg")
    rows["label"], by = rows.label.astype(int), {"sample_weight": rows.weight}
    ours = result.read("groups", model="fedavg", party="(all)", attribute="sex").set_index("group")
    for name, (measure, said) in {
        "accuracy": (metrics.accuracy_score, "decision"),
        "sensitivity": (metrics.recall_score, "decision"),
        "ppv": (metrics.precision_score, "decision"),
        "brier": (metrics.brier_score_loss, "score"),
        "auroc": (metrics.roc_auc_score, "score"),
    }.items():
        theirs = MetricFrame(
            metrics=measure,
            y_true=rows.label,
            y_pred=rows[said],
            sensitive_features=rows.sex,
            sample_params=by,
        )
        np.testing.assert_allclose(
            ours[name], theirs.by_group, atol=1e-4 if name == "auroc" else 1e-6
        )
    (gaps,) = result.read(
        "performance", model="fedavg", party="(all)", attribute="sex"
    ).itertuples()
    for gap, measure in (
        (gaps.dp_gap, demographic_parity_difference),
        (gaps.eo_gap, equalized_odds_difference),
    ):
        assert gap == pytest.approx(
            measure(rows.label, rows.decision, sensitive_features=rows.sex, **by)
        )
    assert ours.rows.tolist() == rows.sex.value_counts().sort_index().tolist()


@pytest.mark.parametrize("mode", [PLAIN, {"silos": True}], ids=["plain", "secure"])
def test_no_method_and_no_interval_depends_on_the_weights_scale(mode):
    refused = {"fade", "fairfed", "scaffold"} if mode == {"silos": True} else {"fade"}
    names = sorted({*registered("strategy")} - refused)
    table, options = (
        surveyed(people((500, 420, 340))),
        {"weight": "w", "strategy": names, "rounds": 2},
    )
    large = audit(table, mode, **options)
    small = audit(table.assign(w=table.w / 2**24), mode, **options)
    assert {*large.verdicts.model} >= {*names}
    for name in ("groups", "verdicts", "served"):
        first, second = (each.read(name).filter(regex="^(?!weighted_)") for each in (large, small))
        found = (each[each.get("measure", each.party) != "cases_found"] for each in (first, second))
        pd.testing.assert_frame_equal(*found, atol=1e-6)


def test_every_method_learns_otherwise_with_weights():
    names, table = sorted({*registered("strategy")} - {"fade"}), surveyed()
    weighted = audit(table, weight="w", strategy=names, rounds=2)
    plain = audit(table.drop(columns="w"), strategy=names, rounds=2)
    men = table[(table.sex == "m") & (table.site == "site-00")]
    for name in (*names, "standalone", "centralized"):
        ours, theirs = (
            e.model(name, party="site-00").predict_proba(men) for e in (weighted, plain)
        )
        assert ours.mean() > theirs.mean() + 0.002, name  # as men with the outcome weigh more


@pytest.mark.parametrize("mode", [PLAIN, {"silos": True}], ids=["plain", "secure"])
def test_sites_sums_give_a_simulations_figures(mode):
    table = surveyed(with_scores())
    exact, summed = (audit_scores(table, weight="w", set=each) for each in ({}, mode))
    ours, theirs = (each.read("groups", party="(all)") for each in (summed, exact))
    assert_same_figures(ours, theirs, BY_GROUP, without=["auroc", "calibration_slope"])
    assert_same_figures(ours, theirs, BY_GROUP, 0.005, ["calibration_slope"])
    np.testing.assert_allclose(ours.filter(like="sensitivity"), theirs.filter(like="sensitivity"))
    served = [each.read("served", party="(all)", attribute="sex") for each in (summed, exact)]
    np.testing.assert_allclose(*(each[["benefit", "low", "high"]] for each in served))


@pytest.mark.parametrize("mode", [{}, PLAIN, {"silos": True}], ids=["open", "plain", "secure"])
def test_floors_count_people_however_much_they_weigh(mode, traffic):
    table = with_scores().assign(w=0.001)
    table.loc[table.groupby("site").head(2).index, ["origin", "w"]] = "rare", 0.05
    result = audit_scores(table.assign(w=table.w * 1e4), weight="w", set=mode)
    light = audit_scores(table, weight="w", set=mode)
    for each in (result, light):
        assert "rare" not in {*each.groups.group, *each.served.group, *each.make_up.group}
        assert each.read("groups", party="(all)", attribute="sex").sensitivity.notna().all()
    if mode == PLAIN:
        for paired in sent(traffic, ModelComparison):
            assert not paired.moments.totals[1, :, 3].any() and paired.people is None
            assert not paired.counts[1, 3].any()


def test_uneven_weights_widen_the_intervals_as_kish_says():
    table = with_scores()
    weights = np.random.default_rng(0).lognormal(0, 0.8, len(table))
    even, uneven = (audit_scores(table.assign(w=each), weight="w") for each in (7.0, weights))
    widths = [
        e.read("groups", party="(all)").eval("accuracy_high - accuracy_low") for e in (even, uneven)
    ]
    expected = np.sqrt(len(weights) * (weights @ weights)) / weights.sum()
    assert (widths[1] / widths[0]).mean() == pytest.approx(expected, rel=0.06)
    plain = audit_scores(table).read("groups", party="(all)")
    np.testing.assert_allclose(widths[0], plain.accuracy_high - plain.accuracy_low, rtol=0.01)


def test_weights_of_one_give_the_unweighted_figures_under_secure_sums():
    table, secure = with_scores(), {"silos": True}
    weighted = audit_scores(table.assign(w=1), weight="w", set=secure)
    plain = audit_scores(table, set=secure)
    assert_same_figures(weighted.groups, plain.groups, BY_GROUP, 1e-6)


def test_a_budget_and_a_dominant_row_are_refused():
    with pytest.raises(InputError, match=r"privacy.epsilon cannot account for --weight"):
        audit(surveyed(), {"privacy.epsilon": 1}, weight="w")
    table = surveyed()
    table.loc[0, "w"] = 1e7
    with pytest.raises((InputError, fedfair.RunError), match="a few rows have most of its weight"):
        audit(table, {"silos": True}, weight="w")


def test_real_sites_give_a_simulations_tables_and_keep_a_bad_cell_to_themselves():
    study = STUDY.replace("  label:", "  weight: w\n  label:")
    sites = Sites(surveyed(people((500, 420, 340))).round({"w": 2}), study)
    real = sites.audit(report=True)
    options = {"data": sites.table, "set": {"silos": True}, "report": False, "workers": 1}
    rehearsed = fedfair.audit("study.yaml", out="rehearsed", progress=False, **options)
    assert table_bytes(real.path) == table_bytes(rehearsed.path)
    assert "Every figure is weighted by w." in sites.own("site-00", real).report.read_text()
    sites.table[sites.table.site == "site-01"].assign(w=-3.25).to_csv("site-01.csv", index=False)
    with pytest.raises(
        (InputError, fedfair.RunError), match="cannot use some cells of 'w'"
    ) as refusal:
        sites.audit(out="again")
    assert "3.25" not in str(refusal.value)


def test_nhanes_is_asked_about_and_then_has_its_published_rate(real_data):
    path = real_data / "nhanes" / "nhanes_2015.csv"
    options = {"party": None, "label": "LBXGH", "sensitive": "RIAGENDR", "seeds": 5, "rounds": 2}
    dealt = {"data.partition.parties": 2, "influence": "off"}
    with pytest.raises(
        InputError, match=r"'WTMEC2YR' looks like a sampling weight.*--weight WTMEC2YR"
    ):
        audit(path, dealt, above=6.4, **options)
    with pytest.raises(InputError, match=r"'LBXGH' is an amount.*--above"):
        audit(path, dealt, weight="WTMEC2YR", **options)
    result = audit(path, dealt, above=6.4, weight="WTMEC2YR", **options)
    rate = result.read("performance", model="fedavg", party="(all)").outcome_rate.item()
    assert rate == pytest.approx(0.093, abs=5e-4)
