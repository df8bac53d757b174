"""Run folders: resumed when they hold the same run, and otherwise never touched."""

import json
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from support import audit, people, table_bytes

import fedfair
from fedfair_strategies.server import job as job_run
from fedfair_strategies.server import loop


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("saves_before_stop", [0, 4, 8, 13])
def test_a_run_stopped_between_any_two_checkpoints_resumes(saves_before_stop, monkeypatch):
    expected = table_bytes(audit().path)
    saves, save = iter(range(saves_before_stop)), job_run.JobRun.save

    def failing(self):
        if next(saves, None) is None:
            raise KeyboardInterrupt
        save(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(job_run.JobRun, "save", failing)
        audit(out="run")
    assert table_bytes(audit(out="run").path) == expected
    assert len(list(Path("run/checkpoints/party-0").iterdir())) == 1
    assert not Path("run/.scratch").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rounds": 5}, r"rounds is 4, not 5"),
        ({"set": {"training.batch_size": 8}}, r"training.batch_size is None, not 8"),
        ({"table": people(seed=1)}, "other data"),
    ],
)
def test_a_different_run_is_never_overwritten(change, message):
    before = contents(audit(out="run").path)
    with pytest.raises(fedfair.InputError, match=message):
        audit(out="run", **change)
    assert contents(Path("run").absolute()) == before


def test_edited_code_makes_a_different_run():
    source = "from fedfair_strategies.fedavg import FedAvg\nclass S(FedAvg):\n pass"
    Path("edited.py").write_text(source)
    audit(out="run", strategy="edited:S")
    Path("edited.py").write_text(source + "\n step = None")
    with pytest.raises(fedfair.InputError, match="other code"):
        audit(out="run", strategy="edited:S")
    del sys.modules["edited"]


def test_someone_elses_folder_is_left_alone():
    Path("work").mkdir()
    Path("work/metrics.csv").write_text("mine")
    with pytest.raises(fedfair.InputError, match="holds other files"):
        audit(out="work")
    assert contents("work") == {Path("work/metrics.csv"): b"mine"}


def test_two_audits_cannot_share_a_folder():
    audit(out="run")
    with FileLock("run/.lock"), pytest.raises(fedfair.InputError, match="Another audit"):
        audit(out="run")


def test_the_default_folder_steps_aside_for_a_different_run():
    names = [audit(out=None, rounds=rounds).path.name for rounds in (2, 3, 2)]
    assert names == ["audit", "audit-2", "audit"]


def test_a_newer_format_and_a_damaged_checkpoint_are_named():
    result = audit(out="run")
    Path("run/checkpoints/fedavg-seed0.msgpack").write_bytes(b"\x85")
    with pytest.raises(fedfair.InputError, match=r"fedavg-seed0\.msgpack is missing or damaged"):
        audit(out="run")
    Path("run/run.json").write_text(json.dumps(result.manifest | {"format_version": 99}))
    with pytest.raises(fedfair.InputError, match="format 99"):
        fedfair.load("run")
