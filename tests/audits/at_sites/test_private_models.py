"""What a budget's default audit gives: a model worth having, and words that the noise allows."""

import html

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support import COLUMNS, audit, people, with_scores

import fedfair
from fedfair.report.pages.writing import write_card

QUIET = {"workers": 1, "progress": False, "report": False}


def patients(rows=16_000, signal=1.0):
    """One in ten has the outcome. Its numbers have units of all sizes, and `c` is a rare group."""
    rng = np.random.default_rng(0)
    age, dose, flag = rng.normal(size=rows), rng.normal(size=rows), rng.random(rows) < 0.2
    risk = expit(-2.8 + signal * (0.9 * age - 0.6 * dose + flag))
    table = {
        "site": rng.choice(["north", "south", "east", "west"], rows),
        "age": (70 + 11 * age).round(),
        "dose": 0.003 + 0.0006 * dose,
        "flag": flag.astype(int),
        "sex": rng.choice(["f", "m"], rows),
        "origin": rng.choice(["a", "b", "c"], rows, p=[0.6, 0.395, 0.005]),
        "outcome": (rng.random(rows) < risk).astype(int),
    }
    return pd.DataFrame(table), risk


def private(table, epsilon=3, **options):
    settings = {"privacy.epsilon": epsilon, **options.pop("set", {})}
    return fedfair.audit(data=table, set=settings, out="run", **COLUMNS | QUIET | options)


def everyone(result):
    return result.performance.query("party == '(all)'").iloc[0]


@pytest.mark.parametrize("model", [{}, {"model.hidden": 16}], ids=str)
def test_a_private_model_ranks_nearly_as_the_truth_does_and_its_risks_are_risks(model, noise_draws):
    table, risk = patients()
    result = private(table, set=model)
    assert (result.experiment.model.kind == "logistic") == (not model)
    assert result.experiment.seeds == 1
    said = fedfair.predict(result, table)
    assert roc_auc_score(table.outcome, said.score) > roc_auc_score(table.outcome, risk) - 0.015
    assert said.score.mean() == pytest.approx(table.outcome.mean(), abs=0.01)
    slope = LogisticRegression(C=1e6).fit(logit(said[["score"]]), table.outcome).coef_.item()
    assert slope == pytest.approx(1, abs=0.2)
    assert said.decision.mean() == pytest.approx(table.outcome.mean(), abs=0.015)


def test_the_stroke_trials_private_model(real_data, noise_draws):
    trial = pd.read_csv(real_data / "stroke" / "stroke.csv")
    roles = {"party": "COUNTRY", "label": "died14", "sensitive": "SEX"}
    tested = private(trial, **roles).predictions("fedavg")
    assert roc_auc_score(tested.label.astype(int), tested.score) > 0.76
    assert tested.score.mean() == pytest.approx(trial.died14.mean(), abs=0.015)


@pytest.mark.parametrize(
    "options", [{}, {"seeds": 3}, {"final": True}, {"threshold": "sensitivity:0.8"}], ids=str
)
def test_predict_flags_the_share_that_was_audited(options, noise_draws):
    table, _ = patients()
    result = private(table, rounds=10, **options)
    flagged = fedfair.predict(result, table).decision
    assert flagged.mean() == pytest.approx(everyone(result).selection_rate, abs=0.004)
    if "threshold" in options:
        assert flagged[table.outcome == 1].mean() == pytest.approx(0.8, abs=0.08)


def test_a_group_that_the_noise_drowns_is_kept_and_the_audit_says_that_it_cannot_tell(noise_draws):
    table, _ = patients()
    result = private(table, metric="opportunity_gap", report=True)
    groups = result.groups.query("attribute == 'origin'").set_index("group")
    assert groups.loc["c", ["sensitivity_low", "sensitivity_high"]].tolist() == [0, 1]
    assert groups.sensitivity_high["a"] - groups.sensitivity_low["a"] < 0.35
    gap = result.verdicts.query("party == '(all)' and attribute == 'origin'").set_index("metric")
    assert gap.joined_low["opportunity_gap"] == 0 and gap.joined_high["opportunity_gap"] > 0.6
    said = result.answers.query("attribute == 'origin'").set_index("question").sentence
    assert "The noise drowns the counts of c." in said["gap"]
    assert "hides how many cases it misses among people with origin = c" in said["served"]
    for page in (result.report, write_card(result)):
        assert said["gap"] in html.unescape(page.read_text())


