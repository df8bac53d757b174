"""Every `fedfair` command that the manual shows, against the real parser and the real settings.

None is run here, since most need a table of the reader's own, or other machines.
"""

import inspect
import shlex
from itertools import takewhile
from pathlib import PurePath
from typing import get_args, get_origin

import pytest
from code_blocks import blocks
from commands_page import commands
from pydantic import BaseModel
from settings_page import strategy_settings

from fedfair.base.registry import registered
from fedfair.config.experiment import Experiment
from fedfair.config.loading import parse_assignments
from fedfair.config.sweeps import split_key

COMMANDS = dict(commands())


def calls(script):
    """The arguments of each call of `fedfair`, up to any pipe or redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
        lexer.whitespace_split = True
        words = list(lexer) if "fedfair" in line else []
        for at, word in enumerate(words):
            before = words[at - 1] if at else ";"
            starts_a_command = before in (";", "&&", "|", "$", "-m") or "=" in before
            if PurePath(word).name == "fedfair" and starts_a_command:
                yield list(takewhile(lambda each: each[:1] not in [*"|&;<>"], words[at + 1 :]))


def is_setting(parts, kind=Experiment):
    if not parts:
        return True
    first, *rest = parts
    if kind is Experiment and first in ("settings", "sweep") and rest:
        if rest[0] in registered("strategy"):
            is_shared = rest[1:2] in (["training"], ["strategy"])
            return is_shared or is_setting(rest[1:], strategy_settings(rest[0]))
        # A strategy of the reader's own has settings that we cannot know.
        return first == "settings" or ":" in rest[0] or is_setting(rest)
    if get_origin(kind) is dict:
        return is_setting(rest, get_args(kind)[1]) or not is_model(get_args(kind)[1])
    if is_model(kind):
        return first in kind.model_fields and is_setting(rest, kind.model_fields[first].annotation)
    return any(is_setting(parts, each) for each in get_args(kind))


def is_model(kind):
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def faults(arguments):
    if arguments in (["--help"], ["--version"]):
        return []
    name = " ".join(arguments[:2]) if " ".join(arguments[:2]) in COMMANDS else arguments[0]
    rest = arguments[len(name.split()) :]
    if name not in COMMANDS or (name == "deploy" and rest != ["--help"]):
        return [f"there is no command {arguments[:2]}"]
    if "--help" in rest:
        return []
    try:
        given = COMMANDS[name].make_context(name, rest).params
    except Exception as error:  # Typer's later releases have their own copy of Click's errors
        return [str(error)]
    keys = parse_assignments(given.get("assignments") or [])
    return [f"there is no setting {key}" for key in keys if not is_setting(split_key(key))]


@pytest.mark.parametrize("block", [b for b in blocks("sh") if any(calls(b.text))], ids=str)
def test_the_commands_are_understood(block):
    assert [fault for arguments in calls(block.text) for fault in faults(arguments)] == []


@pytest.mark.parametrize(
    "script",
    [
        "fedfair adit demo",
        "fedfair deploy jion North",
        "fedfair audit demo \\\n  --round 3",
        "cd runs && .venv/bin/fedfair predict first --out scored.csv",
        "FEDFAIR_KEYS=keys fedfair audit --influence all",
        "fedfair deploy study heart --set training.bach_size=3 > study.yaml",
        "fedfair audit --set data.partition.party=3  # a comment",
        "fedfair audit --set data.quantities.age.units=years",
        "fedfair audit --set rounds.most=3",
        "fedfair audit --set settings.fedprox.nu=1",
        "fedfair audit --set sweep.training.rate=0.1,1",
    ],
)
def test_a_wrong_command_would_be_noticed(script):
    (arguments,) = calls(script)
    assert len(faults(arguments)) == 1
