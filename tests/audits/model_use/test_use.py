"""The one model that an audit leaves: trained on all rows, then used, exported and evaluated."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support import PLAIN, audit, audit_scores, people, table_bytes, with_scores

import fedfair

TABLE, NEW = people((900, 1200, 700)), people((500, 400, 600, 300), seed=5)
REPAIR = {"settings.no-harm.budget": 0}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("use") / "run"
    return audit(TABLE, REPAIR, strategy="fedavg,no-harm", final=True, seeds=2, rounds=8, out=out)


def test_the_final_model_changes_no_table_and_may_be_added_later(run):
    options = {"strategy": "fedavg,no-harm", "seeds": 2, "rounds": 8, "out": "later"}
    before = table_bytes(audit(TABLE, REPAIR, **options).path)
    assert before.items() < table_bytes(run.path).items()
    assert table_bytes(audit(TABLE, REPAIR, final=True, **options).path) == table_bytes(run.path)


def test_final_logistic_regression_is_scikit_learns_on_all_rows():
    table = TABLE.drop(columns=["ward"])
    settings = {"training.batch_size": 2000, "training.learning_rate": 2, "measure_every": 300}
    result = audit(table, settings, model="logistic", final=True, rounds=300, influence="off")
    inputs = pd.get_dummies(table.drop(columns=["site", "outcome"]), drop_first=True)
    expected = LogisticRegression(C=1e9, tol=1e-9, max_iter=9999).fit(inputs, table.outcome)
    model = result.model("fedavg")
    np.testing.assert_allclose(
        model.predict_proba(table), expected.predict_proba(inputs)[:, 1], atol=2e-3
    )
    slopes = model.coefficients
    assert slopes["hours"] == pytest.approx(expected.coef_[0, 1], abs=5e-3)
    assert slopes["sex = m"] - slopes["sex = f"] == pytest.approx(expected.coef_[0, 2], abs=5e-3)


def test_the_final_model_has_each_partys_cut_and_repair(run):
    plain, repaired = (fedfair.predict(run, TABLE, model=name) for name in ("fedavg", "no-harm"))
    rates = plain.groupby("site")[["decision", "outcome"]].mean()
    np.testing.assert_allclose(rates.decision, rates.outcome, atol=2e-3)
    pd.testing.assert_series_equal(plain.score, repaired.score)
    for _, rows in repaired.groupby("site"):
        assert np.ptp(rows.groupby("sex").decision.mean()) < 0.01
    own = TABLE.query("site == 'site-01'")
    assert list(repaired.decision[own.index]) == list(
        run.model("no-harm", party="site-01").predict(own)
    )


@pytest.mark.parametrize("strategy", ["scaffold", "fairfed", "ditto", "fade"])
@pytest.mark.parametrize("silos", [False, True])
def test_any_recipe_has_a_final_model(strategy, silos):
    settings = {"silos": silos} if strategy == "ditto" else PLAIN | {"silos": silos}
    result = audit(TABLE, settings, strategy=strategy, final=True, influence="off")
    assert roc_auc_score(NEW.outcome, fedfair.predict(result, NEW).score) > 0.8


def test_predict_gives_a_row_for_each_row_and_marks_those_not_to_trust(run, invoke):
    rows = NEW.drop(columns="outcome").tail(6).astype(object).reset_index(drop=True)
    rows.loc[1, "score"], rows.loc[2], rows.loc[3, "ward"] = 830, None, "=attic"
    rows.loc[4, "hours"] = "many"
    rows.to_csv("new.csv", index=False)
    status, out, _ = invoke("predict", str(run.path), "--data", "new.csv", "--out", "out.csv")
    found = pd.read_csv("out.csv").fillna({"warning": ""})
    assert status == 0 and "Do not trust 4" in out and "site-03" in out
    expected = [
        "",
        "score = 830 is far",
        "inputs are missing",
        "=attic is unknown",
        "many is unk",
        "",
    ]
    assert [bool(each) for each in found.warning] == [bool(each) for each in expected]
    assert all(part in each for part, each in zip(expected, found.warning, strict=True))
    assert found.ward[3] == "'=attic" and found["score (input)"][1] == 830
    clean = run.model("fedavg").predict_proba(NEW.tail(6))
    np.testing.assert_allclose(found.score[[0, 5]], clean[[0, 5]], atol=1e-6)


def test_ordinary_rows_get_no_warning_and_with_no_final_model_the_seeds_vote():
    result = audit(TABLE, seeds=3)
    found = fedfair.predict(result, NEW)
    chances = [result.model("fedavg", seed).predict_proba(NEW) for seed in range(3)]
    assert (found.warning == "").all() and "--final" in found.attrs["notes"][0]
    assert found.score.between(np.min(chances, 0) - 1e-6, np.max(chances, 0) + 1e-6).all()


def test_predict_overwrites_neither_its_data_nor_the_run(run):
    NEW.to_csv("new.csv", index=False)
    for out in ("new.csv", run.path / "metrics.csv", run.path):
        with pytest.raises(fedfair.InputError, match="Choose another --out"):
            fedfair.predict(run, "new.csv", out=out)
    with pytest.raises(fedfair.InputError, match="no column 'hours'"):
        fedfair.predict(run, NEW.drop(columns="hours"))
    with pytest.raises(fedfair.InputError, match="audited scores, so it has no model"):
        fedfair.predict(audit_scores(), NEW)


@pytest.mark.parametrize(("model", "party"), [("fedavg", None), ("no-harm", "site-02")])
def test_the_onnx_file_agrees_with_predict(run, model, party):
    rows = NEW.drop(columns="site").astype({"ward": object, "sex": object, "origin": object})
    rows.loc[::7, "hours"], rows.loc[::11, "ward"] = np.nan, "attic"
    session = onnxruntime.InferenceSession(fedfair.export(run, "m.onnx", model=model, party=party))
    kinds = {each.name: object if "string" in each.type else "f4" for each in session.get_inputs()}
    scores, decisions = session.run(None, {n: rows[[n]].to_numpy(k) for n, k in kinds.items()})
    expected = fedfair.predict(run, rows, model=model, party=party)
    np.testing.assert_allclose(scores, expected.score, atol=1e-5)
    assert list(decisions) == list(expected.decision)
    assert str(Path(fedfair.__file__).parent).encode() not in Path("m.onnx").read_bytes()


def test_evaluate_audits_the_saved_decisions_on_new_rows(run):
    result = fedfair.evaluate(run, NEW, progress=False)
    found = result.performance.query("attribute == 'sex'").set_index(["model", "party"])
    for model in ("fedavg", "no-harm"):
        said = fedfair.predict(run, NEW, model=model)
        for party, rows in said.groupby("site"):
            gap = demographic_parity_difference(
                rows.outcome, rows.decision, sensitive_features=rows.sex
            )
            assert found.dp_gap[model, party] == pytest.approx(gap)
            assert found.auroc[model, party] == pytest.approx(
                roc_auc_score(rows.outcome, rows.score), abs=1e-4
            )
    verdicts = result.verdicts.query(
        "model == 'fedavg' and attribute == 'sex' and metric == 'dp_gap'"
    )
    assert list(verdicts.party[verdicts.benefit.isna()]) == ["site-03"]


def dated(table):
    days = pd.to_timedelta(np.random.default_rng(0).integers(730, size=len(table)), "D")
    return table.assign(admitted=(pd.Timestamp("2023-01-01") + days).strftime("%Y-%m-%d"))


def test_a_period_is_trained_on_and_the_rest_is_evaluated():
    table = dated(TABLE)
    early = table.admitted < "2024-07"
    result = audit(table, period="admitted=..2024Q2")
    assert table_bytes(result.path) == table_bytes(audit(TABLE[early]).path)
    later = fedfair.evaluate(result, table, period="admitted=2024..", progress=False, report=False)
    assert (
        later.make_up.query("attribute == 'sex' and party != '(all)'").rows.sum() == (~early).sum()
    )


def test_a_split_by_date_tests_exactly_the_later_rows():
    table = dated(TABLE)
    result = audit(table, {"split.by": "admitted", "split.test_on": "2024-07-01.."})
    rows = table.query("admitted >= '2024-07' and site == 'site-01'")
    chances = result.model("fedavg", party="site-01").predict_proba(rows)
    found = result.performance.query("model == 'fedavg' and party == 'site-01'").auroc.iloc[0]
    assert found == pytest.approx(roc_auc_score(rows.outcome, chances))
    assert "admitted" not in [column.name for column in result.schema.columns]


def test_compare_finds_what_changed_and_nothing_else(invoke):
    first = audit_scores(threshold=0.5, out="q1")
    table = with_scores(people((900, 1200, 700), seed=9))
    audit_scores(table.assign(shared=table.own), threshold=0.5, out="q2")
    assert invoke("compare", "q1", "q2", "--out", "both")[0] == 0
    changes = pd.read_csv("both/changes.csv").query("party == '(all)' and group.isna()")
    shared = changes.query("model == 'shared' and attribute == 'sex'").set_index("metric")
    assert shared.verdict["dp_gap"] == "fell"
    assert shared.before["dp_gap"] == pytest.approx(
        first.performance.query("model == 'shared' and party == '(all)'").dp_gap.iloc[0]
    )
    assert shared.discovery["dp_gap"] and not changes.query("model == 'standalone'").discovery.any()
    rate = changes.query("metric == 'outcome_rate'").iloc[0]
    margin = 1.96 * np.sqrt(
        (rate.before * (1 - rate.before) + rate.after * (1 - rate.after)) / 2800
    )
    assert [rate.low, rate.high] == pytest.approx(
        [rate.change - margin, rate.change + margin], abs=1e-3
    )
    with pytest.raises(fedfair.InputError, match="holds other files"):
        fedfair.compare("q1", "q2", out="q1")
