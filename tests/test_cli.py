import subprocess
import sys
from pathlib import Path

import pytest
from support import FLAGS, people, run

from fedfair import cli


@pytest.fixture
def fedfair(monkeypatch, capsys):
    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedfair", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    people().to_csv("people.csv", index=False)
    return invoke


def test_an_audit_ends_with_a_summary_and_its_report_can_be_written_again(fedfair):
    quick = "--rounds", "3", "--seeds", "1", "--workers", "1", "--set", "explain.enabled=false"
    status, out, _ = fedfair("audit", "--data", "people.csv", *FLAGS, *quick)
    report = Path("runs/people/report.html")
    assert status == 0
    assert "What fixes it?" in out
    assert str(report) in out
    first = report.read_bytes()
    report.unlink()
    assert fedfair("report", "runs/people")[0] == 0
    assert report.read_bytes() == first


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
def test_bad_input_exits_with_2_and_one_message(fedfair, arguments, message):
    status, _, error = fedfair(*arguments)
    assert status == 2
    assert message in error
    assert len(error.splitlines()) == 1
    assert not Path("runs").exists()


def test_list_names_experiments_and_strategies():
    listed = run("list").stdout
    assert all(name in listed for name in ("demo", "Synthetic", "acs-income", "fedavg"))


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedfair", "audit", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numba", "pandas", "flwr"}


def test_own_code_is_found_in_the_working_directory_but_a_run_folder_is_no_module():
    people().to_csv("people.csv", index=False)
    Path("mine").mkdir()
    Path("mine/rule.py").write_text("from sibling import FedAvg\nclass Own(FedAvg): ...")
    Path("sibling.py").write_text("from fedfair_strategies.fedavg import FedAvg")
    brief = "--seeds", 1, "--rounds", 1, "--workers", 2, "--set", "explain.enabled=false"
    own = "--strategy", "mine.rule:Own", "--out", "coverage"  # numba imports that, if it can
    done = run("audit", "--data", "people.csv", *FLAGS, *brief, *own)
    assert done.returncode == 0, done.stderr
