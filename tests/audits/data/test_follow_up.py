"""An event by a horizon, in whole audits."""

import shutil

import numpy as np
import pandas as pd
import pytest
from consortium import Consortium
from scipy import stats
from sites import Sites
from support import PLAIN, audit, audit_scores, table_bytes
from weighted import cohort

import fedfair
from fedfair.errors import InputError

BY_FIVE = {"time": "years", "horizon": 5, "sensitive": "sex"}
TRUE_RISK = BY_FIVE | {"score": "risk", "baseline": None}
STUDY = """
data:
  party: site
  label: outcome
  time: years
  horizon: 5
  sensitive: [sex]
  columns: {score: number, sex: [f, m], outcome: [0, 1], years: number}
model: {hidden: 8}
explain: {enabled: false}
rounds: 2
seeds: 1
"""


def kaplan_meier(rows, horizon=5, time="years", event="outcome"):
    times = stats.CensoredData.right_censored(rows[time], rows[event] == 0)
    return stats.ecdf(times).cdf.evaluate(horizon)


def test_the_true_risk_is_calibrated_in_a_group_that_is_lost_three_times_as_fast():
    table = cohort((20_000,) * 3)
    result = audit_scores(table, **TRUE_RISK)
    assert result.read("groups", party="(all)").calibration.abs().max() < 0.015
    assert not (
        result.read("verdicts", party="(all)").query("metric.str.endswith('gap')").joined_low > 0
    ).any()
    for row in result.read("groups", party="site-01").itertuples():
        own = table[(table.site == "site-01") & (table.sex == row.group)]
        assert row.outcome_rate == pytest.approx(kaplan_meier(own))
    counted = table.assign(outcome=table.outcome * (table.years <= 5)).drop(columns="years")
    naive = audit_scores(counted, score="risk", baseline=None, sensitive="sex")
    assert naive.read("verdicts", party="(all)", metric="calibration_gap").joined_low.item() > 0.03


def test_a_trained_model_learns_the_true_risk_and_never_sees_the_time():
    table = cohort((4000,) * 3)
    result = audit(table.drop(columns="risk"), {"influence": "off"}, rounds=20, **BY_FIVE)
    assert [each.name for each in result.schema.columns] == ["score", "ward", "sex", "origin"]
    errors = result.model("fedavg").predict_proba(table) - table.risk
    assert errors.groupby(table.sex).mean().abs().max() < 0.025
    rows = result.predictions("fedavg")
    assert (table.years[rows.row] >= 5).eq(rows.label.to_numpy() == 0).all()


def test_a_competing_event_counts_as_none_and_is_no_loss():
    table, rng = cohort((20_000,)), np.random.default_rng(5)
    other = rng.exponential(1 / 0.1, len(table))
    table = table.assign(
        outcome=np.where(other < table.years, 2, table.outcome), years=np.fmin(other, table.years)
    )
    with pytest.raises(InputError, match=r"has 0, 1 and 2.*--competing"):
        audit_scores(table, **TRUE_RISK)
    result = audit_scores(table, competing=2, **TRUE_RISK)
    rate = -np.log1p(-table.risk) / 5
    incidence = rate / (rate + 0.1) * -np.expm1(-5 * (rate + 0.1))
    np.testing.assert_allclose(result.groups.outcome_rate, incidence.mean(), atol=0.012)
    lost = result.read("follow_up", party="(all)", attribute="(all)").lost.item()
    assert lost == ((table.outcome == 0) & (table.years < 5)).sum()


@pytest.fixture(scope="module")
def thinly_followed():
    """Few men reach the horizon anywhere, and nobody does at the last party."""
    table = cohort((900, 900, 200), losses=(0.05, 0.45)).drop(columns="risk")
    table = table[(table.sex == "f") | (table.index % 20 == 0)]
    last = table.site == "site-02"
    table.loc[last & (table.years > 3), ["years", "outcome"]] = 3, 0
    return table, audit(table, seeds=5, strategy=None, report=True, **BY_FIVE)


def test_the_report_counts_the_lost_and_cannot_tell_where_few_were_followed(thinly_followed):
    table, result = thinly_followed
    lost = table[(table.outcome == 0) & (table.years < 5)].groupby("sex").size()
    counts = result.read("follow_up", party="(all)", attribute="sex").set_index("group")
    assert counts.lost.tolist() == lost.tolist() and counts.enough.tolist() == [True, False]
    assert (
        counts.sum(axis=1, numeric_only=True).sub(counts.enough).tolist()
        == table.groupby("sex").size().tolist()
    )
    men = result.groups[result.groups.group == "m"]
    assert men[["calibration", "brier", "accuracy", "selection_rate"]].isna().all(axis=None)
    assert "m" not in {*result.served.group}
    served = result.read("answers", model="fedavg", question="served").sentence.item()
    assert "Cannot tell for m: too few were followed to the horizon." in served
    page = result.report.read_text()
    assert f"Lost before the horizon, by sex: f, {lost.f}; m, {lost.m}." in page
    assert "Who was followed to the horizon" in page


