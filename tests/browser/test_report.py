"""The report and a party's page read by keyboard, touch and screen reader, and without scripts."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from pages import unfolded
from playwright.sync_api import expect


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
    expect(page.locator("select[name=attribute]")).to_have_value("origin")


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
