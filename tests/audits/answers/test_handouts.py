"""A party's page and the card are passed around, so no small count follows from them."""

import html
import re
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from equations import determined
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sites import STUDY, Sites
from support import audit, audit_scores, load, people, with_scores

from fedfair.data.rows import POOLED
from fedfair.report.answers.together import answers
from fedfair.report.disclosure.small_counts import cells_of, safe_cells
from fedfair.report.pages.parties import party_pages
from fedfair.report.pages.writing import TEMPLATES, write_card
from fedfair.report.view import report_views

FLOOR = 10
# The columns of a page's tables that count a subgroup, and those that count its outcomes.
SIZES = {"Rows", "Rows tested", "Predicted positive", "Brier score", "Calibration"}
OUTCOMES = {"Recorded outcome", "Sensitivity", "Specificity", "PPV", "Accuracy"}
OUTCOMES |= {"Net benefit", "Cases found"}
SENSITIVE = [
    "sex,origin",
    "sex,origin,ward",
    "sex,sex+origin",
    "sex+origin,ward",
    "sex+origin,origin+ward",
]


def words(page):
    return " ".join(
        html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page)).split()
    )


def cells(page):
    """(group, heading, text) of every table that has a row for each group."""
    for table in re.findall(r"(?s)<table>.*?</table>", page):
        header = re.findall(r"<th(?: [^>]*)?>(.*?)</th>", table)
        for row in re.findall(r"(?s)<tr>(<td.*?)</tr>", table) * (header[0] == "Group"):
            group, *texts = map(words, re.findall(r"(?s)<td.*?>(.*?)</td>", row))
            yield from ((group, *each) for each in zip(header[1:], texts, strict=True))


def members(rows, group):
    """No two columns share a value, so a group's name says who is in it."""
    named = set(re.split(r", | and | = |: ", group))
    found = [rows[c].isin(named) for c in ("sex", "origin", "ward") if named & {*rows[c]}]
    assert found or group == "Everyone"
    return np.all([np.ones(len(rows), bool), *found], axis=0)


def assert_no_small_count(counted, rows):
    """`counted` has the people of each count that is known, beside the number of all."""
    equations = {"everyone": np.ones(len(rows))} | counted
    columns = ("sex", "origin", "ward", "outcome")
    for by in (each for size in (1, 2, 3) for each in combinations(columns, size)):
        for name, places in rows.groupby([*by], dropna=False).indices.items():
            if len(places) < FLOOR:
                few = np.isin(np.arange(len(rows)), places)
                assert not determined(equations, few), (name, determined(equations, few))


def assert_gives_nobody_away(page, rows):
    cases, counted, text = rows.outcome.to_numpy() == 1, {}, words(page)
    for group, heading, said in cells(page):
        if heading in SIZES | OUTCOMES and re.search(r"\d", said):
            counted[group] = members(rows, group)
            if heading in OUTCOMES:
                counted[f"{group}'s cases"] = counted[group] & cases
    if re.search(r"% have the outcome|would be [\d.]+% accurate|Accuracy \w+ from", text):
        counted["all cases"] = cases
    for group, share in re.findall(
        r"(\d+%) (?:of the cases )?among people with (.*?)(?:, and|\. )", text
    ):
        counted[f"{group} missed of {share}"] = members(rows, share) & cases
    assert_no_small_count(counted, rows)
    prose = words(re.sub(r"(?s)<table>.*?</table>", "", page))
    assert not re.search(r"(?<!is )(?<!were )withheld|\bnan\b", prose), prose
    assert all(said == "withheld" for *_, said in cells(page) if "withheld" in said)
    return counted


def thinned(table, kind, count):
    """At the first party, only `count` people are left of that kind."""
    kinds = {
        "group": (table.origin == "c", "origin", "a"),
        "pair": ((table.origin == "c") & (table.sex == "f"), "origin", "a"),
        "outcome": (table.outcome == 0, "outcome", 1),
        "group's outcome": ((table.sex == "f") & (table.outcome == 1), "outcome", 0),
    }
    chosen, column, other = kinds[kind]
    table.loc[table.index[chosen & (table.site == "site-00")][count:], column] = other
    return table


@pytest.mark.parametrize("kind", ["group", "pair", "outcome", "group's outcome"])
@settings(max_examples=3, phases=[Phase.generate])  # an audit is too slow to shrink
@given(
    count=st.integers(1, FLOOR - 1),
    sensitive=st.sampled_from(SENSITIVE),
    unrecorded=st.sampled_from([0, 3, 30]),
    metric=st.sampled_from([None, "eo_gap", "accuracy_gap"]),
    seed=st.integers(0, 99),
)
def test_no_small_count_follows_from_a_partys_page(
    kind, count, sensitive, unrecorded, metric, seed
):
    table = thinned(with_scores(people((300, 400), seed)), kind, count)
    table.loc[table.index[:unrecorded], "origin"] = None
    # The shared score fails some, so that the page names pairs of groups too.
    table["shared"] = table.shared.mask(
        (table.sex == "f") & (table.origin != "b"), 1 - table.shared
    )
    options = {"sensitive": sensitive, "metric": metric, "strategy": "local-update,no-harm"}
    questions = report_views(result := audit_scores(table, **options))
    for page in party_pages(questions):
        rendered = TEMPLATES.get_template("party.html").render(
            result=result, view=questions[0], page=page
        )
        assert_gives_nobody_away(rendered, table[table.site == page.name])
        for view, section in zip(questions, page.sections, strict=True):
            exact = answers(view, page.name)
            for question, answer in section.answers.items():
                same = exact[question]
                assert (answer.code, answer.lead, answer.names) == (
                    same.code,
                    same.lead,
                    same.names,
                )


