"""Steps that the browser's tests share."""

import io
from unicodedata import normalize

from playwright.sync_api import expect
from pypdf import PdfReader


def settled(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=60_000)
    return page


def unfolded(page):
    """With every chart drawn, as for printing."""
    page.evaluate("document.querySelectorAll('details.part').forEach(each => each.open = true)")
    page.evaluate("dispatchEvent(new Event('beforeprint')); dispatchEvent(new Event('afterprint'))")
    return settled(page)


def sheets_of(page):
    pages = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    return [" ".join(normalize("NFKC", each.extract_text()).split()) for each in pages]
