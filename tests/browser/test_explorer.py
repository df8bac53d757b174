"""The explorer, in Chromium and in Firefox: its address, its threshold and its numbers."""

import re
from urllib.parse import parse_qs, quote

import numpy as np
import pytest
from pages import HOSTILE, NAMES, number
from support import audit, people

VIEW = {"attribute": "origin", "measure": "PPV gap", "strategy": "local-update", "party": NAMES[1]}
COLUMNS = ["Flagged (%)", "Sensitivity (%)", "PPV (%)", "Net benefit (per 1,000)"]
BACK = ".threshold button"
ROUNDED = {"abs": 0.051, "nan_ok": True}


def shown(reader):
    """All that the controls say, and all that is drawn by them."""
    drawn = "#explore :is(output, p, td, figcaption, svg), .answer .question, label:has(:checked)"
    return reader.menus(), reader.js("() => risk.value"), reader.texts(drawn)


def decisions(reader, side=-1):
    """By group, the joined model's measures, or with side 0 those of training alone."""
    return {
        row["Group"]: [number(row[column].split("→")[side]) for column in COLUMNS]
        for row in reader.table("#decisions")
    }


def by_hand(rows, flagged, risk):
    cases, false_alarms = (flagged & (rows.label == 1)).sum(), (flagged & (rows.label == 0)).sum()
    return [
        100 * flagged.mean(),
        100 * cases / rows.label.sum(),
        100 * cases / flagged.sum(),
        1000 * (cases - false_alarms * risk / (1 - risk)) / len(rows),
    ]


def test_back_a_reload_and_a_link_all_show_the_view(reader, result):
    usual = shown(reader.open(result.report))
    view = shown(reader.choose(**VIEW, risk=40))
    assert view != usual and VIEW.items() <= reader.menus().items()
    assert f"PPV gap by origin, at {NAMES[1]} (local-update)" in reader.text("#finding")
    link = reader.fragment
    assert parse_qs(link[1:])["party"] == [NAMES[1]]
    reader.leave()
    assert shown(reader.back()) == view
    assert shown(reader.reload()) == view
    assert shown(reader.open(result.report, link)) == view
    assert abs(reader.box("#explore")["y"]) < 50


def test_back_undoes_each_choice_and_a_sections_link_keeps_the_view(reader, result):
    usual = shown(reader.open(result.report))
    by_origin = shown(reader.click("#attributes label:last-of-type"))
    moved = shown(reader.choose(risk=20).choose(risk=30))
    reader.click("nav a[href$=limits]")
    assert reader.texts("#limits li") and shown(reader) == moved
    reader.click("nav a[href$=parties]").click(".roll li:last-child a").reload()
    assert reader.text("h1").startswith("Fairness audit for") and not reader.texts("#explore")
    assert shown(reader.back().back().back()) == moved
    assert shown(reader.back()) == by_origin != usual
    assert shown(reader.back()) == usual


def test_a_bad_address_falls_back_and_says_so(reader, result):
    usual = shown(reader.open(result.report))
    stale = f"#party={quote(HOSTILE + '?')}&measure=__proto__&threshold=1e9&section=%E0&x=1"
    assert shown(reader.open(result.report, stale)) == usual and reader.fragment == ""
    assert "cannot show the measure, party, and threshold" in reader.text("#refused")
    reader.open(result.report, "#attribute=origin&strategy=no-harm&threshold=30")
    assert reader.menus()["attribute"] == "origin" and reader.text("output") == "as audited"
    assert "threshold" in reader.text("#refused") and "threshold" not in reader.fragment
    assert not reader.choose(party=HOSTILE).texts("#refused, img")
    assert reader.open(result.report, "#method").texts("#method dt")


def test_the_menus_show_the_verdicts_numbers(reader, result):
    reader.open(result.report).choose(**VIEW | {"measure": "Equal opportunity gap"})
    where = {"model": "local-update", "party": NAMES[1], "attribute": "origin"}
    row = result.read("verdicts", **where, metric="opportunity_gap").iloc[0]
    said = reader.text("#finding")
    assert f"It is {100 * row.joined:.1f} points, against {100 * row.standalone:.1f} alone." in said
    ends = map(number, re.search(r"interval (\S+) to (\S+)\)", said).groups())
    assert sorted(map(abs, ends)) == pytest.approx(
        sorted([100 * abs(row.low), 100 * abs(row.high)]), **ROUNDED
    )
    drawn = reader.click("#rates summary").table("#rates")
    rates = 100 * result.read("groups", **where).set_index("group").true_positive_rate
    joined = {row["Group"]: number(row["Value (%)"]) for row in drawn if row["Model"] == "Joined"}
    assert joined == pytest.approx(rates.to_dict(), abs=0.006)


def test_the_audited_threshold_is_marked_with_its_risk_and_a_way_back(reader, result):
    own = result.read("metrics", model="fedavg").groupby("party").threshold.mean().dropna()
    audited = shown(reader.open(result.report))
    assert reader.text(".mark") == f"Audited: {own.min():.1%} to {own.max():.1%}"
    assert 100 * own.min() < float(reader.js("() => risk.value")) < 100 * own.max()
    assert reader.click("#risk", across=0.2).text("output") == "a risk of 20%"
    assert shown(reader.click(BACK)) == audited and "threshold" not in reader.fragment

    risk = own["south"]
    assert reader.choose(party="south").text(".mark") == f"Audited: {risk:.1%} on average"
    left = reader.js("() => getComputedStyle(document.querySelector('.mark'), '::before').left")
    assert float(left[:-2]) == pytest.approx(risk * reader.box(".mark")["width"], abs=2)
    above = 2.5 * np.ceil(40 * risk)
    for key, expected in (("ArrowRight", above), ("ArrowLeft", above - 2.5), ("Home", 2.5)):
        assert reader.press("#risk", key).text("output") == f"a risk of {expected:g}%"


