"""The report's tables say what they are about, and can be read on a phone and on a desktop."""

import pytest
from pages import unfolded

PHONE = {"viewport": {"width": 390, "height": 800}}
# For each table that is shown: whether it overflows, and what is in view once it is scrolled.
SCROLLED = """() => [...document.querySelectorAll(".scrolls")].filter(e => e.checkVisibility())
  .map(frame => {
    frame.scrollLeft = frame.scrollWidth;
    const edges = frame.getBoundingClientRect();
    const row = [...frame.querySelectorAll("tr")].at(-1);
    const names = [...row.querySelectorAll(".name")].map(each => each.getBoundingClientRect());
    return {
      title: frame.ariaLabel,
      overflows: frame.scrollWidth > frame.clientWidth + 1,
      hint: getComputedStyle(frame.parentNode, "::after").content,
      name: row.cells[0].getBoundingClientRect().left - edges.left,
      overlap: names.length > 1 ? names[0].right - names[1].left : 0,
      room: edges.right - names.at(-1).right,
    };
  })"""


def test_each_table_and_chart_names_its_attribute(visit, result):
    page = visit(result.report)
    for at, attribute in enumerate(["sex", "origin"]):
        page.locator("select[name=attribute]").select_option(attribute)
        within = page.locator(f"[data-attribute='{at}'], #explore, #pairs")
        titles = within.locator(".caption b, figcaption b").all_text_contents()
        assert len(titles) > 25
        assert not [each for each in titles if f"by {attribute}" not in each]
    page = visit(next((result.path / "parties").iterdir()))
    for section, attribute in zip(page.locator("section").all(), ["sex", "origin"], strict=True):
        titles = section.locator(".caption b").all_text_contents()
        assert titles and all(f"by {attribute}" in each for each in titles)


def test_on_a_phone_tables_keep_their_row_names_and_say_that_they_scroll(reader, result):
    reader.resize(390)
    reader.open(result.report)
    reader.js("() => document.querySelectorAll('.part').forEach(each => each.open = true)")
    tables = reader.settled().settled().js(SCROLLED)
    assert sum(each["overflows"] for each in tables) > 8
    for each in tables:
        assert ("Scroll sideways" in each["hint"]) == each["overflows"], each
        assert abs(each["name"]) < 1 and each["overlap"] < 1, each
        assert each["room"] > 120 or not each["overflows"], each


def test_a_partys_page_keeps_its_row_names_and_shades_the_edge_with_no_script(visit, result):
    page = visit(next((result.path / "parties").iterdir()), **PHONE)
    frame = page.locator(".groups .scrolls").first
    shaded = frame.screenshot()
    frame.evaluate("each => each.style.setProperty('--shadow', 'transparent')")
    assert frame.screenshot() != shaded
    tables = page.evaluate(SCROLLED)
    assert any(each["overflows"] for each in tables)
    assert all(abs(each["name"]) < 1 for each in tables)


@pytest.mark.parametrize("width", [1024, 1280])
def test_on_a_desktop_the_leaderboard_is_not_clipped(visit, result, width):
    page = unfolded(visit(result.report, viewport={"width": width, "height": 800}))
    tables = page.evaluate(SCROLLED)
    assert page.locator(".leaderboard:visible").count() == 1
    clipped = [each["title"] for each in tables if each["overflows"]]
    assert not [title for title in clipped if width > 1024 or title.startswith("The methods")]
