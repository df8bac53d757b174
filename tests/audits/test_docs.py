"""The manual against the code."""

import re
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from pydantic import BaseModel
from support import ROOT, audit

from fedfair.base.registry import find, registered
from fedfair.config.data import Partition
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.methods.method import assemble

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    (path,) = (ROOT / "docs").rglob(f"{name}.md")
    return path.read_text()


def undocumented(names, text):
    return [name for name in names if not re.search(rf"[`.]{name}`", text)]


def test_every_setting_and_table_is_documented():
    sections = [field.annotation for field in Experiment.model_fields.values()]
    sections = [each for each in sections if isinstance(each, type) and issubclass(each, BaseModel)]
    keys = [key for section in (*sections, Partition) for key in section.model_fields]
    keys += [
        key for key, field in Experiment.model_fields.items() if field.annotation not in sections
    ]
    assert undocumented(keys, page("configuration")) == []
    for name in registered("strategy"):
        settings = assemble(find("strategy", name), {}, name).strategy.settings
        keys = [name, *type(settings).model_fields]
        assert undocumented(keys, page("strategies") + page("fade")) == []
    assert undocumented(audit().tables, page("run-folder")) == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["configuration", "deployment", "strategies"])
def test_the_yaml_examples_are_experiments(name):
    (example,) = re.findall(r"```yaml\n(.*?)```", page(name), re.DOTALL)
    Path("example.yaml").write_text(example)
    assert resolve("example.yaml", {}).model_fields_set > {"name"}


def test_the_example_network_trains():
    (example,) = re.findall(r"```python\n(.*?)```", page("models"), re.DOTALL)
    Path("networks.py").write_text(example)
    result = audit(set={"model.factory": "networks:deep", "model.options.width": "32"}, rounds=10)
    assert result.metrics.query("model == 'centralized'")["accuracy"].min() > 0.7


def test_the_examples_of_comparing_methods_run(monkeypatch):
    tracking, rows = re.findall(r"```python\n(.*?)```", page("comparing-methods"), re.DOTALL)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", board := Mock())
    Path("tracking.py").write_text(tracking)
    audit(on_round="tracking:log")
    assert board.SummaryWriter().add_scalar.call_args.args[::2] == (
        "validation_auroc/fedavg/seed0",
        4,
    )
    exec(rows.replace("rounds=10", "rounds=2, workers=1"), names := {})
    assert len(names["result"].predictions("fedavg")) == 4 * 120 * 2


def test_each_promise_to_a_site_names_a_test_that_exists():
    tables = page("site").split("| Promise | Test |\n|---|---|\n")[1:]
    promises = "\n".join(each.partition("\n\n")[0] for each in tables)
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for promise in promises.split("\n"):
        names = re.findall(r"`(test_\w+)`", promise)
        assert names and all(f"def {name}(" in tests for name in names)
