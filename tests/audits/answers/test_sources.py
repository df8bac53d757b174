"""The source test."""

import numpy as np
import pytest
from federations import answer, audit_known_scores, audit_records, records, scores
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from support import PLAIN, sent

from fedfair.analyses.causes.skews import Skews
from fedfair.report.pages.parties import party_pages
from fedfair.report.view import report_views

ONLY_FEDAVG = {"strategy": "fedavg", "influence": "sources"}


def by_g(result):
    return result.read("sources", model=result.strategies[0], attribute="g", metric="dp_gap")


def under_recording(table, site, share=0.6):
    lost = (
        (table.site == site)
        & (table.g == 1)
        & (np.random.default_rng(0).random(len(table)) < share)
    )
    return table.assign(y=table.y.mask(lost, 0))


def test_a_skew_is_the_groups_coefficient_beside_the_score():
    table = under_recording(scores("equal", 0), "S2")
    found = by_g(audit_known_scores(table)).set_index("party")
    assert list(found.index[found.flagged]) == [found.index[0]] == ["S2"]
    for site, rows in table.groupby("site"):
        design = np.column_stack([logit(rows.joined), rows.g == int(found.group[site])])
        theirs = LogisticRegression(C=np.inf, tol=1e-8).fit(design, rows.y)
        assert found["skew"][site] == pytest.approx(theirs.coef_[0, 1], abs=0.01)
        risks, terms = theirs.predict_proba(design).prod(axis=1), np.c_[design, np.ones(len(rows))]
        error = np.linalg.inv(terms.T * risks @ terms)[1, 1] ** 0.5
        assert found.skew_high[site] - found["skew"][site] == pytest.approx(1.96 * error, rel=0.01)


@pytest.mark.parametrize(
    "settings", [{}, PLAIN, {"silos": True}, {"model.factory": "plugins:normalised"}]
)
def test_one_of_three_that_under_records_is_named_and_told_how(settings):
    result = audit_records(records("under-recorded", 0, 3, 3000), settings, **ONLY_FEDAVG)
    found, said = by_g(result), answer(result, "sources")
    assert list(found.party[found.flagged]) == ["P0"] and (said.answer, said.names) == (
        "named",
        "P0",
    )
    assert (found.group[0], found.effect[0]) == ("1", "narrows")
    assert "people with g = 1 have the outcome less often" in said.sentence
    pages = {page.name: page.sections[0].answers for page in party_pages(report_views(result))}
    assert [pages[name]["sources"].lead for name in ("P0", "P1")] == ["Yes.", "No."]


def test_under_recording_the_group_at_lower_risk_widens_the_others_gap():
    table = records("clean", 0, 3, 3000)
    table = under_recording(table.assign(g=1 - table.g), "P1")
    found = by_g(audit_records(table, **ONLY_FEDAVG)).iloc[0]
    assert (found.party, found.group, found.effect) == ("P1", "1", "widens")


@pytest.mark.parametrize("name", ["clean", "referral", "one-group-referral", "case-mix"])
def test_a_party_whose_patients_differ_is_not_named(name):
    assert answer(audit_records(records(name, 0), **ONLY_FEDAVG), "sources").answer == "none"


def test_two_parties_can_only_be_said_to_differ():
    result = audit_records(records("under-recorded", 0, 2, 4000), **ONLY_FEDAVG)
    assert list(by_g(result).differs) == [True] * 2 and not by_g(result).flagged.any()
    said = answer(result, "sources")
    assert said.answer == "cannot tell" and "which is the odd one" in said.sentence


@pytest.mark.parametrize("settings", [{}, {"silos": True}])
def test_an_input_that_is_missing_more_often_for_one_group_is_found(settings):
    table = records("clean", 0)
    chance = np.where((table.site == "P2") & (table.g == 0), 0.4, 0.1 + 0.3 * (table.site == "P1"))
    table["d"] = table.d.mask(np.random.default_rng(0).random(len(table)) < chance)
    result = audit_records(table, settings, **ONLY_FEDAVG)
    (found,) = result.missing_rates.query("flagged").itertuples()
    rates = table.d.isna()[table.site == "P2"].groupby(table.g).mean()
    assert (found.party, found.column, found.group) == ("P2", "d", "0")
    assert found.difference == pytest.approx(rates[0] - rates[1], abs=0.006)
    assert answer(result, "sources").names == "P2"
    assert "d is missing" in answer(result, "sources").sentence


def test_copies_of_a_row_add_no_certainty():
    table = under_recording(scores("equal", 0, 4000), "S2").rename_axis("person").reset_index()
    once, tenfold = (
        by_g(audit_known_scores(table.loc[table.index.repeat(copies)], set={"data.unit": "person"}))
        .set_index("party")
        .score
        for copies in (1, 10)
    )
    np.testing.assert_allclose(tenfold[once.index], once, atol=0.35)


def test_a_site_sends_two_digits_once_and_no_count(traffic):
    table = records("clean", 0, 3, 600)
    table.loc[[3, 4], "a"] = np.nan
    audit_records(table, {"silos": True})
    found = sent(traffic, Skews)
    assert len(found) == 3 and all(each.cells is None for each in found)
    for each in found:
        np.testing.assert_array_equal(each.skews, each.skews.round(2))
        assert not each.missing[..., 0].any()


def test_without_each_retrains_once_for_every_party_and_says_whom_that_serves():
    table = under_recording(records("clean", 0, 3, 3000), "P0", 0.9)
    result = audit_records(table, without="each", **ONLY_FEDAVG)
    found = result.read("what_if_served", party="P1", attribute="g", group="1", measure="brier")
    assert list(found.without) == ["P0", "P1", "P2"]
    assert found.set_index("without").joined.idxmin() == "P0"
    assert answer(result, "served").answer == "worse"
