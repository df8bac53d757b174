"""The tutorial's commands, run as typed, against the output and the numbers that it shows."""

import re
import shlex
import subprocess
import sys

import pytest
from tutorial_steps import TUTORIAL, steps

import fedfair

NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
LAST_DIGIT = 2  # by how much it may differ, since processors round differently in training


def shows(shown, printed):
    """Whether `shown` is an excerpt of `printed`, in which `...` stands for any text.

    Line breaks do not count, since they follow the terminal's width.
    """
    printed, position = " ".join(printed.split()), 0
    for piece in shown.split("..."):
        piece = " ".join(piece.split())
        pattern = re.compile(f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(piece))))
        for match in pattern.finditer(printed, position):
            if all(map(is_close, NUMBER.findall(piece), match.groups())):
                position = match.end()
                break
        else:
            return False
    return True


def is_close(shown, printed):
    last_digit = 10 ** -len(shown.partition(".")[2])
    first, second = (float(each.replace(",", "")) for each in (shown, printed))
    return round(abs(first - second) / last_digit) <= LAST_DIGIT


@pytest.fixture
def printed_by(invoke, capsys):
    """Runs a step. `fedfair` runs in this process, which saves its imports and its figures."""

    def command(line):
        program, *arguments = shlex.split(line)
        if program == "fedfair":
            status, output, errors = invoke(*arguments)
            assert status == 0, errors
            return errors + output
        program = sys.executable if program == "python" else program
        return subprocess.check_output([program, *arguments], text=True)

    def run(step):
        if step.language == "python":
            exec(step.code, {})
            return capsys.readouterr().out
        return "".join(map(command, step.code.replace("\\\n", " ").splitlines()))

    return run


def table_of_decisions(result, party, group):
    """The rows of one of the tutorial's own tables, which no command prints."""
    lines = []
    served = result.served.query("model == 'fedavg' and party == @party and group == @group")
    for name, model, column in (
        ("Alone", "standalone", "standalone"),
        ("Shared model", "fedavg", "joined"),
    ):
        groups = result.groups[(result.groups.model == model) & (result.groups.party == party)]
        groups = groups if group == "(all)" else groups[groups.group == group]
        flagged = (groups.rows * groups.selection_rate).sum()
        found, benefit = served.set_index("measure")[column][["cases_found", "net_benefit"]]
        counts = f"{flagged:.0f} | {found:.0f} | {flagged - found:.0f}"
        lines.append(f"| {name} | {counts} | {1000 * benefit:.1f} |")
    return "\n".join(lines).replace("-", "\N{MINUS SIGN}")


def test_the_tutorial_shows_what_its_commands_give(printed_by):
    for step in steps():
        printed = printed_by(step)
        assert step.shown
        for shown in step.shown:
            assert shows(shown, printed), f"The page shows:\n{shown}\nbut it printed:\n{printed}"

    result, page = fedfair.load("runs/first"), TUTORIAL.read_text(encoding="utf-8")
    assert shows(table_of_decisions(result, "Lakeside", "(all)"), page)
    assert shows(table_of_decisions(result, "(all)", "female"), page)
    clear = result.served.query("model == 'fedavg' and discovery")
    assert set(zip(clear.party, clear.group, clear.verdict, strict=True)) >= {
        ("Lakeside", "(all)", "worse"),
        ("(all)", "female", "better"),
    }


@pytest.mark.parametrize(
    ("shown", "is_excerpt"),
    [
        ("Wider.\n  From 22.1 ... 1,311 cases.", True),
        ("From 22.2 to 26.9 points", True),
        ("From 22.6 to 27.0 points", False),
        ("in 1,411 cases", False),
        ("Narrower. From 22.1", False),
        ("1,311 cases ... Wider.", False),
    ],
)
def test_only_a_last_digit_may_differ(shown, is_excerpt):
    assert shows(shown, "Wider. From 22.1 to 27.0 points, in 1,311 cases.") is is_excerpt
