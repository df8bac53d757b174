"""One message and nothing lost when the machine or a file lets a run down; and `check`."""

import errno
import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COLUMNS, FLAGS, audit, command, people, table_bytes

import fedfair
from fedfair.base import files
from fedfair.report.answers.together import answers
from fedfair.report.view import report_views

NETWORKS = """
import torch
from torch import nn

def normed(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 4), nn.BatchNorm1d(4), nn.Linear(4, classes))

class Partly(nn.Module):
    "It looks the ward up, takes a step in the hours, and never reads the origin."
    def __init__(self, inputs, classes):
        super().__init__()
        self.rest, self.ward = nn.Linear(4, classes), nn.Embedding(3, classes)
    def forward(self, x):
        step = (x[:, 1:2] > 0) * torch.tensor([0.0, 2.0])
        return self.rest(x[:, [0, 1, 5, 6]]) + self.ward(x[:, 2:5].argmax(1)) + step
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return audit(out=tmp_path_factory.mktemp("finished") / "run").path


@pytest.mark.parametrize("writes", [0, 3, 12])
def test_a_full_disk_gives_one_message_and_the_run_resumes(finished, monkeypatch, writes):
    commit, done = files.commit, []

    def until_full(partial, path):
        if len(done) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        done.append(commit(partial, path))

    with monkeypatch.context() as full, pytest.raises(fedfair.RunError, match="Free some space"):
        full.setattr(files, "commit", until_full)
        audit(out="run")
    assert table_bytes(audit(out="run").path) == table_bytes(finished)


def test_the_command_exits_with_1_when_the_system_refuses_a_write():
    people().to_csv("table.csv", index=False)
    ended = subprocess.run(
        command("audit", "--data", "table.csv", *FLAGS, "--workers", 1),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert ended.returncode == 1 and ended.stderr.startswith("Error: Cannot write")
    assert len(ended.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "".join(text.splitlines(True)[:3]),
        lambda text: text[:-20],
        lambda text: text.replace(",", ";"),
        lambda text: "",
    ],
)
def test_a_changed_table_is_named_and_repeating_the_command_restores_it(finished, change):
    path = shutil.copytree(finished, Path("run")) / "verdicts.csv"
    path.write_text(change(path.read_text()))
    with pytest.raises(fedfair.InputError, match=r"verdicts\.csv.*Repeat the audit"):
        fedfair.load("run").read("verdicts")
    assert table_bytes(audit(out="run").path) == table_bytes(finished)


def test_other_line_ends_change_no_table(finished):
    path = shutil.copytree(finished, Path("run")) / "verdicts.csv"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    pd.testing.assert_frame_equal(fedfair.load("run").verdicts, fedfair.load(finished).verdicts)


@pytest.mark.parametrize(
    "content", [[], {"a": 1}, *({"format_version": each, "tables": 3} for each in (1, 2, 9, "x"))]
)
def test_a_strangers_run_json_is_left_alone(content):
    Path("theirs").mkdir()
    Path("theirs/run.json").write_text(json.dumps(content))
    with pytest.raises(fedfair.InputError, match="not a fedfair run"):
        fedfair.load("theirs")
    with pytest.raises(fedfair.InputError, match="another program's, and was left as it is"):
        audit(out="theirs")
    assert [path.read_text() for path in Path("theirs").iterdir()] == [json.dumps(content)]


def test_a_run_that_read_its_table_otherwise_is_kept_and_resumes_with_the_setting():
    table = pd.concat([people()] * 2)
    before = table_bytes(audit(table, {"data.repeats": "apart"}, out="run").path)
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["config"]["data"]["repeats"]  # as earlier releases wrote it
    Path("run/run.json").write_text(json.dumps(manifest))
    with pytest.raises(fedfair.InputError, match="earlier release that read the table otherwise"):
        audit(table, out="run")
    assert table_bytes(audit(table, {"data.repeats": "apart"}, out="run").path) == before


def test_neither_names_nor_the_datas_folder_reach_the_run():
    Path("secret").mkdir()
    table = people().assign(last_name=lambda t: "Zz" + (t.index % 30).astype(str))
    table.rename(columns=str.upper).to_csv("secret/table.csv")
    result = audit(Path("secret/table.csv").absolute())
    for path in result.path.rglob("*.*"):
        assert b"secret" not in path.read_bytes() and b"Zz29" not in path.read_bytes()
    model = result.model("fedavg")
    np.testing.assert_array_equal(
        model.predict(table), model.predict(table.rename(columns=str.title))
    )


def test_parties_of_one_and_two_rows_train_with_batch_norm():
    Path("few_rows.py").write_text(NETWORKS)
    result = audit(people((200, 200, 2, 1)), {"model.factory": "few_rows:normed"}, rounds=2)
    assert "site-02 (2), site-03 (1)" in " ".join(result.manifest["notes"])
    assert np.isfinite(result.model("fedavg").predict_proba(people())).all()


def test_an_attribution_that_gradients_miss_is_missing_with_its_reason():
    Path("looks_up.py").write_text(NETWORKS)
    own = {"model.factory": "looks_up:Partly", "explain.rounds": 1, "explain.factors": [1]}
    result = audit(people((300, 300)), own, explain=True, rounds=2)
    found = result.attributions.query("model == 'fedavg' and party == '(all)'").groupby("column")
    sizes, reasons = found["mean_absolute"].max(), found["reason"].first()
    assert (
        list(sizes.index[sizes.isna()]) == list(reasons.index[reasons != ""]) == ["hours", "ward"]
    )
    assert sizes["origin"] == 0 < sizes["score"] and result.reliance["attribution"].max() > 0
    said = " ".join(answer.detail for answer in answers(report_views(result)[0]).values())
    assert "no attribution for hours and ward" in said


def test_check_foretells_the_audits_verdicts_and_writes_nothing():
    table = people((600, 130, 200, 12))
    table.loc[table["site"] == "site-02", "sex"] = "f"
    checked = fedfair.check(table, **COLUMNS, seeds=2, out="run")
    assert not list(Path().iterdir())
    own = checked.groups.query("attribute == 'sex' and party != '(all)' and rows > 0")
    expected = table.groupby(["site", "sex"])["outcome"].agg(["size", "sum"])
    np.testing.assert_array_equal(own[["rows", "events"]], expected)
    verdicts = audit(table, seeds=2).verdicts.query("model == 'fedavg'").merge(checked.verdicts)
    assert len(verdicts) == len(checked.verdicts) and 0 < verdicts["supported"].mean() < 1
    assert list(verdicts["supported"]) == list(verdicts["verdict"] != "not estimable")


def test_an_ascii_locale_prints_names_that_it_has_no_letters_for():
    table = people(names=["Zürich", "Łódź", "Bern"]).rename(columns={"outcome": "décès"})
    table.to_csv("données.csv", index=False)
    ended = subprocess.run(
        command("check", "--data", "données.csv", *FLAGS, "--label", "décès"),
        capture_output=True,
        text=True,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert (ended.returncode, ended.stderr) == (0, "") and "Zurich" in ended.stdout
