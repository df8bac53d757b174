"""Each figure has one estimate, from everyone's rows, and it is scikit-learn's."""

import re

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn import metrics as sk
from support import PLAIN, audit, people, scored

from fedfair.report.answers.gap import gap as gap_answer
from fedfair.report.answers.together import answers
from fedfair.report.pages.parties import party_pages
from fedfair.report.tables import comparison
from fedfair.report.tables.summary import summary
from fedfair.report.view import report_views

OF_DECISIONS = {
    "selection_rate": selection_rate,
    "accuracy": sk.accuracy_score,
    "sensitivity": sk.recall_score,
    "specificity": lambda y, said: sk.recall_score(y, said, pos_label=0),
    "ppv": sk.precision_score,
}
OF_RISKS = {
    "auroc": sk.roc_auc_score,
    "brier": sk.brier_score_loss,
    "calibration": lambda y, risk: (risk - y).mean(),
}
GAPS = {"selection_rate": "dp_gap", "sensitivity": "opportunity_gap"}
TABLE = people((900, 1200, 800))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return audit(
        TABLE, seeds=3, strategy="fedavg,reweigh-local,no-harm", out=tmp_path_factory.mktemp("run")
    )


def frame(rows, name):
    function, said = (
        (OF_RISKS[name], rows.chance)
        if name in OF_RISKS
        else (OF_DECISIONS[name], rows.decision.astype(int))
    )
    return MetricFrame(
        metrics=function, y_true=rows.outcome, y_pred=said, sensitive_features=rows.origin
    )


@pytest.mark.parametrize("model", ["standalone", "fedavg", "no-harm"])
def test_each_measure_and_its_gap_equal_fairlearns_on_the_stored_models_scores(result, model):
    rows = scored(result, TABLE, model)
    for party, own in {"(all)": rows, "site-01": rows[rows.site == "site-01"]}.items():
        where = f"model == '{model}' and party == '{party}' and attribute == 'origin'"
        groups, whole = (
            result.groups.query(where).set_index("group"),
            result.performance.query(where).iloc[0],
        )
        first = result.metrics.query(f"{where} and seed == 1").iloc[0]
        for name in OF_DECISIONS | OF_RISKS:
            close, gap = (
                0.002 if (name, party) == ("auroc", "(all)") else 1e-6,
                GAPS.get(name, f"{name}_gap"),
            )
            for found, expected in (
                (first, frame(own[own.seed == 1], name)),
                (whole, frame(own, name)),
            ):
                assert (found[name], found[gap]) == pytest.approx(
                    (expected.overall, expected.difference()), abs=close
                )
            assert dict(groups[name]) == pytest.approx(dict(expected.by_group), abs=close)
            assert (groups[f"{name}_low"] < groups[name]).all() and (
                groups[name] < groups[f"{name}_high"]
            ).all()
        assert whole.outcome_gap == pytest.approx(np.ptp(own.groupby("origin").outcome.mean()))


def test_a_benefit_is_the_difference_of_the_two_levels(result):
    levels = result.performance.set_index(["model", "party", "attribute"])
    assert result.verdicts.benefit.notna().all() and result.verdicts.metric.nunique() == 11
    for row in result.verdicts.itertuples():
        alone, joined = (
            levels[row.metric][m, row.party, row.attribute] for m in ("standalone", row.model)
        )
        assert (row.standalone, row.joined) == pytest.approx((alone, joined), abs=1e-8)
        gain = joined - alone if row.metric in ("accuracy", "auroc") else alone - joined
        assert row.benefit == pytest.approx(gain, abs=1e-8) and row.low < row.benefit < row.high
        assert row.verdict == ("better" if row.low > 0 else "worse" if row.high < 0 else "unclear")
        assert row.noise_floor > 0 or not row.metric.endswith("_gap")


def test_each_page_quotes_two_rates_that_are_its_gap_apart(result):
    questions = report_views(result)
    said = [gap_answer(view) for view in questions]
    said += [section.answers["gap"] for page in party_pages(questions) for section in page.sections]
    for text in (f"{each.sentence} {each.detail}" for each in said):
        gap, low, high = map(
            float,
            re.search(r"alone to ([\d.]+\d).*runs from ([\d.]+)% .*? to ([\d.]+)%", text).groups(),
        )
        assert gap == pytest.approx(high - low, abs=0.11)


def test_the_summary_and_the_strategies_table_give_the_same_figures(result):
    view = report_views(result)[0]
    overall, strategies = summary(view, spread=False), comparison.strategies(view)
    assert [row[:3] for row in overall.rows] == [row[:3] for row in strategies.rows]
    own = result.verdicts.query(
        "model == 'fedavg' and attribute == 'sex' and metric == 'dp_gap' and party != '(all)'"
    )
    assert overall.rows[2][2] == f"{100 * own.joined.mean():.1f}"


