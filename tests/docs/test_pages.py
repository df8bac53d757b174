"""What the hand-written pages name, against what exists."""

import re
from functools import cache

import pytest
from code_blocks import PAGES, page
from markdown_it import MarkdownIt
from support import ROOT, audit

from fedfair.base.registry import registered


def unnamed(names, *pages):
    text = "".join(page(name).read_text() for name in pages)
    return [name for name in names if not re.search(rf"[`.]{name}(\.csv)?`", text)]


def test_every_strategy_and_table_is_described():
    assert unnamed(registered("strategy"), "strategies") == []
    assert unnamed(audit().tables, "run-folder") == []


@cache
def anchors_on_github(path):
    tokens = MarkdownIt().parse(path.read_text())
    headings = [tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_in_the_repository(path):
    """`make docs` checks the site, which has no README and makes anchors by its own rule."""
    broken = []
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        if not linked.exists() or (anchor and anchor not in anchors_on_github(linked)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_each_promise_to_a_site_names_a_test_that_exists():
    tables = page("site-promises").read_text().split("| Promise | Test |\n|---|---|\n")[1:]
    promises = [row for each in tables for row in each.partition("\n\n")[0].splitlines()]
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert promises
    for promise in promises:
        names = re.findall(r"`(test_\w+)`", promise)
        assert names and [name for name in names if f"def {name}(" not in tests] == []
