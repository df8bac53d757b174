"""Whom joining serves, and how the gap moved, where the truth is known."""

import numpy as np
import pytest
from federations import answer, audit_known_scores, scores
from scipy import stats
from sklearn.metrics import brier_score_loss
from support import PLAIN, audit, people, scored, sent

from fedfair.analyses.joining.service import Service

ALONE = {"set": {"strategies": []}}


def net_benefit(labels, flagged, risk):
    return np.mean(flagged * (labels - (1 - labels) * risk / (1 - risk)))


@pytest.fixture(scope="module")
def worse():
    table = scores("both-worse", 0, 6000)
    return table, audit_known_scores(table, threshold=0.2, **ALONE)


@pytest.mark.parametrize(
    ("party", "attribute", "group", "whose"),
    [
        ("(all)", "(all)", "(all)", "y >= 0"),
        ("(all)", "g+h", "1, 0", "g == 1 and h == 0"),
        ("S3", "h", "1", "site == 'S3' and h == 1"),
    ],
)
def test_each_measure_is_that_of_the_rows(worse, party, attribute, group, whose):
    table, result = worse
    rows = table.query(whose)
    found = result.read("served", party=party, attribute=attribute, group=group).set_index(
        "measure"
    )
    for column, risks in (("standalone", rows.alone), ("joined", rows.joined)):
        expected = {
            "net_benefit": net_benefit(rows.y, risks > 0.2, 0.2),
            "brier": brier_score_loss(rows.y, risks),
            "cases_found": rows.y[risks > 0.2].sum(),
        }
        assert found[column].to_dict() == pytest.approx(expected, abs=1e-6)
    gains = (rows.alone - rows.y) ** 2 - (rows.joined - rows.y) ** 2
    assert found.benefit["brier"] == pytest.approx(gains.mean(), abs=1e-6)
    margin = found.high["brier"] - found.benefit["brier"]
    assert 0.999 < margin / (1.96 * stats.sem(gains)) < 1.3
    assert (found.rows.iloc[0], found.cases.iloc[0]) == (len(rows), rows.y.sum())


def test_every_model_is_priced_at_the_shared_models_cut():
    table = people()
    result = audit(table, seeds=5, strategy=None)
    shared, own = scored(result, table), scored(result, table, "local-update")
    cuts = result.read("metrics", model="fedavg", attribute="sex").set_index(["party", "seed"])
    risks = cuts.threshold[list(zip(shared.site, shared.seed, strict=True))].to_numpy()
    found = result.read("served", party="(all)", attribute="(all)", measure="net_benefit")
    assert found.standalone.nunique() == 1
    for model, rows in (("fedavg", shared), ("local-update", own)):
        expected = net_benefit(rows.outcome, rows.decision, risks)
        assert found.set_index("model").joined[model] == pytest.approx(expected, abs=1e-6)


def test_a_row_that_several_seeds_test_is_one_person():
    found = audit(seeds=10, rounds=1, strategy="fedavg").read(
        "served", party="(all)", group="(all)"
    )
    assert set(found.rows) == {len(people())} and set(found.cases) == {people().outcome.sum()}


@pytest.mark.parametrize(
    ("name", "served", "names", "gap"),
    [
        ("equal", "no worse", "", "unclear"),
        ("better", "better", "g = 1", "wider"),
        ("both-worse", "worse", "g = 1", "unclear"),
        ("levelled-down", "worse", "g = 0", "unclear"),
        ("intersection", "worse", "g = 0 and h = 1", "unclear"),
        ("reversed", "no worse", "", "reversed"),
    ],
)
def test_the_answers_are_the_known_ones(name, served, names, gap):
    result = audit_known_scores(scores(name, 0), **ALONE)
    found = answer(result, "served")
    assert found.answer == served and names in found.names
    assert answer(result, "gap").answer == gap
    assert answer(result, "remedy").answer == ("none" if served == "worse" else "not needed")
    if name == "levelled-down":
        assert "g = 1" not in found.names
    if served == "no worse":
        groups = result.read("served", party="(all)", attribute="g", measure="net_benefit")
        assert f"above {-1000 * groups.low.min():.1f} cases per 1,000" in found.sentence