@settings(max_examples=100)
@given(sensitive=st.sampled_from(SENSITIVE), seed=st.integers(0, 999), unrecorded=st.booleans())
def test_no_small_count_follows_from_the_subgroups_that_are_chosen(sensitive, seed, unrecorded):
    """The unknowns are the counts of each kind of person, of which some are rare or absent."""
    tables, rng = cells_of(schema_of(sensitive)), np.random.default_rng(seed)
    sex, origin, ward = np.indices((2, 4, 3)).reshape(3, -1)  # the last origin is unrecorded
    kinds = {"sex": sex, "origin": origin, "ward": ward}
    share = rng.choice([0, 0.1, 1, 1, 1, 1], (2, 4)) * [1, 1, 1, 0.1 * unrecorded]
    sizes, everyone = rng.poisson(15 * share[sex, origin]), np.ones(len(sex), bool)
    sets = {
        cell: np.all([everyone, *(kinds[column] == at for column, at in traits)], axis=0)
        for own in tables.values()
        for cell, traits in own.items()
    }
    counts = {c: np.array([sizes @ own]) for c, own in sets.items() if sizes @ own >= FLOOR}
    shown = safe_cells(counts, tables, FLOOR)
    known = {str(cell): sets[cell] for cell in shown}
    # Where the parts that are shown add up to their total, a reader knows that the rest are 0.
    for total, own in product(shown, tables.values()):
        parts = [sets[c] for c in shown.intersection(own) if (sets[c] <= sets[total]).all()]
        if not sizes @ (rest := sets[total] & ~np.any([~everyone, *parts], axis=0)):
            known |= {f"no {at}": np.arange(len(sex)) == at for at in np.flatnonzero(rest)}
    empty = np.any([~everyone, *(own for name, own in known.items() if name[:3] == "no ")], axis=0)
    known = {name: own[~empty] for name, own in known.items()}
    for own in (each for each in sets.values() if 0 < sizes @ each < FLOOR):
        assert not determined(known, own[~empty])


@cache
def schema_of(sensitive):
    return load(people(), sensitive=sensitive).schema


def test_a_page_with_no_small_count_withholds_nothing():
    table = with_scores()
    page = (audit_scores(table, report=True).path / "parties" / "site-00.html").read_text()
    assert all(said != "withheld" for *_, said in cells(page))
    assert len(assert_gives_nobody_away(page, table[table.site == "site-00"])) > 12


def test_a_party_with_one_person_without_the_outcome_keeps_its_verdict_and_its_tables():
    table = thinned(people((60, 420, 300)), "outcome", 1)
    result = audit(table, seeds=5, sensitive="sex", metric="eo_gap", report=True)
    page = (result.path / "parties" / "site-00.html").read_text()
    assert_gives_nobody_away(page, table[table.site == "site-00"])
    assert ("Everyone", "Cases found", "withheld") in cells(page)
    assert "withheld if a count of fewer than 10 people would follow" in words(page)
    assert "Joining left people here worse served" in words(page)
    assert re.search(r"needs more rows of sex = \w, for enough without the outcome", words(page))
    assert words(page).partition(" This page ")[2] in words(result.report.read_text())
    assert set(result.read("served", party="site-00", group=POOLED).cases) == {59}
    card = words(write_card(result).read_text())
    assert "people at site-00" in card and not re.search(r"59 cases|98\.3%", card)


def test_the_card_gives_away_no_group_that_is_rare_in_the_whole_federation():
    table = with_scores()
    table.loc[0, "origin"], table.loc[1:20, "origin"] = "x", None
    card = write_card(audit_scores(table)).read_text()
    assert "origin: a" in assert_gives_nobody_away(card, table)
    assert "unknown in some rows" in words(card) and "20 rows" not in words(card)
    table.loc[1:20, "origin"] = "a"
    card = write_card(audit_scores(table)).read_text()
    assert "origin: a" in assert_gives_nobody_away(card, table)
    assert ("origin: c", "Rows", "withheld") in cells(card)


def test_a_withheld_attribution_is_not_blamed_on_the_network():
    table = people().assign(rare=lambda rows: (rows.index == 7).astype(int))
    (view,) = report_views(audit(table, {"silos": True}, explain=True, sensitive="sex", seeds=5))
    detail = answers(view)["sources"].detail
    assert "attribution for rare is withheld" in detail and "gradients" not in detail


def test_a_real_sites_own_page_withholds_what_its_own_tables_keep():
    table = people((300, 300, 300))
    table.loc[table.index[(table.site == "site-00") & (table.sex == "f")][4:], "sex"] = "m"
    sites = Sites(table, STUDY.replace("seeds: 1", "seeds: 5"))
    own = sites.own("site-00", sites.audit({"strategies": ["fedavg"]}))
    assert_gives_nobody_away(page := own.report.read_text(), table[table.site == "site-00"])
    assert ("m", "Rows tested", "withheld") in cells(page)
    assert set(own.groups.rows) == {296}


def test_a_gap_does_not_give_the_rate_of_a_group_that_hides_one_person():
    table = with_scores()
    table.loc[table.origin == "c", "shared"] /= 2  # so that the smallest group is at one end
    table.loc[0, "origin"] = "rare"
    result = audit_scores(table, sensitive="origin", report=True)
    page = words((result.path / "parties" / "site-00.html").read_text())
    gap = result.verdicts.query("party == 'site-00' and metric == 'dp_gap'").iloc[0]
    brier = result.groups.query("party == 'site-00' and model == 'shared' and group == 'c'").brier
    assert f"{100 * gap.joined:.1f}" not in page and f"{brier.item():.4f}" not in page
    assert "an amount that is withheld" in page and gap.verdict in page
