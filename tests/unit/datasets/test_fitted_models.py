"""A fitted model's score is what its own library says, for whichever outcome is audited."""

from pathlib import Path

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
import xgboost
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support import read_score

import fedfair

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2)).astype("f4")
SOURCE, GRADE = rng.choice(["01", "02", "10"], 300), rng.choice([1, 2, 5, 9], 300)
Y = (rng.logistic(size=300) < 2 * X[:, 0] + 2 * (SOURCE == "01") - (GRADE == 5) - 1).astype(int)
WORDS = np.where(Y, "died", "lived").astype(object)  # so that the outcome is the first class
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "sex": rng.choice(["f", "m"], 300), "y": Y})
CODED = TABLE.assign(source=SOURCE, grade=GRADE)

# Not LinearDiscriminantAnalysis, whose file skl2onnx gives other probabilities than it has.
CLASSIFIERS = [
    LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
    linear_model.SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0),
    DecisionTreeClassifier(max_depth=3),
    ensemble.RandomForestClassifier(30, random_state=0),
    ensemble.ExtraTreesClassifier(5, max_depth=4, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=5),
    ensemble.HistGradientBoostingClassifier(max_iter=5),
    ensemble.AdaBoostClassifier(n_estimators=5),
    ensemble.BaggingClassifier(n_estimators=3, random_state=0),
    ensemble.VotingClassifier(
        [("a", LogisticRegression()), ("b", GaussianNB())], voting="soft", flatten_transform=False
    ),
    ensemble.StackingClassifier([("a", LogisticRegression())]),
    GaussianNB(),
    KNeighborsClassifier(),
    MLPClassifier(3, solver="lbfgs", alpha=1, random_state=0),
    CalibratedClassifierCV(svm.LinearSVC()),
    QuadraticDiscriminantAnalysis(),
]
OPTIONS = [
    {},
    {"zipmap": False},
    {"zipmap": "columns"},
    {"zipmap": False, "output_class_labels": True},
]


def saved(model, sample=X, **options):
    graph = to_onnx(model, sample, options={id(model): options} if options else None)
    Path("model.onnx").write_bytes(graph.SerializeToString())
    return "model.onnx"


def assert_risks(expected, model, table=TABLE, **settings):
    log_odds, column = read_score(table, model, **settings)
    assert column.tells == "risk"
    np.testing.assert_allclose(expit(log_odds), expected, atol=2e-5)


def assert_points(expected, model, table=TABLE, **settings):
    log_odds, column = read_score(table, model, **settings)
    assert column.tells == "rank"
    assert np.corrcoef(expit(log_odds), expected)[0, 1] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda each: type(each).__name__)
def test_an_onnx_classifier_gives_predict_proba_under_every_option(model):
    for labels, outcome in ((Y, "0"), (WORDS, "died")):
        chances, table = model.fit(X, labels).predict_proba(X), TABLE.assign(y=labels)
        for options in OPTIONS:
            assert_risks(chances[:, 0], saved(model, **options), table, positive=outcome)
        assert_risks(chances[:, 1], "model.onnx", table, positive=str(model.classes_[1]))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((svm.SVC(), options) for options in (*OPTIONS, {"raw_scores": True})),
        (svm.NuSVC(), {}),
        (svm.LinearSVC(), {}),
        (linear_model.RidgeClassifier(), {"zipmap": False}),
        (linear_model.SGDClassifier(alpha=0.1, random_state=0), {}),
        (LogisticRegression(), {"raw_scores": True}),
        (ensemble.GradientBoostingClassifier(n_estimators=5), {"raw_scores": True}),
    ],
)
def test_a_decision_function_is_points_that_rise_with_the_outcome(model, options):
    assert_points(model.fit(X, Y).decision_function(X), saved(model, **options))
    margins = model.fit(X, WORDS).decision_function(X)
    assert_points(-margins, saved(model, **options), TABLE.assign(y=WORDS), positive="died")


def test_an_svc_that_flags_nobody_is_still_turned_the_right_way():
    model, low = svm.SVC().fit(X, Y), X[:, 0] < -0.5
    assert not model.predict(X[low]).any()
    assert_points(model.decision_function(X[low]), saved(model), TABLE[low])


def test_a_declared_scale_is_applied_once():
    model = LogisticRegression().fit(X, Y)
    file, scales = saved(model, raw_scores=True), {"model": "log-odds"}
    assert_risks(model.predict_proba(X)[:, 1], file, scales=scales)
    assert_risks(model.predict_proba(X)[:, 0], file, scales=scales, positive="0")
    layer = torch.nn.Linear(2, 1)
    layer.weight.data, layer.bias.data = torch.tensor([[2.0, 0]]), torch.zeros(1)
    assert_risks(expit(2 * X[:, 0]), layer, scales=scales)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LinearRegression(),
        ensemble.RandomForestRegressor(5, max_depth=3, random_state=0),
        MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", random_state=0),
    ],
)
def test_a_regressor_is_points_even_between_0_and_1(model):
    for given in (model.fit(X, Y), saved(model)):
        assert_points(model.predict(X), given)


