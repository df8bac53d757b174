"""The model card, in Chromium."""

import pytest
from pages import sheets_of
from playwright.sync_api import expect
from support import audit, people

from fedfair.report.pages.writing import write_card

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


def test_the_card_prints_on_three_sheets_with_what_was_given_and_blanks(visit, result):
    page = visit(write_card(result))
    sheets = sheets_of(page)
    assert 2 <= len(sheets) <= 3 and all("Model card" in each for each in sheets)
    assert "Triage <b>only</b>" in sheets[0] and "To be filled in" in sheets[0]
    women = result.read("groups", model="fedavg", party="(all)", group="f").iloc[0]
    expect(page.locator(".sheet").first).to_contain_text(f"{100 * women.sensitivity:.1f}")
