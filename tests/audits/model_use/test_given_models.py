"""A model that was fitted elsewhere gives the audit that its own predictions give."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import FLAGS, audit, audit_scores, people

import fedfair

TABLE, NUMBERS = people((600, 800, 500)), ["score", "hours"]
INPUTS = [*NUMBERS, "ward", "sex"]
FIGURES = ["selection_rate", "auroc", "brier", "dp_gap", "eo_gap"]


def fitted(rows=TABLE, last=None, label="outcome"):
    encode = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), INPUTS[2:]))
    return make_pipeline(encode, last or LogisticRegression()).fit(rows[INPUTS], rows[label])


def assert_audited_as(scores, model, table=TABLE, figures=FIGURES, **options):
    options |= {"baseline": None, "threshold": options.get("threshold", 0.5)}
    found = audit_scores(table, score=model, **options).performance[figures]
    expected = audit_scores(TABLE.assign(shared=scores), **options | {"set": {}}).performance
    assert found.notna().all(axis=None)
    pd.testing.assert_frame_equal(found, expected[figures], atol=1e-4)


def test_estimators_for_all_and_for_each_party():
    own = {party: fitted(rows) for party, rows in TABLE.groupby("site")}
    alone = [own[party].predict_proba(rows)[:, 1] for party, rows in TABLE.groupby("site")]
    table = TABLE.assign(shared=fitted().predict_proba(TABLE)[:, 1], own=np.concatenate(alone))
    found = audit_scores(TABLE, score={"shared": fitted()}, baseline=own)
    pd.testing.assert_frame_equal(found.verdicts, audit_scores(table).verdicts)


def test_the_outcome_may_be_an_estimators_first_class():
    table = TABLE.assign(outcome=TABLE.outcome.map({1: "died", 0: "lived"}))
    scores = fitted(table).predict_proba(table)[:, 0]
    assert_audited_as(scores, fitted(table), table, set={"data.adverse": "died"})


def test_an_estimator_with_no_chances_ranks():
    model = fitted(last=LinearSVC())
    ranks = ["selection_rate", "auroc", "dp_gap"]
    assert_audited_as(model.decision_function(TABLE), model, figures=ranks, threshold="top:0.2")


def test_a_function_gets_the_users_columns_and_never_the_label():
    def risk(rows):
        assert "outcome" not in rows and set(rows.ward) == set(TABLE.ward)
        return rows.score.clip(0, 100) / 100

    assert_audited_as(TABLE.score.clip(0, 100) / 100, risk)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_torch_module_with_one_logit_or_two_is_left_in_its_mode(outputs):
    module = torch.nn.Sequential(torch.nn.Linear(2, outputs), torch.nn.Dropout())
    module[0].weight.data = torch.tensor([[0, 0], [0.2, 0.5]])[-outputs:]
    module[0].bias.data = torch.tensor([0, -10.001])[-outputs:]
    scores = torch.tensor((0.2 * TABLE.score + 0.5 * TABLE.hours - 10.001).to_numpy()).sigmoid()
    assert_audited_as(scores.numpy(), module, set={"data.features": NUMBERS})
    assert module.training


@pytest.mark.parametrize("zipmap", [True, False])
def test_an_onnx_file_on_a_csv_file(zipmap):
    model, typed = (
        fitted(),
        TABLE[INPUTS].astype(dict.fromkeys(INPUTS, object) | dict.fromkeys(NUMBERS, "f4")),
    )
    graph = to_onnx(model, typed, options={"zipmap": zipmap})
    Path("model.onnx").write_bytes(graph.SerializeToString())
    TABLE.to_csv("t.csv", index=False)
    assert_audited_as(model.predict_proba(TABLE)[:, 1], "model.onnx", "t.csv")


def boosted(rows):
    typed = rows[INPUTS].astype({"ward": "category", "sex": "category"})
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, enable_categorical=True)
    return model.fit(typed, rows.outcome), typed


def test_xgboost_files_for_all_and_for_each_party(invoke):
    model, typed = boosted(TABLE)
    model.save_model("shared.ubj")
    table = TABLE.assign(shared=model.predict_proba(typed)[:, 1])
    for party, rows in TABLE.groupby("site"):
        model, typed = boosted(rows)
        model.save_model(f"own-{party}.json")
        table.loc[rows.index, "own"] = model.predict_proba(typed)[:, 1]
    TABLE.to_csv("t.csv", index=False)
    files = "--score", "shared.ubj", "--baseline", "own-{party}.json"
    assert invoke("audit", "--data", "t.csv", *FLAGS, *files, "--workers", "1")[0] == 0
    found = fedfair.load("runs/t").performance
    expected = audit_scores(table, strategy=None).performance
    pd.testing.assert_frame_equal(found[FIGURES], expected[FIGURES], atol=1e-5)


def test_xgboost_reads_a_category_by_its_name_where_the_table_lacks_another():
    model, typed = boosted(TABLE)
    model.save_model("shared.json")
    kept = TABLE.ward != "east"
    found = audit_scores(TABLE[kept], score="shared.json", baseline=None)
    expected = audit_scores(
        TABLE.assign(shared=model.predict_proba(typed)[:, 1])[kept], baseline=None
    )
    pd.testing.assert_frame_equal(
        found.performance[FIGURES], expected.performance[FIGURES], atol=1e-5
    )


def test_xgboost_that_kept_no_categories_is_not_given_text_to_guess_at():
    codes = TABLE[INPUTS].assign(ward=TABLE.ward.factorize()[0], sex=TABLE.sex.factorize()[0])
    kinds = {"feature_names": INPUTS, "feature_types": ["q", "q", "c", "c"]}
    matrix = xgboost.DMatrix(codes.to_numpy(), TABLE.outcome, enable_categorical=True, **kinds)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 4)
    with pytest.raises(fedfair.InputError, match="knows 'ward' by its codes alone"):
        audit_scores(TABLE, score=booster, baseline=None)
    assert_audited_as(
        booster.predict(matrix),
        booster,
        TABLE.assign(ward=codes.ward, sex=codes.sex),
        figures=FIGURES[:3],
        sensitive="origin",
    )


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize("name", ["model.pkl", "model.pt", "model.json", "model.onnx"])
def test_a_pickle_is_never_loaded_whatever_it_is_called(name):
    Path(name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(fedfair.InputError, match=r"is a pickle|Cannot read"):
        audit_scores(TABLE, score=name, baseline=None)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: [0.5], "must give a score for each of 1,900 rows"),
        (lambda rows: rows.bmi, "failed on the columns"),
        (LogisticRegression().fit(TABLE[["outcome"]], TABLE.outcome), "reads the label"),
        (LogisticRegression().fit(np.eye(9), np.arange(9) % 2), "takes 9 columns and names none"),
        (np.zeros(1900), "add them to the table as a column"),
    ],
)
def test_a_model_that_cannot_score_the_table_is_refused_with_the_cause(model, message):
    with pytest.raises(fedfair.InputError, match=message):
        audit_scores(TABLE, score={"mine": model}, baseline=None)


def test_a_factory_may_give_one_logit():
    Path("single.py").write_text(
        "import torch\ndef net(inputs, _): return torch.nn.Linear(inputs, 1)"
    )
    result = audit(set={"model.factory": "single:net"}, rounds=10)
    expected = fitted().predict_proba(TABLE)[:, 1]
    assert np.corrcoef(result.model("centralized").predict_proba(TABLE), expected)[0, 1] > 0.98


def test_a_function_may_give_its_rows_in_another_order():
    shuffled = TABLE.sample(frac=1, random_state=0)
    for risk in (
        lambda r: (r.score / 100).sort_values(),
        lambda r: pd.Series(r.score.values / 100),
    ):
        assert_audited_as(TABLE.score / 100, {"mine": risk}, shuffled)


def test_an_xgboost_estimator_is_given_text_as_categories():
    model, typed = boosted(TABLE)
    assert_audited_as(model.predict_proba(typed)[:, 1], model)