@pytest.mark.parametrize("settings", [{}, PLAIN, {"silos": True}])
def test_a_gap_that_narrows_only_when_sites_are_pooled_is_not_called_narrower(settings):
    table = scores("simpson", 0, 40_000)
    result = audit_known_scores(table, threshold=0.2, set=settings | ALONE["set"])
    pooled = result.read("verdicts", party="(all)", attribute="g", metric="dp_gap").iloc[0]
    assert pooled.verdict == "better" and answer(result, "gap").answer == "wider"
    assert "But within parties" in answer(result, "gap").sentence
    rates = table.assign(flagged=table.joined > 0.2).groupby(["site", "g"]).flagged
    weights = 1 / (1 / rates.size().unstack()).sum(axis=1)
    expected = np.average(rates.mean().unstack() @ [1, -1], weights=weights)
    within = result.read("within_parties", attribute="g", metric="dp_gap").iloc[0]
    assert (within.group, within.other_group, within.joined) == ("0", "1", pytest.approx(expected))


@pytest.mark.parametrize("settings", [PLAIN, {"silos": True}])
def test_sites_reach_the_simulations_verdicts(worse, settings, traffic):
    table, exact = worse
    result = audit_known_scores(table, threshold=0.2, set=settings | ALONE["set"])
    keys = ["party", "attribute", "group", "measure"]
    both = result.served.merge(exact.served, on=keys, suffixes=("", "_exact"))
    assert both.party.nunique() == 9 and "g+h" in set(both.attribute)
    np.testing.assert_allclose(both.benefit, both.benefit_exact, rtol=0.05)
    assert answer(result, "served").answer == "worse"
    if settings != PLAIN:
        assert both.query("party != '(all)'")[["rows", "cases", "joined"]].isna().all(axis=None)
        own = (e for service in sent(traffic, Service) for e in service.groupings.values())
        assert not any(each.counts.any() or each.sums.any() for each in own)


def test_a_site_sends_no_count_of_a_thin_cell_or_of_its_neighbour(traffic):
    table = scores("equal", 0, 6000)
    thin = table.query("site == 'S0' and g == 1 and h == 1").index[3:]
    result = audit_known_scores(table.drop(thin), set=PLAIN | ALONE["set"])
    assert not set(result.read("served", party="S0", attribute="g+h").group)
    assert len(set(result.read("served", party="S1", attribute="g+h").group)) == 4
    for service in sent(traffic, Service):
        counts = np.concatenate(
            [e.counts.reshape(-1, 4)[:, :2] for e in service.groupings.values()]
        )
        assert not ((counts > 0) & (counts < 10)).any()


def test_a_site_that_keeps_its_verdicts_has_no_row(worse):
    result = audit_known_scores(worse[0], set={"silos": True, "privacy.keep_verdict": "S2"})
    for table in (result.served, result.update_gains):
        assert "S2" not in set(table.party) and "S1" in set(table.party)


def test_the_cases_that_are_missed_are_a_fact_beside_the_verdict(worse):
    table, result = worse
    missed = (table.joined <= 0.2)[table.y == 1].groupby(table.g).mean()
    said = f"misses {missed.max():.0%} of the cases among people with g = {missed.idxmax()}"
    assert said in answer(result, "served").sentence


def test_points_and_decisions_have_a_net_benefit_and_no_brier_score():
    table = scores("both-worse", 0, 6000)
    table = table.assign(joined=(table.joined * 20).round(), alone=table.alone > 0.3)
    result = audit_known_scores(table, set={"data.scales.joined": "0,20"})
    assert set(result.served.measure) == {"net_benefit", "cases_found"}
    assert answer(result, "served").answer == "worse"
