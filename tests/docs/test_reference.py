"""The pages that `make reference` writes, against the code."""

import importlib
from functools import cache
from pathlib import Path

import api_page
import pytest
from docstrings import field_description
from write_reference import FOLDER, PAGES

from fedfair.base.settings import flattened
from fedfair.config.defaults import KindOfRows, settled
from fedfair.config.experiment import Experiment


@cache
def made(name):
    return PAGES[name]()


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_up_to_date(name):
    is_current = (FOLDER / name).read_text() == str(made(name))
    assert is_current, f"{name} is stale. Run `make reference`."


@pytest.mark.parametrize("name", PAGES)
def test_everything_on_the_page_has_a_description(name):
    assert made(name).undescribed == []


def test_every_setting_that_a_run_stores_is_listed():
    given = {"data": {"partition": "iid"}, "start_from": "runs/first", "evaluates": None}
    stored, text = flattened(Experiment(**given).model_dump()), str(made("configuration.md"))
    assert [key for key in stored if f"**`{key}`**" not in text] == []


@pytest.mark.parametrize("given", [{}, {"silos": True}, {"privacy": {"epsilon": 3}}], ids=str)
def test_a_default_that_an_audit_replaces_is_not_shown_as_the_default(given):
    before = Experiment(**given)
    after = settled(before, 3, KindOfRows(classes=False, table=True, risks=True))
    was, now = flattened(before.model_dump()), flattened(after.model_dump())
    # The section `split` gives its three shares together.
    changed = [key for key in was if was[key] != now[key] and not key.startswith("split.")]
    assert changed
    for section, _, name in (key.rpartition(".") for key in changed):
        kind = type(getattr(before, section)) if section else Experiment
        assert "\n\nDefault: " in field_description(kind, name), name


def test_what_a_docstring_leaves_out_is_noticed(monkeypatch, tmp_path):
    Path("fedfair_sparse.py").write_text(
        'def halve(number: int, exact: bool) -> float:\n    """Divide by two.\n\n'
        '    Args:\n        number: What to divide.\n    """\n'
        "class Box:\n    size: int = 1\n    def open(self) -> None: ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("fedfair_sparse")
    monkeypatch.setattr(api_page, "TOPICS", {})
    monkeypatch.setattr(api_page, "exported", lambda: {"halve": module.halve, "Box": module.Box})
    assert api_page.api_page().undescribed == [
        "halve: parameter exact",
        "halve: its result",
        "Box",
        "Box.size",
        "Box.open",
    ]
