"""What every aggregator promises: a user's statistic adds up rightly, and nothing is made up."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import PLAIN, ROOT, audit, audit_scores, people, rows_of, sent, with_scores

import fedfair
from fedfair.analyses.quality.model_comparison import ModelComparison
from fedfair.base import codec
from fedfair.metrics.gaps import SELECTION
from fedfair.protocol.policy import Policy
from fedfair.runs.checkpoints import Checkpoint

SECURE = {"silos": True}
PREVALENCE = """
import pandas as pd
import fedfair

class Average(fedfair.Statistic):
    mean: float
    rows: int
    def __add__(self, other):
        rows = self.rows + other.rows
        return type(self)((self.mean * self.rows + other.mean * other.rows) / rows, rows)
    def release(self, policy):
        return self

class Converted(Average):
    def release(self, policy):
        return self
    def summand(self, policy):
        return Converted(self.mean * self.rows, self.rows)
    def totalled(self, policy):
        return Converted(self.mean / self.rows, self.rows)

class Total(fedfair.Additive):
    cases: int
    rows: int
    mean = property(lambda self: self.cases / self.rows)
    def release(self, policy):
        return self

class OwnTotal(Total):
    def __add__(self, other):
        return OwnTotal(self.cases + other.cases, self.rows + other.rows)
    def release(self, policy):
        return self

class Prevalence(fedfair.Analysis):
    def measure(self, party, model):
        labels = party.data.rows.labels
        first = float(labels.mean()) if issubclass(KIND, Average) else int(labels.sum())
        return KIND(first, len(labels))
    def tables(self, found):
        first, *others = (seeds[0] for seeds in found.by_party(self.name)["fedavg"].values())
        return {"prevalence": pd.DataFrame({"mean": [sum(others, first).mean]})}
