"""A site's side of a deployment, and the set-up commands, without Flower's daemons."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from flwr.app import Message
from support import people
from typer.testing import CliRunner

from fedfair import InputError, __version__, codec, wire
from fedfair.cli import app as cli
from fedfair.data.site import site_rows
from fedfair.data.sources import load_federation
from fedfair.deploy import member
from fedfair.deploy.folders import SITE_VARIABLE, write_json
from fedfair.engines.grid import LocalGrid
from fedfair.experiments import resolve
from fedfair.jobs import STANDALONE, Job
from fedfair_clients.app import app


def deploy(*words):
    result = CliRunner().invoke(cli, ["deploy", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def site(in_scratch_folder, monkeypatch):
    """Asks the site north, and gives back its answer or its error."""
    people((400,)).drop(columns="site").to_csv("rows.csv", index=False)
    drafted = deploy("schema", "--data", "rows.csv", "--label", "outcome", "--sensitive", "sex")
    Path("study.yaml").write_text(drafted)
    monkeypatch.setenv(SITE_VARIABLE, str(Path("north").absolute()))

    def ask(body, floor=10, run="study-1", **overrides):
        write_json(
            Path("north/site.json"), member.site_settings("north", Path("rows.csv"), floor, {})
        )
        brief = wire.Brief(run, resolve("study.yaml", overrides).model_dump_json())
        grid, request = LocalGrid(app), wire.Request(__version__, brief if run else "plan", body)
        (reply,) = grid.send_and_receive(
            [Message(wire.pack(request), grid.get_node_ids()[0], "query")]
        )
        return (
            reply.error.reason
            if reply.has_error()
            else wire.unpack_answers(reply.content, wire.Answer)["north"]
        )

    return ask


def test_the_higher_floor_holds_and_the_log_has_all_that_was_sent(site):
    assert site(wire.Hello()).make_up.any()
    assert not site(wire.Hello(), floor=220, **{"groups.min_rows": 1}).make_up.any()
    answer = site(wire.Hello(), floor=1)
    line = Path("north/sent.log").read_text().splitlines()[-1]
    logged = json.loads(Path("north", line.rpartition("(")[2][:-1]).read_text())
    assert logged["key"]["attributes"] == {"sex": ["f", "m"]}
    logged = logged["sent"]
    assert logged["make_up"] == answer.make_up.tolist()
    assert logged.keys() == {"type", *answer.__struct_fields__}


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"run": "../../elsewhere"}, "not part of a deployed run"),
        ({"run": ""}, "not part of a deployed run"),
        ({"split.max_rows": 5}, "fewer than 10 rows"),
        ({"training.local_steps": 1, "training.batch_size": 1}, "fewer than 10 rows"),
        ({"data.columns.ward": "number"}, "column 'ward' has a value that is not clearly a number"),
        ({"data.unit": "patient"}, "it has no column 'patient'"),
        ({"data.encoding": "utf-32"}, "it cannot read its table"),
    ],
)
def test_a_site_refuses(site, asked, reason):
    assert reason in site(wire.Hello(), **asked)


def test_a_site_keeps_a_copy_of_its_rows_for_one_run_only(site):
    for run in ("abandoned", "next"):
        site(wire.Hello(), run=run)
    assert [path.name for path in Path("north").rglob("rows*")] == ["rows-next.msgpack"]


def test_a_site_refuses_to_resume_on_other_rows(site):
    site(wire.Hello())
    pd.read_csv("rows.csv").head(399).to_csv("rows.csv", index=False)
    assert "its rows have changed" in site(wire.Hello())


def test_a_repeated_round_applies_no_step_twice(site):
    def train(run, *rounds):
        for round_ in rounds:
            task = wire.Task(
                Job(0, STANDALONE), round_, None, round_, {"north": wire.Objective()}, personal=True
            )
            site(wire.Round([task], {}, save=False), run=run)
        (last,) = Path("north/runs", run).rglob("*@3.msgpack")
        return last.read_bytes()

    assert train("once", 0, 1, 2) == train("twice", 0, 0, 1, 1, 2, 2)


def test_drafted_columns_read_a_table_as_inference_does_and_a_site_its_part():
    table = people().assign(patient=lambda t: t.index // 2, smoker=lambda t: t.index % 2)
    table.loc[5, ["score", "sex"]] = None
    table.to_csv("all.csv", index=False)
    flags = "--party site --label outcome --sensitive sex,score --set data.unit=patient"
    Path("study.yaml").write_text(deploy("schema", "--data", "all.csv", *flags.split()))
    assert yaml.safe_load(Path("study.yaml").read_text())["data"]["columns"]["smoker"] == "flag"
    data = resolve("study.yaml", {"data.path": "all.csv"}).data
    declared = load_federation(data)
    assert (
        declared.fingerprint()
        == load_federation(data.model_copy(update={"columns": {}})).fingerprint()
    )
    own, dealt = site_rows("site-01", data), declared.parties["site-01"]
    own.units += dealt.units.min()
    assert codec.encode(own) == codec.encode(dealt)


def test_setting_up_twice_changes_no_key_and_secrets_are_private():
    steps = [("init", "fl.example.org"), ("key", "St Mary"), ("admit", "St Mary.pub")]
    first = [deploy(*step) for step in steps]
    assert first == [deploy(*step) for step in steps]
    assert first[1].split()[-1] == first[2].split()[-1]
    assert "PRIVATE" not in Path("invitation.json").read_text() + Path("St Mary.pub").read_text()
    for secret in ("federation/server.key", "sites/St Mary/key"):
        assert Path(secret).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["init", "https://fl.example.org"], "is no address"),
        (["init", "elsewhere"], "holds the federation at localhost:9092"),
        (["key", "../north"], "cannot name a site"),
        (["admit", "sites/north/key"], "as a site's public key"),
        (["admit", "other.pub"], "'north' has another key"),
        (["join", "south"], "holds no key"),
        (["join", "north", "--set", "data.path=x"], "A site cannot set data.path"),
        (["run", "heart"], "needs two sites or more"),
        (["run", "isic2019"], "is for simulation"),
        (["serve", "--folder", "nowhere"], "fedfair deploy init"),
    ],
)
def test_a_wrong_step_says_what_to_do(words, message):
    deploy("init", "localhost")
    deploy("key", "north")
    deploy("key", "north", "--folder", "other", "--public-key", "other.pub")
    deploy("admit", "north.pub")
    with pytest.raises(InputError, match=message):
        deploy(*words)
