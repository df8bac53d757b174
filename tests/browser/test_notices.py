"""The licence notices of the scripts that a page holds, in Chromium."""

import re
from pathlib import Path

import vl_convert
from playwright.sync_api import expect

from fedfair.report.pages import scripts


def test_the_report_shows_the_notices_on_request_and_does_not_print_them(visit, result):
    page = visit(result.report)
    page.get_by_text("Licences of the scripts in this page").click()
    notices = page.locator("#licences pre")
    expect(notices).to_be_visible()
    assert notices.text_content() == scripts.notices()
    page.emulate_media(media="print")
    expect(notices).to_be_hidden()


def test_the_notices_cover_every_package_that_vl_convert_bundles():
    """If an upgrade of vl-convert fails this, run .ci/script_notices.py."""
    library = Path(vl_convert.vl_convert.__file__).read_bytes()
    bundled = {name.decode() for name in re.findall(rb"/npm/([\w.-]+)@\d+\.\d+\.\d+", library)}
    headings = re.findall(r"^In (.+):$", scripts.notices(), re.MULTILINE)
    assert {"vega", "vega-lite", "d3-array"} <= bundled <= {*", ".join(headings).split(", ")}
    assert "University of Washington Interactive Data Lab" in scripts.notices()
    assert "Redistributions in binary form must reproduce" in scripts.notices()