def test_classes_that_a_file_only_numbers_must_be_borne_out():
    model, table = LogisticRegression().fit(X, WORDS), TABLE.assign(y=WORDS)
    with pytest.raises(fedfair.InputError, match=r"ranks backwards.*data.rises_with.model=lived"):
        read_score(table, saved(model, nocl=True), positive="died")
    chances = model.predict_proba(X)[:, 0]
    assert_risks(chances, "model.onnx", table, positive="died", rises_with={"model": "lived"})


def test_labels_of_1_and_2_are_refused_for_a_model_of_0_and_1():
    model = LogisticRegression().fit(X, Y)
    with pytest.raises(fedfair.InputError, match=r"predicts 0, 1, and 'y' has 1, 2"):
        read_score(TABLE.assign(y=Y + 1), model, positive="2")
    said = {"positive": "2", "rises_with": {"model": "2"}}
    assert_risks(model.predict_proba(X)[:, 1], model, TABLE.assign(y=Y + 1), **said)


def test_a_file_whose_scores_contradict_its_labels_is_refused():
    graph = onnx.load(saved(LogisticRegression().fit(X, Y), zipmap="columns"))
    first, second = (each.name for each in graph.graph.output[1:])
    graph.graph.output[1].name, graph.graph.output[2].name = second, first
    onnx.save(graph, "model.onnx")
    with pytest.raises(fedfair.InputError, match="do not agree with its own labels"):
        read_score(TABLE, "model.onnx")


def test_three_classes_are_matched_by_name_or_checked_against_the_rows():
    codes = np.digitize(X[:, 0], [-0.5, 0.5])
    names = np.array(["low", "mid", "high"], object)[codes]
    model, table = LogisticRegression().fit(X, names), TABLE.assign(y=names)
    margins, _ = read_score(table, saved(model, zipmap=False))
    np.testing.assert_array_equal(margins > 0, model.predict(X) == names)
    assert_risks(model.predict_proba(X)[:, 1], "model.onnx", table, positive="low")
    with pytest.raises(fedfair.InputError, match="the rows fit low, mid, high far better"):
        read_score(table, LogisticRegression().fit(X, codes))


def encoding(rows):
    fill = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    parts = (OneHotEncoder(handle_unknown="ignore"), ["source"]), (fill, ["grade"])
    encode = make_column_transformer(*parts, ("passthrough", ["a"]))
    return make_pipeline(encode, LogisticRegression()).fit(rows[["a", "source", "grade"]], Y)


@pytest.mark.parametrize("trained_on", [str, int])
@pytest.mark.parametrize("written_as", [str, int])
def test_a_code_reaches_an_encoder_as_it_was_trained_whatever_became_of_its_zero(
    trained_on, written_as
):
    rows = CODED.astype({"source": trained_on})
    model = encoding(rows)
    CODED.astype({"source": written_as}).to_csv("t.csv", index=False)
    search = GridSearchCV(model, {}, cv=2).fit(rows[["a", "source", "grade"]], Y)
    file = saved(
        model,
        rows[["a", "source", "grade"]].astype({"source": object} if trained_on is str else {}),
    )
    for given in (model, search, file):
        assert_risks(model.predict_proba(rows)[:, 1], given, "t.csv")


def test_each_text_input_has_its_own_spellings():
    rows = CODED[["source"]].assign(other=GRADE.astype(str), a=X[:, 0]).astype({"source": object})
    encode = make_column_transformer((OneHotEncoder(), ["source", "other"]), ("passthrough", ["a"]))
    model = make_pipeline(encode, LogisticRegression()).fit(rows, Y)
    file = saved(model, rows.astype({"other": object}))
    table = TABLE.assign(source=SOURCE.astype(int), other=GRADE)
    assert_risks(model.predict_proba(rows)[:, 1], file, table)


def test_an_imputer_may_add_columns_before_a_transformer():
    rows = TABLE[["a", "b"]].mask(X > 1)
    encode = make_column_transformer((OneHotEncoder(), [2, 3]), remainder="passthrough")
    model = make_pipeline(SimpleImputer(add_indicator=True), encode, LogisticRegression())
    assert_risks(model.fit(rows, Y).predict_proba(rows)[:, 1], model, TABLE.assign(**rows))


@pytest.mark.parametrize("positive", ["0", "1"])
def test_the_setting_that_a_refusal_offers_audits_a_backwards_model_as_it_is(positive):
    model = LogisticRegression().fit(X, 1 - Y)
    with pytest.raises(fedfair.InputError, match=r"as it is, add --set data.rises_with.model=1"):
        read_score(TABLE, model, positive=positive)
    chances = model.predict_proba(X)[:, int(positive)]
    assert_risks(chances, model, positive=positive, rises_with={"model": "1"})


