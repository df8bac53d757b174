"""The local update, and when a remedy is said to help."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from federations import answer, audit_known_scores, audit_records, records, scores
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss
from support import scored

import fedfair
from fedfair.protocol import messages
from fedfair.report.pages.writing import write_card


def one_healthy_site():
    """P0 has few of the cases that its inputs would suggest, in both groups."""
    table = records("clean", 0, 3, 1500)
    lost = (table.site == "P0") & (np.random.default_rng(0).random(len(table)) < 0.9)
    return table.assign(y=table.y.mask(lost, 0))


@pytest.fixture(scope="module")
def updated():
    return one_healthy_site(), audit_records(one_healthy_site(), final=True, influence="sources")


def test_a_default_audit_finds_the_site_that_is_worse_served_and_mends_it(updated):
    table, result = updated
    served, remedy = answer(result, "served"), answer(result, "remedy")
    assert served.answer == "worse" and "P0" in served.names
    assert (remedy.answer, remedy.names) == ("found", "local-update")
    assert answer(result, "served", model="local-update").answer != "worse"
    rows = scored(result, table, "local-update").query("site == 'P0'")
    assert rows.chance.mean() == pytest.approx(rows.y.mean(), abs=0.005)
    audited = result.read("performance", model="local-update", party="P0").iloc[0]
    assert audited.brier == pytest.approx(brier_score_loss(rows.y, rows.chance), abs=1e-6)
    assert audited.selection_rate == pytest.approx(rows.decision.mean())


def test_predict_and_export_give_the_final_updated_model(updated):
    table, result = updated
    rows = table.query("site == 'P0'").head(300)
    shared, own = (fedfair.predict(result, rows, model=m) for m in ("fedavg", "local-update"))
    assert own.score.mean() < shared.score.mean() / 3
    np.testing.assert_allclose(
        own.score, result.model("local-update", party="P0").predict_proba(rows)
    )
    fedfair.export(result, "own.onnx", model="local-update", party="P0")
    feed = {name: rows[[name]].to_numpy(np.float32) for name in "abcd"}
    feed["g"] = rows[["g"]].astype(str).to_numpy(object)
    risks, decisions = onnxruntime.InferenceSession("own.onnx").run(None, feed)
    np.testing.assert_allclose(risks, own.score, atol=1e-5)
    np.testing.assert_array_equal(decisions, own.decision)


def test_a_new_party_gets_the_shared_risks(updated):
    table, result = updated
    rows = table.head(50).assign(site="new")
    shared, own = (fedfair.predict(result, rows, model=m) for m in ("fedavg", "local-update"))
    np.testing.assert_allclose(own.score, shared.score)


def test_rows_of_no_named_party_are_refused_and_not_given_the_shared_risks(updated):
    table, result = updated
    with pytest.raises(fedfair.InputError, match="Give --party"):
        fedfair.predict(result, table.drop(columns="site"), model="local-update")


def test_its_card_says_who_trained_and_who_corrected(updated):
    card = write_card(updated[1], "local-update").read_text()
    assert "trained by fedavg" in card and "no mitigation" not in card


def test_it_is_judged_on_new_rows_beside_the_shared_model(updated):
    table = one_healthy_site().assign(d=lambda t: t.d[::-1].to_numpy())
    later = fedfair.evaluate(updated[1], table, all_new=True, report=False)
    assert answer(later, "served").answer == "worse"
    assert answer(later, "remedy").names == "local-update"


@pytest.mark.parametrize("settings", [{}, {"silos": True}])
def test_a_named_party_learns_no_bias_back_and_no_other_is_told_of_it(settings, monkeypatch):
    told, addressed = [], messages.addressed
    monkeypatch.setattr(messages, "addressed", lambda b, p: told.append(b) or addressed(b, p))
    result = audit_records(records("under-recorded", 0, 3, 3000), settings, influence="sources")
    last = [body for body in told if isinstance(body, messages.RoundRequest)][-1]
    assert [addressed(last, [p]).tasks[0].final.named for p in ("P0", "P1")] == [["P0"], []]
    if not settings:
        terms = result.update_terms.query("coefficient != 0").groupby("party").term.agg(set)
        assert terms["P0"] == {"intercept", "shared log-odds"} and "group" in terms["P1"]


def test_given_scores_are_updated_on_other_rows_than_are_judged():
    """With a term for each of many groups, an update fitted on its test rows would look better."""
    table = scores("equal", 0, 3000).assign(h=lambda t: t.index % 90, site="one")
    table["joined"] = table.y.mean()
    table["joined"] += np.random.default_rng(0).uniform(0, 1e-3, len(table))
    result = audit_known_scores(table, baseline=None, sensitive="h")
    brier = result.read("performance", party="(all)").set_index("model").brier
    assert result.experiment.seeds == 1 and brier["local-update"] > brier["joined"]


def test_a_scores_terms_are_a_recipe_for_new_rows():
    table = scores("equal", 0, 8000)
    table["joined"] = expit(logit(table.joined) + 2 * (table.site == "S1"))
    result = audit_known_scores(table)
    assert (
        answer(result, "served").names.endswith("S1") and answer(result, "remedy").answer == "found"
    )
    terms, rows = result.read("update_terms", party="S1"), table.query("site == 'S1'")
    intercept, on_shared, on_own = terms.coefficient[:3]
    log_odds = intercept + on_shared * logit(rows.joined) + on_own * logit(rows.alone)
    for term in terms[3:].itertuples():
        log_odds += term.coefficient * (rows[term.attribute].astype(str) == term.group)
    assert expit(log_odds).mean() == pytest.approx(rows.y.mean(), abs=0.005)


def test_it_can_do_without_groups():
    result = audit_records(
        records("clean", 0, 2, 500),
        {"settings.local-update.groups": False, "data.drop": "g"},
        strategy="fedavg,local-update",
        seeds=1,
    )
    assert len(
        result.model("local-update", party="P0").predict(records("clean", 1).drop(columns="g"))
    )


@pytest.fixture(scope="module")
def true_risks():
    table = scores("better", 0)
    return {
        metric: audit_known_scores(table, strategy="no-harm", metric=metric)
        for metric in (None, "dp_gap")
    }


def test_parity_is_not_urged_on_someone_who_did_not_ask(true_risks):
    result = true_risks[None]
    assert list(result.answers.question[:2]) == ["served", "gap"]
    assert (answer(result, "gap").answer, answer(result, "remedy").answer) == (
        "wider",
        "not needed",
    )


def test_a_parity_repair_says_first_who_gains_and_loses_cases(true_risks):
    result = true_risks["dp_gap"]
    assert list(result.answers.question[:2]) == ["gap", "served"]
    remedy = answer(result, "remedy")
    found = result.read("served", party="(all)", attribute="g", measure="cases_found")
    cases = found.set_index(["group", "model"]).joined
    moves = (f"from {cases[g, 'joined']:.0f} to {cases[g, 'no-harm']:.0f} for {g}" for g in "01")
    assert remedy.answer == "found" and all(
        each in remedy.sentence.split(". ")[0] for each in moves
    )


def test_a_repair_that_leaves_a_group_worse_served_than_alone_does_not_help():
    rng = np.random.default_rng(0)
    g, x = rng.integers(2, size=12_000), rng.normal(size=12_000)
    true = x + 2 * g - 2.5
    table = pd.DataFrame({"site": np.arange(12_000) % 2, "g": g, "y": rng.binomial(1, expit(true))})
    table = table.assign(joined=expit(true), alone=expit(true - 0.4 * g))
    options = {"sensitive": "g", "strategy": "thresholds", "metric": "dp_gap"}
    remedy = answer(audit_known_scores(table, **options), "remedy")
    assert remedy.answer == "none" and "worse served than alone" in remedy.sentence
