"""Models are compared at the same operating point."""

import numpy as np
import pandas as pd
import pytest
from support import audit, people, rows_of, scored

import fedfair
from fedfair.report.answers.gap import gap as gap_answer
from fedfair.report.view import report_views


def rare():
    table, rng = people((2500, 1500, 1000)), np.random.default_rng(0)
    margin = (
        (table.score - 50) / 12 + 0.6 * (table.sex == "m") - 3.3 + 0.8 * (table.site == "site-02")
    )
    return table.assign(outcome=(rng.logistic(size=len(table)) < margin).astype(int))


@pytest.mark.parametrize("model", ["standalone", "fedavg"])
def test_by_default_each_model_flags_as_many_as_have_the_outcome_at_each_party(model):
    result = audit(table := rare(), sensitive="sex")
    for party in table.site.unique():
        fitting = pd.concat(rows_of(table, part, party) for part in ("train", "validation"))
        own = result.model(model, party=party)
        assert own.predict(fitting).sum() == fitting.outcome.sum()
        assert (own.predict(table) == (own.predict_proba(table) > own.threshold)).all()
        found = result.metrics.query(f"model == '{model}' and party == '{party}'")
        assert found.threshold.item() == pytest.approx(own.threshold)


def test_no_test_row_moves_a_cut_and_a_new_party_gets_the_mean_one():
    table = rare().query("site != 'site-02' or outcome == 0 or index % 20 == 0")
    changed = table.copy()
    for party in table.site.unique():
        changed.loc[rows_of(table, "test", party).index, "outcome"] = 1
    first, second = (
        audit(each, {"data.positive": 1}, sensitive="sex") for each in (table, changed)
    )
    assert first.metrics.threshold.equals(second.metrics.threshold)
    cuts = [first.model("fedavg", party=party).cut for party in table.site.unique()]
    assert first.model("fedavg").cut == pytest.approx(
        np.average(cuts, weights=table.groupby("site").size())
    )


@pytest.mark.parametrize(
    ("rule", "figure", "value"),
    [("top:0.2", "selection_rate", 0.2), ("sensitivity:0.8", "sensitivity", 0.8)],
)
def test_the_other_rules_hold_on_test_rows(rule, figure, value):
    found = audit(rare(), sensitive="sex", threshold=rule, seeds=3).performance.query(
        "party == '(all)'"
    )
    assert list(found[figure]) == pytest.approx([value] * 3, abs=0.05)


def test_a_probability_is_saved_with_the_model():
    result = audit(table := rare(), sensitive="sex", threshold=0.1)
    rows = scored(result, table)
    assert (rows.decision == (rows.chance > 0.1)).all() and rows.decision.any()
    assert fedfair.load_model(
        result.path / "models/fedavg-seed0.safetensors"
    ).threshold == pytest.approx(0.1)


def test_the_cuts_table_is_what_an_audit_at_each_cut_finds():
    keys, figures = ["party", "metric"], ["standalone", "joined", "low", "high"]
    found = audit(rare(), sensitive="sex", seeds=2).cuts.query("share == 0.2").set_index(keys)
    expected = audit(rare(), sensitive="sex", seeds=2, threshold="top:0.2").verdicts.query(
        "model == 'fedavg'"
    )
    assert len(found) == 4 * 5
    pd.testing.assert_frame_equal(
        found[figures], expected.set_index(keys).loc[found.index, figures]
    )


@pytest.mark.parametrize(("threshold", "informed"), [(0.5, True), ("prevalence", False)])
def test_a_model_that_does_no_better_than_a_constant_guess_is_said_to(threshold, informed):
    table = (
        rare()
        if informed
        else rare().assign(outcome=lambda t: np.random.default_rng(1).permutation(t.outcome))
    )
    answer = gap_answer(
        report_views(audit(table, sensitive="sex", threshold=threshold, seeds=2))[0]
    )
    assert answer.lead == "Cannot tell." and "no better than a constant guess" in answer.sentence


def test_where_each_party_is_one_group_the_answer_says_that_the_cuts_set_the_gap():
    answer = gap_answer(
        report_views(audit(people().assign(site=lambda t: t.sex), sensitive="sex"))[0]
    )
    assert answer.lead == "Cannot tell." and "the thresholds set this gap" in answer.sentence