def test_a_function_gets_a_code_with_its_zero():
    CODED.to_csv("t.csv", index=False)
    expected = 0.2 + 0.5 * (SOURCE == "01")
    assert_risks(expected, lambda rows: 0.2 + 0.5 * (rows.source == "01"), "t.csv")


def test_categories_that_a_model_never_met_are_refused():
    with pytest.raises(fedfair.InputError, match="was trained on 01, 02, 10"):
        read_score(CODED.assign(source=np.where(Y, "A", "B")), encoding(CODED))


@pytest.mark.parametrize("kind", ["int64", "float32"])
def test_a_blank_never_becomes_a_number(kind):
    whole = (10 * X).round().astype(kind)
    model = MLPClassifier(3, solver="lbfgs", alpha=1, random_state=0).fit(whole, Y)
    table = TABLE.assign(a=whole[:, 0], b=np.where(np.arange(300) < 20, np.nan, whole[:, 1]))
    model = model if kind == "float32" else LogisticRegression().fit(whole, Y)
    assert_risks(model.predict_proba(whole[20:])[:, 1], saved(model, whole), table)


def test_a_fraction_is_not_cut_off_for_a_whole_input():
    file = saved(LogisticRegression().fit(X, Y), X.astype("int64"))
    with pytest.raises(fedfair.InputError, match="as int64, which not every cell is"):
        read_score(TABLE, file)


def with_categories(blanks=0):
    rows = CODED[["a", "source", "grade"]].astype({"source": "category", "grade": "category"})
    rows.loc[: blanks - 1, "grade"] = np.nan
    CODED.assign(grade=rows.grade.astype(float)).to_csv("t.csv", index=False)
    return rows


@pytest.mark.parametrize("booster", ["gbtree", "gblinear", "dart"])
def test_xgboost_for_either_outcome(booster):
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1, booster=booster).fit(X, Y)
    model.save_model("model.json")
    for given in (model, model.get_booster(), "model.json"):
        assert_risks(model.predict_proba(X)[:, 0], given, positive="0")


@pytest.mark.parametrize(
    ("objective", "tells"),
    [("binary:logitraw", "risk"), ("binary:hinge", "decision"), ("reg:squarederror", "rank")],
)
def test_xgboosts_objective_gives_its_scale(objective, tells):
    booster = xgboost.train({"objective": objective, "nthread": 1}, xgboost.DMatrix(X, Y), 5)
    said = booster.predict(xgboost.DMatrix(X))
    log_odds, column = read_score(TABLE, booster, positive="0" if tells != "rank" else "1")
    assert column.tells == tells
    if tells == "rank":
        assert_points(said, booster)
    else:
        np.testing.assert_allclose(log_odds, -said if tells == "risk" else 1 - 2 * said, atol=1e-5)


def test_xgboost_keeps_its_missing_value_beside_categories_with_blanks():
    rows = with_categories(blanks=30).assign(a=np.where((Y == 1) & (X[:, 1] > 0), -999, X[:, 0]))
    CODED.assign(a=rows.a, grade=rows.grade.astype(float)).to_csv("t.csv", index=False)
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True, missing=-999)
    expected = model.fit(rows, Y).predict_proba(rows)[:, 1]
    model.save_model("model.ubj")
    assert_risks(expected, model, "t.csv")
    assert_risks(expected, "model.ubj", "t.csv", missing=["-999"])
    with pytest.raises(fedfair.InputError, match="trained with missing=-999"):
        read_score("t.csv", "model.ubj")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_lightgbm_with_categories_blanks_and_a_space_in_a_heading(line_end):
    rows = with_categories(blanks=30).rename(columns={"a": "blood test"})
    table = pd.read_csv("t.csv", dtype=str).rename(columns={"a": "blood test"})
    table.assign(y=WORDS, **{"blood test": X[:, 0].astype(float)}).to_csv("t.csv", index=False)
    small = {"n_estimators": 5, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
    model = lightgbm.LGBMClassifier(**small).fit(rows, WORDS)
    Path("model.txt").write_text(model.booster_.model_to_string(), newline=line_end)
    died = model.predict_proba(rows)[:, 0]
    assert_risks(died, model, "t.csv", positive="died")
    for given in (model.booster_, "model.txt"):
        assert_risks(died, given, "t.csv", positive="died", rises_with={"model": "lived"})


def test_a_lightgbm_file_that_is_cut_short_or_cannot_place_its_categories_is_refused():
    rows = with_categories()
    ordered = rows.assign(grade=rows.grade.cat.as_ordered())
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(ordered, Y)
    text = model.booster_.model_to_string()
    for written, message in ((text, "which columns they are of"), (text[:2000], "cut short")):
        Path("model.txt").write_text(written)
        with pytest.raises(fedfair.InputError, match=message):
            read_score("t.csv", "model.txt")