@pytest.mark.parametrize("metric", ["auroc_gap", "calibration_gap", "ppv_gap"])
def test_any_measure_can_lead(metric):
    result = audit(TABLE, metric=metric, sensitive="sex", rounds=2)
    assert (
        result.sources.query(f"metric == '{metric}'")[["influence", "score"]].notna().all(axis=None)
    )
    assert (
        result.manifest["metrics"][metric]["meaning"]
        in answers(report_views(result)[0])["gap"].sentence
    )


def thin():
    """Each party has 8 people of a group that scores far lower."""
    table = people([400] * 10)
    table.loc[table.index % 50 == 0, ["origin", "score", "outcome"]] = "thin", 20, 0
    return table


def test_a_group_that_is_thin_at_every_party_counts_in_the_pool():
    result = audit(table := thin(), sensitive="origin", seeds=2)
    rows = scored(result, table)
    where = "model == 'fedavg' and party == '(all)'"
    assert result.verdicts.query(f"{where} and metric == 'dp_gap'").joined.item() == pytest.approx(
        np.ptp(rows.groupby("origin").decision.mean())
    )
    by_seed = rows.groupby(["seed", "origin"]).decision.mean().groupby("seed").agg(np.ptp)
    assert (
        list(result.metrics.query(where).dp_gap) == pytest.approx(list(by_seed))
        and by_seed.min() > 0.4
    )
    assert set(result.groups.query("group == 'thin'").party) == {"(all)"}


def test_a_rate_is_estimable_by_its_rows_over_all_folds():
    table = people((400, 400))
    table["outcome"] = (table.score > 63).astype(int)
    assert table.groupby(["site", "sex"]).outcome.sum().between(10, 30).all()
    result = audit(table, sensitive="sex", seeds=5)
    assert result.verdicts.query("metric == 'opportunity_gap'").benefit.notna().all()
    assert result.metrics.query("party == '(all)'").opportunity_gap.notna().all()


def test_where_sites_withhold_a_group_the_answer_names_it_and_cannot_tell():
    result = audit(thin(), PLAIN, sensitive="origin", seeds=5, rounds=2)
    answer = gap_answer(report_views(result)[0])
    assert answer.lead == "Cannot tell."
    assert re.search(
        r"sites withhold their counts for .*thin, up to \d+\.\d% of all test rows", answer.sentence
    )
    assert result.metrics.query("party == '(all)'").dp_gap.isna().all()
    assert result.comparison.query("metric == 'dp_gap'").pooled_gap.isna().all()


def test_a_few_withheld_rows_are_named_and_change_nothing():
    table = people((4000, 4000, 25))
    table.loc[table.site == "site-02", "sex"] = ["f"] * 5 + ["m"] * 20
    table["outcome"] = (table.score + 12 * (table.sex == "m") > 56).astype(int)
    options = {"sensitive": "sex", "seeds": 5, "rounds": 3, "strategy": "reweigh-local"}
    result = audit(table, PLAIN, **options)
    overall = report_views(result)[0].overall()
    assert (
        overall.verdict == "better"
        and "0.3% of all test rows, but those could not" in overall.reason
    )


def test_a_withheld_group_leaves_the_others_their_true_share():
    table = people((200, 200))
    table.loc[table.site == "site-01", "sex"] = ["f"] * 8 + ["m"] * 192
    shares = audit(table, sensitive="sex").make_up.query("party == 'site-01'")
    assert dict(zip(shares.group, shares.share, strict=True)) == {"m": 0.96}


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({}, "outcome = 1. "),
        ({"data.adverse": 1}, "an adverse outcome"),
        ({"data.favourable": 1}, "a favourable outcome"),
    ],
)
def test_the_words_are_neutral_unless_the_outcome_is_called_good_or_bad(setting, said):
    result = audit(set=setting, sensitive="sex", explain=not setting, report=not setting, rounds=1)
    assert said in report_views(result)[0].task
    pages = [
        path.read_text() for path in result.path.rglob("*") if path.suffix in (".html", ".tex")
    ]
    assert setting or (len(pages) > 10 and not any("favour" in page.lower() for page in pages))


def test_the_interval_of_equalized_odds_reaches_as_high_as_either_of_its_parts():
    found = audit(seeds=2, influence="off").performance
    parts = found[["opportunity_gap_high", "specificity_gap_high"]].max(axis=1)
    np.testing.assert_allclose(
        found.eo_gap_high.dropna(), parts[found.eo_gap_high.notna()], atol=1e-6
    )
