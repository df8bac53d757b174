"""The model card, in Chromium."""

import io
import math
import shutil

import pytest
from pages import sheets_of
from playwright.sync_api import expect
from pypdf import PdfReader
from support import audit, people

import fedfair
from fedfair.report.pages.writing import write_card, write_report

HOSTILE = "</script><img src=x onerror=alert(1)>"
NAMES = [HOSTILE, "a.b[0] '\\\" {{7*7}}", "北京"]
LONG = "<b>Native Hawaiian or Other Pacific Islander, alone or in combination"
TABLE = people((700, 600, 600), names=NAMES).replace({"origin": {"c": LONG}})
MILLIMETRE = 96 / 25.4  # in CSS pixels
SHEET = {"width": 688, "height": 1000}  # A4, less its margins


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    """With one seed and few rounds, so that its report has cautions to give."""
    result = audit(
        TABLE,
        {"card.intended_use": "Triage <b>only</b>"},
        strategy="fedavg,local-update",
        report=True,
        out=tmp_path_factory.mktemp("card"),
    )
    write_card(result)
    return result


@pytest.fixture
def card(visit, hasty):
    return visit(hasty.path / "card.html", viewport=SHEET)


def texts(page, selector):
    return [" ".join(each.split()) for each in page.locator(selector).all_text_contents()]


def test_the_card_prints_on_a_few_sheets_with_what_was_given(card, hasty):
    sheets = sheets_of(card)
    assert 2 <= len(sheets) <= 5 and all("Model card" in each for each in sheets)
    assert "Triage <b>only</b>" in sheets[0]
    women = hasty.read("groups", model="fedavg", party="(all)", group="f").iloc[0]
    expect(card.locator(".sheet").first).to_contain_text(f"{100 * women.sensitivity:.1f}")


def test_each_blank_is_empty_and_has_room_for_handwriting(card):
    card.emulate_media(media="print")
    blanks = card.get_by_label("To be filled in").all()
    assert len(blanks) == 10
    for blank in blanks:
        box = blank.bounding_box()
        assert box["width"] > 120 * MILLIMETRE and box["height"] > 7.5 * MILLIMETRE
        assert not blank.text_content().strip()
    prose = card.locator(".field", has_text="Out of scope").locator(".blank")
    assert prose.bounding_box()["height"] > 20 * MILLIMETRE


def test_no_printed_text_is_under_eight_points(card):
    """Measured in the PDF, since a browser shrinks a page that is too wide for its sheet."""
    sizes = {}

    def note(text, page_matrix, text_matrix, _font, size):
        scale = math.hypot(*page_matrix[:2]) * math.hypot(*text_matrix[:2])
        if text.strip():
            sizes[round(size * scale, 2)] = text

    for sheet in PdfReader(io.BytesIO(card.pdf(format="A4"))).pages:
        sheet.extract_text(visitor_text=note)
    assert 8 <= min(sizes) < 9, sizes


def test_the_card_has_every_caution_and_next_step_of_the_report(visit, card, hasty):
    report, (said,) = visit(hasty.report), texts(card, "main")
    opening = texts(report, "main > header .caution")
    assert len(opening) == 2 and texts(card, "header .caution") == opening
    assert texts(card, ".limits li") == texts(report, "#limits li")
    answers = texts(report, "main .answer :is(.lead, .sentence, .step, details > p:first-of-type)")
    assert len(answers) >= 3 * 8 and [each for each in answers if each not in said] == []
    assert texts(report, "main .verdicts .caption")[0] in said


def test_the_card_and_the_report_are_about_the_same_gap_and_model(visit, hasty, tmp_path):
    result = fedfair.load(shutil.copytree(hasty.path, tmp_path / "copy"))

    def assert_both_give(model, metric, title):
        row = result.read("verdicts", model=model, party="(all)", attribute="sex", metric=metric)
        card, report = visit(result.path / "card.html"), visit(result.report)
        expect(card.locator("main")).to_contain_text(f"“The gap” is the {title.lower()}")
        for page, answer in ((card, ".finding"), (report, "main .answer")):
            gap = page.locator(answer, has_text="How did joining change the gap by sex?")
            expect(gap).to_contain_text(f"{100 * row.joined.item():.1f}")
            expect(page.locator("main header")).to_contain_text(model)
        filed, reported = (
            page.locator("main .verdicts tr", has_text=title).first.locator("td")
            for page in (card, report)
        )
        assert {*reported.all_text_contents()} < {*filed.all_text_contents()}

    write_report(result, metric="eo_gap")
    write_card(result)
    assert_both_give("fedavg", "eo_gap", "Equalized odds gap")
    write_card(result, "local-update", "dp_gap")
    assert_both_give("local-update", "dp_gap", "Demographic parity gap")


def test_the_card_of_a_repair_gives_no_single_threshold(visit, card):
    expect(card.locator("main")).to_contain_text("Each party had its own threshold, at a risk of")
    repaired = write_card(audit(strategy="thresholds", report=True))
    expect(visit(repaired).locator("main")).to_contain_text("it has no single threshold")
