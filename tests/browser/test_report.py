"""The report and a party's page, in Chromium."""

import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from pages import sheets_of, unfolded
from playwright.sync_api import expect
from support import audit, people

HOSTILE = "</script><img src=x onerror=alert(1)>"
NAMES = [HOSTILE, "a.b[0] '\\\" {{7*7}}", "北京", "south"]
TABLE = people((700, 600, 600, 500), names=NAMES).replace({"sex": {"m": "<b>m"}})


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return audit(
        TABLE,
        {"card.intended_use": "Triage <b>only</b>"},
        explain=True,
        strategy="fedavg,fedfb",
        seeds=2,
        report=True,
        out=tmp_path_factory.mktemp("browser"),
    )


def shown_rates(page):
    rows = page.locator("#rates tbody tr").all()
    cells = [row.locator("td").all_text_contents() for row in rows]
    return {group: float(value) for _, group, model, _, value in cells if model == "Joined"}


def test_the_controls_show_the_tables_figures(visit, result):
    page = visit(result.report)
    page.get_by_label("Attribute").select_option("origin")
    page.get_by_label("Measure").select_option("Equal opportunity gap")
    page.locator("[name=model]").select_option("fedfb")
    page.locator("[name=party]").select_option(HOSTILE)
    where = {"model": "fedfb", "party": HOSTILE, "attribute": "origin"}
    row = result.read("verdicts", **where, metric="opportunity_gap").iloc[0]
    expect(page.locator("#finding")).to_contain_text(
        f"It is {100 * row.joined:.1f} points, against {100 * row.standalone:.1f} alone."
    )
    rates = 100 * result.read("groups", **where).set_index("group").true_positive_rate
    assert shown_rates(page) == pytest.approx(rates.to_dict(), abs=0.006)
    expect(page.locator(".answer .question:visible").first).to_contain_text("by origin")


def test_a_moved_cut_gives_the_rates_of_the_rows(visit, result):
    page = visit(result.report)
    page.locator("[name=cut]").fill("12")
    cut = float(page.locator("output").text_content().split()[-1])
    rows = result.predictions("fedavg")
    rates = 100 * (rows.score > cut).groupby(rows.sex).mean()
    assert shown_rates(page) == pytest.approx(rates.to_dict(), abs=0.006)
    expect(page.locator("#finding")).to_contain_text(f"Joined, it is {np.ptp(rates):.1f} points")


def test_a_mark_gives_its_value_by_keyboard_mouse_and_touch(visit, result):
    page = visit(result.report, has_touch=True)
    plot, readout = page.locator("#each-party .plot"), page.locator("#readout")
    verdicts = result.read("verdicts", model="fedavg", attribute="sex", metric="dp_gap")
    ordered = verdicts[verdicts.party != "(all)"].sort_values("benefit")

    def expect_party(at):
        row = ordered.iloc[at]
        expect(readout).to_contain_text(f"Party: {row.party}")
        said = re.search(r"Benefit \(points\): (\S+)", readout.inner_text())[1]
        assert float(said.replace("\N{MINUS SIGN}", "-")) == pytest.approx(
            100 * row.benefit, abs=0.006
        )

    plot.focus()
    page.keyboard.press("ArrowDown")
    expect_party(1)
    marks = plot.locator(".role-mark.mark-symbol > path")
    marks.nth(2).hover(force=True)
    expect_party(2)
    marks.nth(3).tap(force=True)
    expect_party(3)


def test_the_keyboard_reaches_the_strategies_and_the_other_attribute(visit, result):
    page = visit(result.report)
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#strategies .costs:visible")).to_contain_text("fedfb")
    page.locator("#attributes input").first.focus()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Attribute")).to_have_value("origin")


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1280, "light")])
def test_it_fits_is_legible_and_passes_axe(visit, result, width, theme):
    options = {"viewport": {"width": width, "height": 800}, "color_scheme": theme}
    page = unfolded(visit(result.report, **options))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    sizes = page.locator("svg text:visible").evaluate_all(
        "all => all.map(t => parseFloat(getComputedStyle(t).fontSize) * "
        "Math.hypot(t.getScreenCTM().a, t.getScreenCTM().b))"
    )
    assert len(sizes) > 200 and min(sizes) >= 10
    for figure in page.locator("figure:visible").all():
        assert figure.locator(".role-mark > *").count() and figure.locator("summary").count()
    assert not page.locator("img, td b, svg b").count()
    expect(page.locator("#each-party svg")).to_contain_text("北京")
    for each in (page, visit(next((result.path / "parties").iterdir()), **options)):
        found = Axe().run(each).response["violations"]
        assert not [v for v in found if v["impact"] in ("serious", "critical")]


def test_the_answers_and_verdicts_read_without_scripts(browser, result):
    with browser.new_context(java_script_enabled=False) as context:
        (page := context.new_page()).goto(result.report.as_uri())
        expect(page.locator(".answer:visible")).to_have_count(8)
        expect(page.locator("#verdicts .verdicts:visible")).to_have_count(2)


def test_print_keeps_closed_tables_and_names_each_sheet_of_a_party(visit, result):
    page = visit(result.report)
    whole = " ".join(sheets_of(page))
    assert "Parties by verdict" in whole and "Whose records differ" in whole
    page.locator("nav").get_by_text("A page for each party").click()
    page.locator(".roll").get_by_text("south").click()
    sheets = sheets_of(page)
    assert len(sheets) > 1 and all("Fairness audit for south" in each for each in sheets)
    assert "onerror" not in " ".join(sheets)
