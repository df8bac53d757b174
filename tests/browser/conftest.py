"""Browsers that reach nothing, pages that may log no error, and the audit that they show."""

import shutil

import pytest
from pages import NAMES, settled
from playwright.sync_api import sync_playwright
from readers import Chromium, Firefox, running_firefox
from support import audit, people

OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]


@pytest.fixture(scope="session")
def result(tmp_path_factory):
    """Several strategies, one of them swept, on parties and groups whose names look like code."""
    return audit(
        people((700, 600, 600, 500), names=NAMES).replace({"sex": {"m": "<b>m"}}),
        {"sweep.fedfb.alpha": "0.003,0.03"},
        explain=True,
        strategy="fedavg,fedfb,local-update,no-harm",
        seeds=2,
        report=True,
        out=tmp_path_factory.mktemp("browser"),
    )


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


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not installed")
    pytest.importorskip("websockets")
    with running_firefox(program, tmp_path_factory.mktemp("firefox")) as socket:
        yield socket


@pytest.fixture(params=["chromium", "firefox"])
def reader(request):
    """A tab in each browser. The test fails on any error, dialog or request beyond its files."""
    faults = []
    if request.param == "firefox":
        yield (tab := Firefox(request.getfixturevalue("firefox"), faults))
        tab.close()
    else:
        with request.getfixturevalue("browser").new_context() as context:
            page = context.new_page()
            page.on("console", lambda said: said.type == "error" and faults.append(said.text))
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
            yield Chromium(page)
    assert not faults
