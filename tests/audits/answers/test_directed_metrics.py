"""Users' metrics that read the cut and the decisions, and whose levels get verdicts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import write_examples
from scipy.stats import sem
from support import PLAIN, audit, people, scored, with_scores

import fedfair

TABLE = people((900, 1200, 800))
METRICS = {"metrics": "net_benefit:NetBenefit,mine:Cost,mine:Misses"}
LEVELS = ["net_benefit", "cost", "misses"]
MINE = """
import fedfair

class Cost(fedfair.Average):
    name, better = "cost_gap", "lower"
    def terms(self, labels, scores, decisions):
        return labels * (1 - decisions) + 0.2 * (1 - labels) * decisions

class Misses(fedfair.Rate):
    name, better = "misses_gap", "lower"
    def hits(self, counts):
        return counts.false_negatives

class Upward(Misses):
    better = "up"

class Gapless(Misses):
    name = "misses"
"""


@pytest.fixture(autouse=True)
def modules(in_scratch_folder):
    write_examples()
    Path("mine.py").write_text(MINE)


def terms(labels, decisions, cut):
    missed, alarmed = labels * (1 - decisions), (1 - labels) * decisions
    net_benefit = labels * decisions - alarmed * cut / (1 - cut)
    return pd.DataFrame(
        {"net_benefit": net_benefit, "cost": missed + 0.2 * alarmed, "misses": missed}
    )


def test_each_row_is_weighed_at_its_own_partys_and_seeds_cut_even_after_a_repair():
    result = audit(TABLE, METRICS, seeds=2, strategy="fedavg,centring:Centring")
    for model in result.models:
        by_seed = result.metrics.query("model == @model and attribute == 'sex'")
        rows = scored(result, TABLE, model).reset_index(drop=True)
        cuts = by_seed.set_index(["party", "seed"]).threshold
        cut = cuts[list(zip(rows.site, rows.seed, strict=True))].to_numpy()
        own = terms(rows.outcome, rows.decision.astype(int), cut)
        found = result.groups.query("model == @model and party == '(all)' and attribute == 'sex'")
        np.testing.assert_allclose(found[LEVELS], own.groupby(rows.sex).mean(), atol=1e-6)
        pooled = by_seed.query("party == '(all)'")[LEVELS]
        np.testing.assert_allclose(pooled, own.groupby(rows.seed).mean(), atol=1e-6)


@pytest.mark.parametrize("mode", [{}, PLAIN, {"silos": True}], ids=["simulated", "plain", "secure"])
def test_a_level_gets_a_paired_verdict_over_everyone_and_in_each_group(mode):
    table = with_scores(people((2000, 2400, 1800)))
    result = audit(table, METRICS | mode, score="shared", baseline="own", threshold=0.3)
    alone, joined = (terms(table.outcome, 1 * (table[m] > 0.3), 0.3) for m in ("own", "shared"))
    gains = (joined - alone) * [1, -1, -1]
    levels = result.verdicts[result.verdicts.metric.isin(LEVELS)].assign(group="")
    assert len(levels) == 4 * 2 * 3
    assert len(result.group_verdicts) == 5 * 3 * (1 if mode == {"silos": True} else 4)
    for row in pd.concat([levels, result.group_verdicts]).itertuples():
        own = (table.site == row.party) | (row.party == "(all)")
        own &= (table[row.attribute] == row.group) | (row.group == "")
        gain, blurred = gains[row.metric][own], mode == {"silos": True} and row.party != "(all)"
        expected = alone[row.metric][own].mean(), joined[row.metric][own].mean(), gain.mean()
        found = row.standalone, row.joined, row.benefit
        assert found == pytest.approx(expected, abs=1e-3 if blurred else 1e-6)
        assert (row.high - row.low) / 2 == pytest.approx(1.96 * sem(gain), rel=0.15)
        assert row.verdict == ("better" if row.low > 0 else "worse" if row.high < 0 else "unclear")
    assert result.manifest["metrics"]["cost_gap"]["better"] == {"cost": "lower"}


def test_a_party_without_a_baseline_has_a_level_and_no_verdict():
    table = with_scores().assign(own=lambda t: t.own.mask(t.site == "site-01"))
    found = audit(table, METRICS, score="shared", baseline="own").group_verdicts
    assert list(found.verdict == "not estimable") == list(found.party == "site-01")
    assert found.joined.notna().all()


def test_net_benefit_may_fall_below_minus_one_at_a_high_cut():
    table = with_scores().assign(shared=0.99)
    result = audit(table, METRICS, score="shared", baseline="own", threshold=0.9)
    found = result.performance.query("model == 'shared' and party == '(all)'").net_benefit
    np.testing.assert_allclose(found, table.outcome.mean() - 9 * (1 - table.outcome.mean()))


@pytest.mark.parametrize("metric", ["mine:Misses", "net_benefit:NetBenefit"])
def test_such_a_metric_may_lead_at_real_sites(metric):
    result = audit(TABLE, PLAIN, explain=True, metric=metric, report=True)
    leading = result.influence[result.influence.metric == result.manifest["metric"]]
    assert leading.influence.abs().sum() > 0


def test_under_a_budget_a_rate_has_its_levels_and_no_verdict():
    result = audit(TABLE, METRICS | {"silos": True, "privacy.epsilon": 8}, report=True)
    assert set(result.group_verdicts.verdict) == {"not estimable"}
    assert set(result.group_verdicts.dropna(subset="joined").metric) == {"misses"}
    assert result.decision_curves.empty and result.groups.calibration_slope.isna().all()


@pytest.mark.parametrize("silos", [False, True])
def test_more_classes_have_no_such_verdicts(silos):
    table = TABLE.assign(outcome=pd.cut(TABLE.score, [0, 45, 55, 999], labels=[*"abc"]))
    result = audit(table, METRICS | {"silos": silos}, report=True)
    assert result.group_verdicts.empty and result.decision_curves.empty
    assert set(result.verdicts.query("metric in @LEVELS").verdict) == {"not estimable"}


@pytest.mark.parametrize(("name", "said"), [("Upward", "higher"), ("Gapless", "misses_gap")])
def test_a_direction_that_cannot_be_used_is_refused(name, said):
    with pytest.raises(fedfair.InputError, match=said):
        audit(TABLE, {"metrics": f"mine:{name}"})