def test_a_repair_has_no_mark_and_cannot_be_moved(reader, result):
    reader.open(result.report).choose(risk=30, strategy="no-harm")
    assert not reader.texts(f".mark, #risk, {BACK}")
    assert "no single threshold" in reader.text(".threshold") and "as audited" in reader.text(
        "#decisions .caption"
    )


def test_sensitivity_ppv_and_net_benefit_at_any_threshold_are_those_of_the_rows(reader, result):
    reader.open(result.report)
    for model, party, risk in (("fedavg", None, 0.3), ("local-update", "south", 0.55)):
        reader.choose(strategy=model, party=party or "Everyone", risk=round(100 * risk, 1))
        for side, name in ((0, "standalone"), (1, model)):
            rows = result.predictions(name)
            rows = rows[rows.party == party] if party else rows
            expected = {"Everyone": rows} | dict(iter(rows.groupby("sex")))
            found = decisions(reader, side)
            assert found.keys() == expected.keys()
            for group, own in expected.items():
                assert found[group] == pytest.approx(
                    by_hand(own, own.score > risk, risk), **ROUNDED
                )
        gap = np.ptp(100 * (rows.score > risk).groupby(rows.sex).mean())
        assert f"Joined, it is {gap:.1f} points" in reader.text("#finding")


def test_as_audited_they_are_those_of_the_tables(reader, result):
    reader.open(result.report).choose(attribute="origin", party=HOSTILE)
    served = result.read("served", model="fedavg", party=HOSTILE, measure="net_benefit")
    benefits, rates = served.set_index("group"), ["selection_rate", "sensitivity", "ppv"]
    for side, model, column in ((0, "standalone", "standalone"), (1, "fedavg", "joined")):
        where = {"model": model, "party": HOSTILE, "attribute": "origin"}
        expected = {"(all)": result.read("performance", **where).iloc[0]}
        expected |= dict(result.read("groups", **where).set_index("group").iterrows())
        found = decisions(reader, side)
        for group, row in expected.items():
            assert found[group.replace("(all)", "Everyone")] == pytest.approx(
                [*100 * row[rates], 1000 * benefits.loc[group, column]], **ROUNDED
            )


def test_a_measure_of_too_few_people_is_withheld(reader, result):
    rows = result.predictions("fedavg").query("party == 'south' and origin == 'c'")
    risk = next(at / 40 for at in range(1, 40) if (rows.score > at / 40).sum() < 10)
    assert (rows.score > risk).any()
    reader.open(result.report).choose(attribute="origin", party="south", risk=round(100 * risk, 1))
    assert np.isnan(decisions(reader)["c"][2:]).all()


def test_two_parties_show_their_influence_on_each_other(reader, result):
    reader.open(result.report).click("nav a[href$=pairs]")
    reader.choose(attribute="origin", **{"from": "北京", "to": HOSTILE})
    rows = result.read("influence", model="fedavg", attribute="origin", metric="dp_gap")
    means = 100 * rows.groupby(["source", "target"]).influence.mean() / result.experiment.rounds
    table = reader.reload().table("#pairs")
    assert [(row["Updates from"], row["Felt by"]) for row in table] == [
        ("北京", HOSTILE),
        (HOSTILE, "北京"),
    ]
    for row in table:
        expected = means[row["Updates from"], row["Felt by"]]
        assert number(row["Influence (points a round)"]) == pytest.approx(expected, rel=0.05)
    verb = "widened" if means["北京", HOSTILE] < 0 else "narrowed"
    assert f"from 北京 {verb} the gap at {HOSTILE}" in reader.text("#pairs")
    assert "gap by origin" in reader.text("#pairs .caption")
    assert reader.click("#pairs button").table("#pairs") == table[::-1]


@pytest.fixture(scope="module")
def secure():
    return audit(people((700, 600, 600)), {"silos": True}, explain=True, report=True)


def test_a_secure_run_shows_nothing_of_one_site_that_it_did_not_send(reader, secure):
    reader.open(secure.report)
    average = secure.read("metrics", model="fedavg").threshold.mean()
    assert reader.text(".mark") == f"Audited: {average:.1%} on average"
    assert "approximate" in reader.choose(risk=40).text("#finding") and decisions(reader)
    reader.choose(party="site-01")
    assert not reader.texts("#decisions, #rates, #cuts, #pairs, .mark")
    data = reader.js("() => explorer.data")
    filed = [data["scores"], *(each["rows"] for each in data["decisions"].values())]
    assert {key.split()[1] for each in filed for key in each} == {"0"}
    assert not data["pairs"]


def test_on_a_phone_the_three_measures_are_in_view_together(reader, result):
    reader.resize(390)
    reader.open(result.report, "#threshold=30&section=explore")
    assert [*reader.table("#decisions")[0]][1:4] == COLUMNS[1:]
    last = reader.box("#decisions tr:last-child td:nth-child(4)")
    assert last["right"] <= reader.box("#decisions .scrolls")["right"] and last["bottom"] < 800
