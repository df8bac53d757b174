"""Steps that the browser's tests share."""

import io
from unicodedata import normalize

from playwright.sync_api import expect
from pypdf import PdfReader

HOSTILE = "</script><img src=x onerror=alert(1)>"
NAMES = [HOSTILE, "a.b[0] '\\\" {{7*7}} &party=#%", "北京", "south"]


def settled(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=60_000)
    return page


def unfolded(page):
    """With every section open, and every chart drawn as it is when a reader scrolls to it."""
    page.evaluate("document.querySelectorAll('details.part').forEach(each => each.open = true)")
    page.evaluate(
        """() => [...document.querySelectorAll("figure.chart")]
            .filter(each => each.checkVisibility()).forEach(each => charts.draw(each))"""
    )
    return settled(page)


def number(text):
    """A page's number, or NaN for its dash."""
    plain = text.strip().replace("\N{MINUS SIGN}", "-").replace(",", "")
    return float("nan" if plain == "\N{EN DASH}" else plain)


def sheets_of(page):
    return sheets_in(page.pdf(format="A4"))


def sheets_in(pdf):
    """The text on each sheet."""
    pages = PdfReader(io.BytesIO(pdf)).pages
    return [" ".join(normalize("NFKC", each.extract_text()).split()) for each in pages]
