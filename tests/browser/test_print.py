"""What the report and a party's page put on paper."""

from unicodedata import normalize

from pages import settled, sheets_in, sheets_of

from fedfair.report.answers.together import answers
from fedfair.report.view import report_views

EVIDENCE = [
    "How each group by {} is served",
    "The federation's verdicts by {}",
    "Every party: demographic parity gap by {}",
    "The strategies side by side, by {}",
    "Each group's measures by {}",
    "Whose records differ, by {}",
]
REST = ["How many parties have each verdict", "Decision curves by group", "Every pair"]


def squeezed(text):
    """Without the spaces, which a PDF keeps unreliably."""
    return "".join(normalize("NFKC", text).split())


def test_the_answers_and_their_evidence_print_in_under_ten_sheets(reader, result):
    sheets = sheets_in(reader.open(result.report).pdf())
    whole = squeezed("".join(sheets))
    assert len(sheets) < 10
    for view in report_views(result):
        assert all(squeezed(each.question) in whole for each in answers(view).values())
        assert all(squeezed(title.format(view.name)) in whole for title in EVIDENCE)
    assert whole.count("wider·narrower") == 2  # under the axis of each chart
    assert squeezed("What this audit cannot tell") in whole
    assert not [title for title in REST if squeezed(title) in whole]


def test_the_rest_prints_on_request_with_each_caption_beside_its_chart(visit, result):
    page = visit(result.report)
    page.get_by_label("What to print").select_option("Everything")
    settled(page)
    # Each caption, and the foot of its chart, gets a word by which its sheet can be found.
    count = page.evaluate(
        """() => [...document.querySelectorAll("figure.chart")].map((figure, at) => {
            figure.querySelector("b").prepend(`TOP${at}. `);
            figure.style.setProperty("--at", `"END${at}."`);
        }).length"""
    )
    page.add_style_tag(content=".plot:last-child::after { content: var(--at); font-size: 6px; }")
    sheets = [*map(squeezed, sheets_of(page))]
    assert count > 20 and all(any(squeezed(title) in each for each in sheets) for title in REST)
    for at in range(count):
        (sheet,) = (each for each in sheets if f"TOP{at}." in each)
        assert f"END{at}." in sheet
    assert page.locator("details.part[open]").count() == 1


def test_the_explorers_view_prints_by_itself(visit, result):
    page = visit(result.report)
    page.locator("[name=party]").select_option("south")
    page.locator("#risk").fill("30")
    page.get_by_label("What to print").select_option("The explorer's view")
    whole = squeezed("".join(sheets := sheets_of(page)))
    assert len(sheets) <= 2 and squeezed("by sex, at south, at a risk of 30% or more") in whole
    assert squeezed("The verdicts") not in whole


def test_the_print_button_opens_the_browsers_dialog_once_the_charts_are_drawn(visit, result):
    page = visit(result.report)
    page.evaluate(
        """() => {
        window.print = () => (window.blank = [...document.querySelectorAll("figure.chart")]
            .filter(each => !each.querySelector(".paper svg")).length);
        document.querySelector("[name=print]").value = "everything";
        document.querySelector(".printing button").click();
    }"""
    )
    settled(page)
    assert page.evaluate("window.blank") == 0


def test_a_partys_page_prints_alone_with_its_name_on_each_sheet(visit, result):
    page = visit(result.report)
    page.locator("nav").get_by_text("A page for each party").click()
    page.locator(".roll").get_by_text("south").click()
    page.locator("article.shown").wait_for()
    sheets = sheets_of(page)
    assert len(sheets) > 1 and all("Fairness audit for south" in each for each in sheets)
    assert "onerror" not in " ".join(sheets)
