"""What the command says of bad input."""

import codecs
from pathlib import Path

import pytest

from fedfair.cli import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "dmeo"], "Did you mean 'demo'?"),
        (["audit", "--strategy", "fedavgg"], "Did you mean 'fedavg'?"),
        (["audit", "--set", "training.bach_size=3"], "Did you mean 'batch_size'?"),
        (["audit", "--set", "rounds"], "KEY=VALUE"),
        (["audit", "--set", "settings.fedavg.mu=1"], "unknown key 'mu'"),
        (["audit", "--seeds", "0"], "seeds: Input should be greater than 0"),
        (["audit", "--without", "synthetic-4"], "Did you mean 'synthetic-"),
        (["audit", "--data", "people.csv"], "--party, --label and --sensitive"),
        (["audit", "acs-income", "--data", "people.csv"], "people.csv has no column"),
        (["audit", "--out", "people.csv"], "is a file"),
        (["report", "."], "not a fedfair run"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(invoke, arguments, message):
    status, _, error = invoke(*arguments)
    assert status == 2
    assert message in error
    assert all(line.startswith("- ") for line in error.splitlines()[1:])
    assert not Path("runs").exists()


def test_an_ascii_locale_keeps_a_figures_sign():
    codecs.register_error("nearest", main._nearest)
    assert "\N{MINUS SIGN}6.7 \N{PLUS-MINUS SIGN}1".encode("ascii", "nearest") == b"-6.7 +/-1"
