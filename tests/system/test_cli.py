"""The command, run as a process of its own."""

import subprocess
import sys
from pathlib import Path

from support import FLAGS, people, run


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


def test_a_folder_called_coverage_does_not_pass_for_the_library(tmp_path):
    (tmp_path / "coverage").mkdir()
    subprocess.run([sys.executable, "-c", "import fedfair.api"], cwd=tmp_path, check=True)
