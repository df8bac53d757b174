"""A repair narrows the gap that a party names, and by default widens no other."""

import numpy as np
import pandas as pd
import pytest
from reference import quick_gaps
from support import audit, people, rows_of, scored

from fedfair.report.answers.together import answers
from fedfair.report.view import report_views

NOISE = 0.04  # two standard errors of a gap on a party's 3,000 test rows


def tilted():
    """Labels lean on sex and origin themselves, so that closing the DP gap narrows EO too."""
    table, rng = people([5000] * 4), np.random.default_rng(1)
    male, first = table.sex == "m", table.origin == "a"
    margin = (table.score - 50) / 10 + 1.2 * (male - 0.5) + 1.2 * (first - 0.5)
    table["outcome"] = (rng.logistic(size=len(table)) < margin).astype(int)
    table.loc[(table.site == "site-03") & male, "score"] -= 20
    return table


def trading():
    """A sharp model of a real difference, so that closing the DP gap opens EO."""
    table, rng = people([5000] * 3), np.random.default_rng(1)
    table["score"] += 8 * (table.sex == "m")
    return table.assign(
        outcome=(rng.logistic(size=len(table)) < (table.score - 58) / 1.5).astype(int)
    )


def levels(result, model):
    return result.performance.query(f"model == '{model}'").set_index(["party", "attribute"])


def test_it_narrows_the_gap_that_each_party_names():
    wishes = {
        "site-00": {"attribute": "origin", "budget": 0.02},
        "site-01": {"budget": 0.15},
        "site-02": {"metric": "eo_gap", "budget": 0.02},
        "site-03": {"budget": 0.02},
    }
    result = audit(
        table := tilted(), {"settings.no-harm.parties": wishes}, strategy="fedavg,no-harm", seeds=3
    )
    plain, repaired = levels(result, "fedavg"), levels(result, "no-harm")
    assert repaired.dp_gap["site-00", "origin"] < 0.07 < 0.15 < repaired.dp_gap["site-00", "sex"]
    assert repaired.eo_gap["site-02", "sex"] < 0.07 < 0.12 < plain.eo_gap["site-02", "sex"]
    assert repaired.dp_gap["site-03", "sex"] < 0.06 < 0.1 < plain.dp_gap["site-03", "sex"]
    fitted = pd.concat(rows_of(table, part, "site-01") for part in ("train", "validation"))
    predictions = result.model("no-harm", party="site-01").predict(fitted)
    assert 0.13 < quick_gaps(fitted.outcome, predictions, fitted.sex)["dp_gap"] <= 0.15


def test_by_default_it_stops_before_the_gap_of_another_attribute_widens():
    result = audit(tilted(), strategy="fedavg,no-harm", seeds=3)
    alone, plain, repaired = (
        levels(result, model).dp_gap.unstack() for model in ("standalone", *result.strategies)
    )
    assert (repaired.sex < plain.sex).all()
    assert (repaired.origin < np.fmax(plain.origin, alone.origin) + NOISE).all()


def test_by_default_it_stops_before_another_gap_widens_and_a_budget_leads_with_the_cost():
    options = {"strategy": "fedavg,no-harm", "sensitive": "sex", "seeds": 3, "rounds": 8}
    careful, trades = (
        audit(trading(), each, metric="dp_gap", **options)
        for each in ({}, {"settings.no-harm.budget": 0.02})
    )
    plain = levels(careful, "fedavg")
    allowed = np.fmax(plain.eo_gap, levels(careful, "standalone").eo_gap)
    assert (levels(careful, "no-harm").eo_gap < allowed + NOISE).all()
    assert "worse" not in set(
        careful.verdicts.query("model == 'no-harm' and metric in ('dp_gap', 'eo_gap')").verdict
    )
    assert (careful.repairs.dose < 0.5).all()
    assert (levels(trades, "no-harm").dp_gap < 0.05).all()
    assert (levels(trades, "no-harm").eo_gap > plain.eo_gap + 3 * NOISE).all()
    answer = answers(report_views(trades)[0])["remedy"]
    assert answer.code != "found"
    assert "the equalized odds gap (" in answer.detail


@pytest.mark.parametrize("form", ["offsets", "training"])
def test_it_moves_decisions_and_no_risk_score(form):
    result = audit(
        table := tilted(),
        {"settings.no-harm.form": form},
        strategy="fedavg,no-harm",
        sensitive="sex",
    )
    plain, repaired = (scored(result, table, model) for model in result.strategies)
    assert (
        repaired.chance.equals(plain.chance) and (repaired.decision != plain.decision).mean() > 0.05
    )
    risks = ["auroc", "brier", "calibration_gap"]
    pd.testing.assert_frame_equal(levels(result, "no-harm")[risks], levels(result, "fedavg")[risks])
    assert levels(result, "no-harm").accuracy["(all)", "sex"] == pytest.approx(
        (repaired.decision == repaired.outcome).mean()
    )


@pytest.mark.parametrize("drop", [[], ["sex"]])
def test_the_training_form_needs_no_offsets(drop):
    table = tilted().query("site != 'site-03'")
    table = table.assign(hours=table.hours + 2 * (table.sex == "m"))
    settings = {"sweep.no-harm.form": "offsets,training", "data.drop": drop}
    result = audit(table, settings, strategy="fedavg,no-harm", sensitive="sex", rounds=8)
    found = result.comparison.query("metric == 'dp_gap'").set_index("model")
    plain, offsets, training = (found.loc[model] for model in result.strategies)
    assert training.gap < plain.gap / 3
    assert training.accuracy > offsets.accuracy - 0.015
    assert [each["uses_offsets"] for each in result.manifest["strategies"].values()] == [0, 1, 0]
    assert result.model(training.name, party="site-00").predict(table.drop(columns=drop)).any()


def test_a_sweep_judges_it_on_rows_that_it_did_not_fit():
    table, settings = (
        tilted(),
        {"sweep.no-harm.budget": "0.01,0.2", "settings.no-harm.metric": "eo_gap"},
    )
    settings["standalone"] = "same"  # or the validation rows would choose the round too
    shuffled = table.copy()
    for party in table.site.unique():
        rows = rows_of(table, "validation", party).index
        shuffled.loc[rows, "outcome"] = table.outcome[rows].to_numpy()[::-1]
    first, second = (
        audit(each, settings, strategy="no-harm", sensitive="sex", metric="eo_gap")
        for each in (table, shuffled)
    )
    pd.testing.assert_frame_equal(first.repairs, second.repairs)
    assert (first.sweep.validation_accuracy > second.sweep.validation_accuracy + 0.1).all()


def test_the_repairs_table_has_each_partys_wish_and_what_came_of_it():
    wishes = {"site-01": {"attribute": "origin", "budget": 0.03}, "site-02": {"form": "training"}}
    result = audit(people([1500] * 3), {"settings.no-harm.parties": wishes}, strategy="no-harm")
    own = result.repairs.set_index("party").loc["site-01"]
    assert (own["attribute"], own["bound"], own["met"]) == ("origin", 0.03, True)
    assert own["fitted_gap"] <= 0.03
    assert own["test_gap"] == levels(result, "no-harm").dp_gap["site-01", "origin"]
    assert list(result.repairs["form"]) == ["offsets", "offsets", "training"]
