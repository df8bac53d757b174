"""A browser that reaches nothing, and a page that may log no error."""

import shutil

import pytest
from pages import settled
from playwright.sync_api import sync_playwright

OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any error, dialog or request that follows."""
    faults, contexts = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        page.goto(path.as_uri())
        return settled(page)

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
