"""The page that `fedfair evaluate` writes, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect
from support import audit, people

import fedfair
from fedfair.report.pages.writing import write_card
from fedfair.report.sentences.period import period_in_words

TABLE = people((600, 600))
TABLE["year"] = 2020 + np.arange(len(TABLE)) % 4


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    options = {"sensitive": "sex", "influence": "off", "period": "year=2020..2021"}
    return audit(TABLE, out=tmp_path_factory.mktemp("earlier"), **options)


def test_every_page_opens_with_the_period_and_the_report_with_that_of_training(visit, earlier):
    later = fedfair.evaluate(earlier, TABLE, period="year=2021..2023", out="later", progress=False)
    for path in (write_card(later), later.path / "parties" / "site-00.html", later.report):
        page = visit(path, viewport={"width": 390, "height": 700})
        period = page.locator("main h1 + .period")
        expect(period).to_be_in_viewport(ratio=1)
        expect(period).to_have_text(
            "Period: rows with year from 2021 to 2023. "
            "Those that the models had already learned from are left out."
        )
    expect(page.locator("main > header")).to_contain_text(
        "The models are from an audit of rows with year from 2020 to 2021."
    )


def test_without_a_period_the_page_says_so_and_guesses_none(visit, earlier):
    later = fedfair.evaluate(earlier, TABLE, out="later", progress=False)
    period = visit(later.report).locator("main h1 + .period")
    expect(period).to_contain_text("Period: not stated.")
    expect(period).not_to_contain_text("202")


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ("2024Q1", "when in 2024Q1"),
        ("2024-04-01..", "when from 2024-04-01 onwards"),
        ("..2024", "when up to and including 2024"),
        ("spring, summer", "when = spring or summer"),
    ],
)
def test_each_form_of_a_period_is_said_as_it_was_given(selection, said):
    assert period_in_words({"when": selection}) == said