def test_a_party_that_followed_nobody_stays_and_is_told_so(thinly_followed):
    table, result = thinly_followed
    reasons = result.read("verdicts", party="site-02").reason
    assert {*reasons} == {"the party followed too few people to the horizon"}
    page = (result.path / "parties" / "site-02.html").read_text()
    assert "In no group were enough people followed to the horizon." in page
    assert "Both were tested" not in page
    assert "site-02" not in {*result.predictions("standalone").party}
    with pytest.raises(InputError, match="site-02, and a secure sum is of all sites"):
        audit(table, {"silos": True}, **BY_FIVE)
    with pytest.raises(
        InputError, match=r"at every party, and the longest time is.*shorter --horizon"
    ):
        audit(table, **BY_FIVE | {"horizon": 1826})
    with pytest.raises(InputError, match="cannot account for --time"):
        audit(table, {"privacy.epsilon": 1}, **BY_FIVE)


@pytest.mark.parametrize("mode", [PLAIN, {"silos": True}], ids=["plain", "secure"])
def test_sites_give_the_same_figures_and_no_small_count_of_the_lost(mode):
    table = cohort((1500, 1200, 1300), losses=(0.0005, 0.2))
    exact, summed = (audit_scores(table, set=each, **TRUE_RISK) for each in ({}, mode))
    ours, theirs = (each.read("groups", party="(all)") for each in (summed, exact))
    np.testing.assert_allclose(*(e[["calibration", "brier"]] for e in (ours, theirs)), atol=5e-4)
    lost = [e.read("follow_up", party="(all)", attribute="sex").lost for e in (summed, exact)]
    assert 0 < lost[1][0] < 10 and lost[0][0] not in range(1, 10) and lost[0][1] == lost[1][1]
    # The weights stand for the lost, and so would count them too.
    np.testing.assert_allclose(theirs.weighted_rows - theirs.rows, lost[1], atol=1e-6)
    few, many = (ours.weighted_rows - ours.rows).to_numpy() - lost[1]
    assert abs(few) > 0.05 and many == pytest.approx(0, abs=1e-6)


def test_blurring_at_many_small_sites_moves_a_figure_by_a_small_part_of_its_interval():
    table = cohort((40,) * 60, losses=(0.02, 0.07))
    exact, summed = (
        audit_scores(table, set=each, **TRUE_RISK).read("groups", party="(all)")
        for each in ({}, {"silos": True})
    )
    assert (exact.weighted_rows > 1.07 * exact.rows).all()
    np.testing.assert_allclose(summed.weighted_rows, exact.weighted_rows, rtol=0.06)
    moved = (summed.calibration - exact.calibration).abs()
    assert (moved < (exact.calibration_high - exact.calibration) / 3).all()


def test_an_input_that_is_missing_alike_differs_in_no_group_however_they_are_lost():
    table = cohort((3000,) * 2, losses=(0.02, 0.45)).drop(columns="risk")
    early = (table.years < 5) & (table.outcome == 0) & (table.sex == "m")
    table.loc[early, "ward"] = None
    lacking = table.ward.isna().groupby(table.sex).mean()
    women = table[table.sex == "f"].sample(frac=lacking.m, random_state=0).index
    table.loc[women, "ward"] = None
    rates = audit(table, **BY_FIVE).read("missing_rates", column="ward")
    assert len(rates) and rates.difference.abs().max() < 0.04  # of those followed, it is over .5


def test_real_sites_give_a_simulations_tables_and_their_own_exact_counts():
    sites = Sites(cohort().round({"years": 3}).drop(columns="risk"), STUDY)
    real = sites.audit(report=True)
    options = {"data": sites.table, "set": {"silos": True}, "report": False, "workers": 1}
    rehearsed = fedfair.audit("study.yaml", out="rehearsed", progress=False, **options)
    assert table_bytes(real.path) == table_bytes(rehearsed.path)
    rows = sites.table[sites.table.site == "site-01"]
    own = sites.own("site-01", real).read("follow_up", attribute="(all)")
    assert own.lost.item() == ((rows.outcome == 0) & (rows.years < 5)).sum()


