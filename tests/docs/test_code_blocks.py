"""The manual's blocks of YAML and of Python. Other tests run those of the guides to extending."""

import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from code_blocks import blocks, python_with
from support import audit

from fedfair.base.registry import find
from fedfair.config.loading import resolve
from fedfair.methods.method import assemble


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_yaml_is_an_experiment(block):
    Path("example.yaml").write_text(block.text)
    experiment = resolve("example.yaml", {})
    assert experiment.model_fields_set > {"name"}
    for name, variant in experiment.variants.items():
        if ":" not in variant.strategy:
            assemble(find("strategy", variant.strategy), variant.settings, name)


@pytest.mark.parametrize("block", blocks("python"), ids=str)
def test_python_compiles(block):
    assert compile(block.text, str(block), "exec").co_names


def test_the_example_network_trains():
    Path("networks.py").write_text(python_with("def deep(", "models"))
    result = audit(set={"model.factory": "networks:deep", "model.options.width": "32"}, rounds=10)
    assert result.metrics.query("model == 'centralized'")["accuracy"].min() > 0.7


def test_the_example_callback_logs_each_round(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", board := Mock())
    Path("tracking.py").write_text(python_with("SummaryWriter", "comparing-methods"))
    audit(on_round="tracking:log")
    assert board.SummaryWriter().add_scalar.call_args.args[::2] == (
        "validation_auroc/fedavg/seed0",
        4,
    )


def test_the_example_of_rows_from_python_runs():
    example = python_with("def rows(", "comparing-methods")
    exec(example.replace("rounds=10", "rounds=2, workers=1"), names := {})
    assert len(names["result"].predictions("fedavg")) == 4 * 120 * 2