"""


def prevalence(kind, mode):
    Path(f"with_{kind}.py").write_text(f"{PREVALENCE}\nKIND = {kind}")
    result = audit(set=mode | {"analyses": f"with_{kind}:Prevalence"}, rounds=1, influence="off")
    return result.prevalence["mean"].item()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("Average", {}),
        ("Average", PLAIN),
        ("Converted", SECURE),
        ("OwnTotal", SECURE),
        ("Total", PLAIN),
        ("Total", SECURE),
    ],
    ids=str,
)
def test_a_users_statistic_gives_the_figure_of_all_rows(kind, mode):
    assert prevalence(kind, mode) == pytest.approx(people().outcome.mean())


def test_a_plus_that_is_not_the_sum_of_each_field_is_refused_by_a_secure_sum():
    with pytest.raises(fedfair.InputError, match=r"its Average has a \+ that is not the sum"):
        prevalence("Average", SECURE)


def test_a_withheld_count_is_marked_and_a_true_zero_is_not(traffic):
    table = people((900, 900))
    table.loc[:2, "origin"] = "rare"
    audit(table, PLAIN, rounds=1, seeds=5)
    by_party = traffic[0][1]
    for party, withheld in (("site-00", [0, 0, 1, 1]), ("site-01", [0, 0, 0, 0])):
        told = by_party[party][0]["hello"]["introduction"]
        assert told.make_up[1, SELECTION, 3] == 0
        assert told.withheld["make_up"][1, SELECTION].tolist() == withheld
    assert all(set(each.withheld) >= {"moments"} for each in sent(traffic, ModelComparison))


@pytest.fixture(scope="module")
def with_one_rare_person():
    table = people([900] * 3)
    table.loc[0, "origin"] = "rare"
    return [audit(table, mode, seeds=5, rounds=2, explain=True) for mode in (SECURE, {})]


def test_a_group_that_is_withheld_for_a_smaller_ones_sake_still_counts(with_one_rare_person):
    pooled = "party == '(all)' and model == 'fedavg' and attribute == 'origin'"
    secure, exact = with_one_rare_person
    assert {*secure.groups.query(pooled).group} == {"a", "b"}
    found, wanted = (
        each.verdicts.query(f"{pooled} and metric == 'dp_gap'").iloc[0] for each in (secure, exact)
    )
    row = 1 / exact.groups.query(f"{pooled} and group == 'c'").rows.item()
    assert 0 < abs(found.joined - wanted.joined) < 2.5 * row
    assert found.verdict == wanted.verdict
    found, wanted = (
        each.served.query(f"{pooled} and group == 'c' and measure == 'brier'").iloc[0]
        for each in (secure, exact)
    )
    assert np.isnan([found.rows, found.cases, found.standalone, found.joined]).all()
    assert abs(found.benefit - wanted.benefit) < 0.6 * (wanted.high - wanted.benefit) / 1.96
    assert secure.rounds.query(f"{pooled} and stage == 'received'").dp_gap.notna().all()


def test_blurred_gaps_cannot_be_averaged_for_the_one_persons_outcome(monkeypatch):
    """With the noise off, they are the same whichever of the withheld people is the rare one."""
    monkeypatch.setattr(Policy, "dithered", lambda self, figures, steps: figures)
    table, found = with_scores(), []
    for outcome in (0, 1):
        rare = table.index == table.query(f"origin == 'c' and outcome == {outcome}").index[0]
        result = audit_scores(table.assign(origin=table.origin.mask(rare, "rare")), set=SECURE)
        pooled = "party == '(all)' and attribute == 'origin'"
        gaps = ["dp_gap", "eo_gap", "brier_gap", "calibration_gap"]
        found.append([result.read(name).query(pooled)[gaps] for name in ("performance", "metrics")])
    assert np.isfinite(found).all()
    np.testing.assert_allclose(*found, atol=1e-9)


def test_the_coordinator_stores_no_census(with_one_rare_person):
    paths = list((with_one_rare_person[0].path / "checkpoints").glob("*-seed*.msgpack"))
    measured = [by for path in paths for by in codec.read(path, Checkpoint).measured.values()]
    kinds = {packed.kind.partition(":")[2] for by in measured for packed in by.values()}
    assert "FinalMetrics" in kinds and "Census" not in kinds


def test_lint_refuses_a_package_that_asks_for_the_mode():
    def lint(source):
        Path("fedfair/report").mkdir(parents=True, exist_ok=True)
        Path("fedfair/report/page.py").write_text(source)
        return subprocess.run([sys.executable, ROOT / ".ci/mode_lint.py"], capture_output=True)

    assert lint("experiment.mode.offers('exact counts')").returncode == 0
    assert b"report/page.py:2" in lint("\nexperiment.privacy.secure").stderr


@pytest.mark.parametrize("mode", [SECURE, PLAIN], ids=["secure", "plain"])
def test_a_site_still_says_that_a_group_is_worse_served_beside_a_row_with_no_group(mode):
    table = with_scores().assign(own=lambda t: t.shared)
    harmed = (table.site == "site-00") & (table.sex == table.sex[:900].value_counts().idxmin())
    table.loc[harmed, "shared"] = 1 - table.shared
    table.loc[table.index[~harmed][0], "sex"] = None
    served = audit_scores(table, set=mode).served.query("party == 'site-00' and attribute == 'sex'")
    (worse,) = served.query("measure == 'brier' and discovery").itertuples()
    assert (worse.group, worse.verdict) == (table.sex[harmed].iloc[0], "worse")
    assert np.isnan(worse.rows)


def test_a_run_says_which_groups_a_strategy_is_not_told_of(capsys):
    table = people([900] * 3)
    table.loc[0, "sex"] = None
    smaller = table.sex.value_counts().idxmin()
    audit(table, SECURE, strategy="reweigh-global", rounds=1, progress=True)
    said = " ".join("".join(capsys.readouterr()).split())
    assert f"reweigh-global is sent no counts of sex = {smaller}," in said


def test_the_few_rows_that_a_split_leaves_over_withhold_no_total():
    table = people((901, 702, 803))
    assert len(table) > sum(
        len(rows_of(table, part, site))
        for site in table.site.unique()
        for part in ("train", "validation", "test")
    )
    options = {"strategy": "reweigh-global", "rounds": 2, "explain": True, "influence": "off"}
    secure, exact = (audit(table, mode | {"explain.rows": 178}, **options) for mode in (SECURE, {}))
    weights = (each.model("reweigh-global").weights for each in (secure, exact))
    np.testing.assert_allclose(*weights, atol=1e-5)
    assert secure.rounds.query("party == '(all)'").validation_accuracy.notna().all()
    assert {*secure.attributions.group} == {*exact.attributions.group}


def test_hiding_a_few_missing_cells_does_not_name_an_honest_site():
    table = people([1500] * 4)
    table["origin"] = np.where(table.index % 15 == 0, "c", table.origin.replace("c", "a"))
    table.loc[(table.index % 11 == 0) & (table.site == "site-00"), "hours"] = None
    lacking = table.hours.isna() & (table.origin == "c")
    table.loc[table.index[lacking][8:], "hours"] = 0
    assert not audit(
        table, SECURE, sensitive="origin", seeds=5, rounds=1
    ).missing_rates.flagged.any()
