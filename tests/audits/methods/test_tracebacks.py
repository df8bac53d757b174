"""An error in a user's own code shows that code in a simulation, and stays at a real site."""

import re
import traceback
from pathlib import Path

import faulty
import pytest
from sites import Sites
from support import FLAGS, audit

import fedfair

LINES = Path(faulty.__file__).read_text().splitlines()


class Stateless(fedfair.Strategy):
    def step(self, state, mean):
        return mean["model"]


def test_a_step_that_returns_no_state_is_named():
    with pytest.raises(fedfair.RunError, match="step returned ndarray"):
        audit(strategy=Stateless(), rounds=1)


def frames(said):
    """The functions that a message shows, each checked against its file and line."""
    found = re.findall(r'File "(.*)", line (\d+), in (\w+)\n +(.*)', said)
    for path, line, _, source in found:
        assert path == faulty.__file__ and LINES[int(line) - 1].strip() == source
    return [name for _, _, name, _ in found]


@pytest.mark.parametrize(
    ("options", "hook"),
    [
        ({"strategy": "faulty:AtServer"}, "step"),
        ({"strategy": "faulty:WhenMade"}, "__init__"),
        ({"strategy": "faulty:Loss"}, "loss"),
        ({"strategy": "faulty:Post"}, "fit"),
        ({"metric": "faulty:Metric"}, "value"),
        ({"set": {"analyses": "faulty:Folds"}}, "fold"),
        ({"set": {"analyses": "faulty:Tables"}}, "tables"),
        ({"set": {"scorers": "faulty:scorer"}}, "scorer"),
        ({"set": {"model.factory": "faulty:Network"}}, "forward"),
        ({"on_round": faulty.callback}, "callback"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_kind_of_part_shows_its_own_frames_and_no_others(options, hook):
    with pytest.raises((fedfair.RunError, fedfair.InputError)) as raised:
        audit(rounds=1, **options)
    assert frames(str(raised.value)) == [hook, "slip"]
    assert str(raised.value).endswith("KeyError: 'secret'")
    assert "".join(traceback.format_exception(raised.value)).count('File "') < 10


@pytest.mark.parametrize(("part", "hook"), [("Reply", "reply"), ("Folds", "fold")])
def test_the_terminal_shows_them_from_any_worker(invoke, part, hook):
    named = f"--strategy faulty:{part}" if hook == "reply" else f"--set analyses=faulty:{part}"
    options = f"--data people.csv --workers 2 --seeds 2 --rounds 1 {named}"
    status, _, said = invoke("audit", *FLAGS, *options.split())
    assert status == 1 and frames(said) == [hook, "slip"]


def test_a_fault_at_import_is_shown():
    Path("broken.py").write_text("import fedfair\n\nclass Mine(fedfair.Stratgy): ...\n")
    with pytest.raises(fedfair.InputError, match=r'broken.py", line 3, in <module>\n +class Mine'):
        audit(strategy="broken:Mine")


def test_a_refusal_has_no_traceback():
    with pytest.raises(fedfair.InputError, match=r"it needs ten parties\Z"):
        audit(strategy="faulty:Refuses")


def test_a_wrong_result_shows_where_it_was_used():
    with pytest.raises(fedfair.RunError, match=r"(?s)No code of yours was running.*plan\.loss"):
        audit(strategy="faulty:NoPlan")


def test_a_real_site_keeps_the_message_and_the_traceback():
    sites = Sites()
    with pytest.raises(fedfair.RunError) as raised:
        sites.audit({"strategies": ["faulty:Reply"]})
    assert str(raised.value).splitlines() == [
        f"Site '{name}' failed. Its errors.log has the cause." for name in sites.folders
    ]
    kept = Path("sites/site-00/errors.log").read_text()
    assert "KeyError: 'secret'" in kept and "return slip()" in kept
    stored = [each.read_bytes() for each in Path("run").rglob("*") if each.is_file()]
    assert not any(b"slip()" in each or b"'secret'" in each for each in stored)
