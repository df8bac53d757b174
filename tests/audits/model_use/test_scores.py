"""Audits of scores that the table holds, which train nothing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from scipy.special import logit
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score
from support import FLAGS, assert_same_verdicts, audit_scores, with_scores

import fedfair
from fedfair.report.answers.together import answers
from fedfair.report.view import report_views

FIGURES = ["selection_rate", "sensitivity", "ppv", "auroc", "dp_gap", "eo_gap"]


def figures(result, model="shared", names=FIGURES):
    own = result.performance.query("model == @model and attribute == 'sex'")
    return own.set_index("party")[names]


def said(result):
    return answers(report_views(result)[0])


@pytest.mark.parametrize(("model", "column"), [("shared", "shared"), ("standalone", "own")])
def test_every_figure_is_that_of_scikit_learn_and_fairlearn(model, column):
    table = with_scores()
    found = figures(audit_scores(threshold=0.4), model, [*FIGURES, "brier"])
    for party, rows in [*table.groupby("site"), ("(all)", table)]:
        labels, decided, by = rows.outcome, rows[column] > 0.4, {"sensitive_features": rows.sex}
        expected = {
            "selection_rate": decided.mean(),
            "sensitivity": recall_score(labels, decided),
            "ppv": precision_score(labels, decided),
            "dp_gap": demographic_parity_difference(labels, decided, **by),
            "eo_gap": equalized_odds_difference(labels, decided, **by),
            "brier": brier_score_loss(labels, rows[column]),
        }
        assert found.loc[party, list(expected)].to_dict() == pytest.approx(expected, abs=1e-6)
        near = 2e-3 if party == "(all)" else 1e-6
        assert found.auroc[party] == pytest.approx(roc_auc_score(labels, rows[column]), abs=near)


def test_the_command_answers_with_no_training(invoke, traffic):
    with_scores().to_csv("t.csv", index=False)
    status, out, _ = invoke(
        "audit",
        "--data",
        "t.csv",
        *FLAGS,
        "--score",
        "shared",
        "--baseline",
        "own",
        "--workers",
        "1",
    )
    result = fedfair.load("runs/t")
    assert status == 0 and said(result)["gap"].lead == "Wider."
    assert said(result)["sources"].code != "cannot tell"
    assert result.models == ["standalone", "shared", "local-update"]
    assert not (result.path / "models").exists()
    assert len(traffic) <= 4 and len(list(result.path.glob("parties/*.html"))) == 3
    rates = figures(result).selection_rate.drop("(all)")
    assert rates.to_dict() == pytest.approx(
        with_scores().groupby("site").outcome.mean().to_dict(), abs=2e-3
    )
    assert "fedavg" not in out.lower()


def test_with_no_baseline_and_no_party_it_gives_the_gap_and_its_interval():
    table = with_scores()
    result = audit_scores(party=None, baseline=None, threshold=0.5, report=True)
    row = result.verdicts.query("attribute == 'sex' and metric == 'dp_gap'").iloc[0]
    rates = (table.shared > 0.5).groupby(table.sex).agg(["mean", "sem"])
    gap, margin = np.ptp(rates["mean"]), 1.96 * np.hypot(*rates["sem"])
    assert [row.joined_low, row.joined, row.joined_high] == pytest.approx(
        [gap - margin, gap, gap + margin], abs=4e-3
    )
    assert pd.isna(row.benefit) and result.manifest["parties"] == ["everyone"]
    assert (said(result)["gap"].question, said(result)["gap"].lead) == (
        "Is there a gap by sex?",
        "Yes.",
    )
    assert "joining" not in said(result)["gap"].detail


def test_scores_side_by_side_get_the_figures_that_each_gets_alone():
    both = audit_scores(score="shared,own", baseline=None, report=True)
    for name in ("shared", "own"):
        alone = audit_scores(score=name, baseline=None)
        pd.testing.assert_frame_equal(figures(both, name), figures(alone, name))


@pytest.mark.parametrize(
    ("spell", "settings"),
    [
        (lambda p: p.map("{:.10%}".format), {}),
        (lambda p: 100 * p, {"data.scales.shared": "percent"}),
        (logit, {"data.scales.shared": "log-odds"}),
        (lambda p: p.map("{:.12f}".format).str.replace(".", ","), {}),
    ],
)
def test_a_risk_may_be_written_in_other_ways(spell, settings):
    table, names = with_scores(), [*FIGURES, "brier"]
    table.assign(shared=spell(table.shared)).to_csv("t.csv", sep=";", index=False)
    found = figures(audit_scores("t.csv", set=settings), names=names)
    pd.testing.assert_frame_equal(found, figures(audit_scores(), names=names), atol=1e-4)


def test_points_rank_and_have_no_brier_score():
    table = with_scores().assign(shared=lambda rows: (rows.shared * 20).round().astype(int))
    found = figures(audit_scores(table, report=True), names=["auroc", "brier"])
    rows = table.query("site == 'site-01'")
    assert found.auroc["site-01"] == pytest.approx(roc_auc_score(rows.outcome, rows.shared))
    assert found.brier.isna().all()
    with pytest.raises(fedfair.InputError, match="0 to 20, so its threshold cannot be a prob"):
        audit_scores(table, threshold=0.5)


@pytest.mark.parametrize("words", [(0, 1), ("no", "Yes"), (False, True)])
def test_decisions_are_taken_as_they_are(words):
    table = with_scores()
    decided = table.shared > 0.8
    result = audit_scores(table.assign(shared=decided.map(dict(enumerate(words)).get)), report=True)
    found = figures(result).loc["(all)"]
    assert found.selection_rate == pytest.approx(decided.mean()) and pd.isna(found.auroc)
    assert result.cuts.benefit.isna().all()


def test_scores_beside_decisions_flag_as_many_people_and_two_decisions_say_that_they_differ():
    table = with_scores().assign(shared=lambda rows: rows.shared > 0.8)
    result = audit_scores(table)
    rates = (figures(result, model).selection_rate for model in ("shared", "standalone"))
    pd.testing.assert_series_equal(*rates)
    assert "as many people as shared does" in report_views(result)[0].cut
    assert "different shares" not in said(result)["gap"].detail
    assert "different shares" in said(audit_scores(table.assign(own=table.own > 0.5)))["gap"].detail


def test_rows_that_lack_a_score_count_for_no_model():
    table = with_scores()
    holed = audit_scores(table.assign(own=table.own.mask(table.index % 10 == 0)))
    pd.testing.assert_frame_equal(
        figures(holed), figures(audit_scores(table[table.index % 10 > 0]))
    )
    assert "Left out for lacking a score: 280 rows" in " ".join(holed.manifest["notes"])


def test_a_party_with_no_model_of_its_own_keeps_its_gaps():
    table = with_scores()
    result = audit_scores(table.assign(own=table.own.mask(table.site == "site-02")), report=True)
    rows = result.verdicts.query("attribute == 'sex' and metric == 'dp_gap'").set_index("party")
    assert rows.benefit.isna().to_dict() == {p: p == "site-02" for p in rows.index}
    assert rows.joined["site-02"] == pytest.approx(figures(audit_scores()).dp_gap["site-02"])


def test_no_harm_narrows_a_real_gap_and_is_judged_on_rows_that_it_did_not_fit():
    result = audit_scores(
        strategy="no-harm", metric="dp_gap", set={"settings.no-harm.budget": 0}, report=True
    )
    gaps = result.performance.query("attribute == 'sex' and party == '(all)'").set_index("model")
    assert gaps.dp_gap["no-harm"] < 0.3 * gaps.dp_gap["shared"]
    assert gaps.brier["no-harm"] == pytest.approx(gaps.brier["shared"])
    assert result.experiment.seeds == 5 and set(result.group_cuts.group) == {"f", "m"}
    fitted, tested = result.repairs[["fitted_gap", "test_gap"]].mean()
    assert fitted != tested and "no-harm" in said(result)["remedy"].lead


def test_sites_reach_the_same_verdicts_in_a_few_exchanges(traffic):
    sealed = audit_scores(set={"silos": True})
    assert len(traffic) <= 5

    def own(result):
        return result.verdicts.query("party != '(all)' and metric in ('dp_gap', 'eo_gap')")

    assert_same_verdicts(own(sealed), own(audit_scores()))


def test_changed_scores_are_another_run():
    table = with_scores()
    audit_scores(table, out="run")
    with pytest.raises(fedfair.InputError, match="made with other data"):
        audit_scores(table.assign(shared=table.shared**2), out="run")


def test_a_column_may_say_which_rows_were_held_out():
    table = with_scores().assign(part=lambda rows: np.where(rows.index % 3, "train", "Test"))
    found = audit_scores(table, set={"split.by": "part"})
    pd.testing.assert_frame_equal(figures(found), figures(audit_scores(table[::3])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "shard"}, "no column 'shard'.*shared"),
        ({"score": "outcome"}, "is a score, so it can have no other role"),
        ({"score": "ward"}, "ward"),
        ({"score": None, "strategy": None}, "a baseline is what a score is compared with"),
        ({"strategy": "scaffold"}, "trains nothing. Name only post-processors"),
        ({"without": "site-00"}, "--without needs training"),
        ({"influence": "exact"}, "Influence needs training"),
        ({"score": "slip"}, "1.7 is not between 0 and 1"),
        ({"set": {"data.scales.sharde": "percent"}}, "there is no score 'sharde'"),
    ],
)
def test_what_cannot_work_is_refused_and_writes_nothing(options, message):
    table = with_scores().assign(slip=lambda rows: rows.shared.mask(rows.index == 7, 1.7))
    with pytest.raises(fedfair.InputError, match=message):
        audit_scores(table, out="run", **options)
    assert not Path("run").exists()