def test_with_next_to_no_noise_each_groups_figures_are_those_of_its_rows(noise_draws):
    table, _ = patients()
    result = private(table, epsilon=100, sensitive="sex", rounds=5)
    tested, everybody = result.predictions("fedavg"), fedfair.predict(result, table)
    risk, groups = result.model("fedavg").threshold, result.groups.set_index("group")
    served = result.served.set_index("group")
    for sex, rows in tested.astype({"label": int}).groupby("sex"):
        benefit = (rows.decision * (rows.label - (1 - rows.label) * risk / (1 - risk))).mean()
        assert served.joined[sex] == pytest.approx(benefit, abs=0.001)
        assert served.joined_low[sex] < benefit < served.joined_high[sex] < benefit + 0.015
        assert groups.calibration[sex] == pytest.approx((rows.score - rows.label).mean(), abs=0.002)
        found = rows.decision[rows.label == 1].mean()
        assert groups.sensitivity[sex] == pytest.approx(found, abs=0.01)
        whole = everybody[everybody.sex == sex]
        assert groups.selection_rate[sex] == pytest.approx(whole.decision.mean(), abs=0.001)
        assert groups.outcome_rate[sex] == pytest.approx(whole.outcome.mean(), abs=0.001)


@pytest.mark.parametrize(
    ("signal", "epsilon", "words"),
    [(0, 20, "does no better than"), (1, 0.2, "may do no better than"), (1, 8, None)],
)
def test_the_coordinator_is_told_of_a_model_that_may_be_a_guess(
    signal, epsilon, words, noise_draws
):
    said = private(patients(signal=signal)[0], epsilon, rounds=5).answers.set_index("question")
    for sentence in said.sentence[["gap", "served"]]:
        assert words in sentence if words else "guess" not in sentence


def test_a_number_whose_size_the_noise_hides_is_left_out_and_named(noise_draws, capsys):
    table, _ = patients()
    table["debt"] = np.where(table.index % 400, 0, 50_000.0 + table.index)
    result = private(table, rounds=5, progress=True, set={"data.keep_extreme": "debt"})
    assert "how large the numbers in debt are" in " ".join("".join(capsys.readouterr()).split())
    assert abs(result.model("fedavg").coefficients["debt"]) < 1e-12


def test_settings_that_are_given_are_honoured(traffic):
    given = {"privacy.steps": 3, "privacy.learning_rate": 0.2, "privacy.clip_norm": 0.5}
    result = audit(set={"privacy.epsilon": 3, "split.test": 0.1} | given, seeds=2)
    pace = traffic[-1][0].pooled.pace
    assert (pace.steps, pace.learning_rate, pace.clip_norm) == (3, 0.2, 0.5)
    chosen = result.experiment
    assert (chosen.seeds, chosen.model.kind, chosen.split.test) == (2, "network", 0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"score": "shared", "baseline": "own"},
        {"score": "flagged"},
        {"label": "ward"},
        {"model": "logistic", "threshold": 0.5},
        {"strategy": "fednova,fedopt,scale-sensitive"},
    ],
    ids=str,
)
def test_scores_classes_and_any_cut_have_a_report_under_a_budget(options, noise_draws):
    table = with_scores(people((900, 900, 900))).assign(flagged=lambda t: 1 * (t.shared > 0.5))
    result = audit(table, {"privacy.epsilon": 3}, sensitive="sex", report=True, **options)
    assert result.performance.query("party == '(all)'").accuracy_gap.notna().all()
    assert "epsilon 3" in result.report.read_text()
    assert "No privacy budget covers the source test" in result.report.read_text()