def test_evaluate_weighs_only_new_people_and_leaves_out_those_whom_the_run_lost():
    old, new = (cohort(seed=each).drop(columns="risk") for each in (0, 7))
    result = audit(old, **BY_FIVE)
    later = fedfair.evaluate(
        result, pd.concat([old, new]), out="later", report=False, progress=False
    )
    for row in later.read("groups", model="fedavg", party="site-00").itertuples():
        own = new[(new.site == "site-00") & (new.sex == row.group)]
        assert row.outcome_rate == pytest.approx(kaplan_meier(own))
    with pytest.raises(InputError, match="predicts outcome = 1 by years = 3, and the first"):
        fedfair.compare(result, audit(old, **BY_FIVE | {"horizon": 3}), out="compared")


def test_evaluate_without_fingerprints_does_not_pass_the_runs_own_rows_as_new():
    result = audit(table := cohort().drop(columns="risk"), **BY_FIVE)
    result.folder.fingerprints.unlink()
    with pytest.raises(InputError, match=r"no fingerprints.*--all-new"):
        fedfair.evaluate(result, table, out="later", report=False, progress=False)


def test_sites_keep_their_horizon_and_one_whose_new_rows_are_too_recent_has_no_outcomes(
    invoke, monkeypatch
):
    old, new = (cohort(seed=each).drop(columns="risk").round({"years": 3}) for each in (0, 7))
    sites = Consortium(invoke, monkeypatch, old, STUDY + "privacy: {aggregation: plain}\n")
    sites.approved("run", "study.yaml", "--out", "first")
    new.loc[(new.site == "site-02") & (new.years > 1), ["years", "outcome"]] = 1, 0
    sites.save(pd.concat([old, new]))
    sites.approved("evaluate", "first", "--out", "next")
    assert {*fedfair.load("next").groups.dropna(subset="brier").party} == {
        "(all)",
        "site-00",
        "site-01",
    }
    sites.write_study("later.yaml", "--from", "first")
    refused = sites.command("run", "later.yaml", "--set", "data.horizon=3", "--wait", 0, status=2)
    assert "data.horizon was 5.0 there, and cannot change" in refused


def test_tcga_brca_is_audited_at_five_years_from_either_layout(real_data, tmp_path):
    table = pd.read_csv(real_data / "tcga" / "brca.csv")
    options = {"rounds": 3, "workers": 1, "report": False, "progress": False}
    result = fedfair.audit("tcga-brca", data=real_data / "tcga", **options)
    assert "T" not in [each.name for each in result.schema.columns]
    own = table[(table.region == 0) & (table.race_white == 1)]
    (white,) = result.read("groups", model="fedavg", party="Northeast", group="White").itertuples()
    assert white.outcome_rate == pytest.approx(kaplan_meier(own, 1826, "T", "E"))
    whole = result.read("follow_up", attribute="(all)")
    assert {*whole.party[~whole.enough]} == {"Canada", "Europe"}
    scripts = tmp_path / "flamby" / "dataset_creation_scripts"
    scripts.mkdir(parents=True)
    table.drop(columns=["fold", "region"]).to_csv(scripts.parent / "brca.csv", index=False)
    split = table[["pid", "fold"]].assign(fold2=table.fold + "_" + table.region.astype(str))
    split[::-1].to_csv(scripts / "train_test_split.csv", index=False)
    assert fedfair.check("tcga-brca", data=scripts.parent).groups.equals(
        fedfair.check("tcga-brca", data=real_data / "tcga").groups
    )
    shutil.rmtree(scripts)
    with pytest.raises(InputError, match=r"train_test_split.csv"):
        fedfair.check("tcga-brca", data=scripts.parent)


def test_tcgas_own_tables_are_asked_about(real_data):
    with pytest.raises(InputError, match=r"'T' looks like a follow-up time.*--time T --horizon"):
        fedfair.check(
            data=real_data / "tcga" / "brca.csv", party="region", label="E", sensitive="race_white"
        )
    path = next((real_data / "tcga").glob("*.xlsx"))
    roles = {"data": path, "party": "type", "label": "OS", "sensitive": "gender"}
    roles["set"] = {"data.sheet": "TCGA-CDR"}
    with pytest.raises(InputError, match=r"--time OS.time --horizon"):
        fedfair.check(**roles)
    inputs = [c.name for c in fedfair.check(**roles, time="OS.time", horizon=1826).schema.columns]
    late = "DSS DFI PFI DSS.time PFI.time death_days_to last_contact_days_to vital_status"
    assert "age_at_initial_pathologic_diagnosis" in inputs and not {*inputs} & {*late.split()}
