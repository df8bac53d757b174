"""A site's side of a deployment, and the set-up commands, without Flower's daemons."""

import json
import os
from pathlib import Path
from unittest.mock import patch
from urllib.request import proxy_bypass

import pandas as pd
import pytest
import yaml
from sites import Sites
from support import people
from typer.testing import CliRunner

from fedfair import InputError
from fedfair.base import codec
from fedfair.cli.main import app as cli
from fedfair.config.loading import resolve
from fedfair.datasets.site import site_table
from fedfair.datasets.sources import load_federation
from fedfair.deploy.at_site.reaching import for_grpc
from fedfair.engines.runtime import flower_environment
from fedfair.protocol import messages as wire
from fedfair.protocol.jobs import STANDALONE, Job


def deploy(*words):
    result = CliRunner().invoke(cli, ["deploy", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def site(in_scratch_folder):
    """Asks one of two sites that have approved whatever is asked."""
    sites = Sites(people((400, 400), names=["north", "south"]))
    drafted = deploy("schema", "--data", "north.csv", "--label", "outcome", "--sensitive", "sex")
    Path("study.yaml").write_text(drafted)

    def ask(body, floor=10, run="study-1", **overrides):
        sites.join("north", floor)
        sites.approve(overrides)
        return sites.ask(body, overrides, "north", run)

    return ask


def test_the_higher_floor_holds_and_the_log_has_all_that_was_sent(site):
    def introduction(**asked):
        (reply,) = site(wire.Hello(), **asked)
        assert {section: list(named) for section, named in reply.items()} == {
            "hello": ["introduction"]
        }
        return reply["hello"]["introduction"].open()

    assert introduction().make_up.any()
    assert not introduction(floor=220, **{"groups.min_rows": 1}).make_up.any()
    answer = introduction(floor=1)
    line = Path("sites/north/sent.log").read_text().splitlines()[-1]
    logged = json.loads(Path("sites/north", line.rpartition("(")[2][:-1]).read_text())
    assert logged["key"]["attributes"] == {"sex": ["f", "m"]}
    (logged,) = logged["sent"]
    logged = logged["hello: introduction"]["Introduction"]
    assert logged["make_up"] == answer.make_up.tolist()
    assert logged.keys() == set(answer.__struct_fields__)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"run": "../../elsewhere"}, "not part of a deployed run"),
        ({"run": ""}, "not part of a deployed run"),
        ({"split.max_rows": 5}, "fewer than 10 rows"),
        ({"training.local_steps": 1, "training.batch_size": 1}, "fewer than 10 rows"),
        ({"data.columns.ward": "number"}, "column 'ward' has a value that is not clearly a number"),
        ({"data.unit": "patient"}, "it has no column 'patient'"),
        ({"data.period": "ward=south"}, "it cannot read its table"),
    ],
)
def test_a_site_refuses(site, asked, reason):
    assert reason in site(wire.Hello(), **asked)


def test_a_site_writes_no_copy_of_its_rows(site):
    site(wire.Hello())
    column = pd.read_csv("north.csv")["hours"].to_numpy()
    written = b"".join(path.read_bytes() for path in Path("sites").rglob("*") if path.is_file())
    assert written and not any(value.tobytes() in written for value in column[column != 0])


def test_a_site_refuses_to_resume_on_other_rows(site):
    site(wire.Hello())
    pd.read_csv("north.csv").head(399).to_csv("north.csv", index=False)
    assert "its rows have changed" in site(wire.Hello())


def test_a_repeated_round_applies_no_step_twice(site):
    def train(run, *rounds):
        for round_ in rounds:
            task = wire.Task(Job(0, STANDALONE), round_, None, round_, {"north": wire.Objective()})
            site(wire.RoundRequest([task], {}, save=False), run=run)
        (last,) = Path("sites/north/runs", run).rglob("*@3.msgpack")
        return last.read_bytes()

    assert train("once", 0, 1, 2) == train("twice", 0, 0, 1, 1, 2, 2)


def test_drafted_columns_read_a_table_as_inference_does_and_a_site_its_part():
    table = people().assign(patient=lambda t: t.index // 2, smoker=lambda t: t.index % 2)
    table.loc[5, ["score", "sex"]] = None
    table.to_csv("all.csv", index=False)
    flags = "--party site --label outcome --sensitive sex,score --set data.unit=patient"
    Path("study.yaml").write_text(deploy("schema", "--data", "all.csv", *flags.split()))
    assert yaml.safe_load(Path("study.yaml").read_text())["data"]["columns"]["smoker"] == "flag"
    data = (study := resolve("study.yaml", {"data.path": "all.csv"})).data
    declared = load_federation(data)
    assert (
        declared.fingerprint()
        == load_federation(data.model_copy(update={"columns": {}})).fingerprint()
    )
    own, dealt = site_table("site-01", study).parties["site-01"], declared.parties["site-01"]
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
        (["join", "north", "--set", "data.path=x"], "a site cannot set data.path"),
        (["join", "north", "--max-epsilon", "0"], "the cap: epsilon"),
        (["join", "north", "--max-delta", "1e-6"], "Give --max-epsilon too"),
        (["join", "north", "--max-epsilon", "1", "--no-cap"], "--no-cap lifts the cap"),
        (["join", "north", "--runs", "2"], "Name its --study"),
        (["join", "north", "--images", "nowhere"], "There is no folder"),
        (["check", "--study", "heart"], "Join with --data"),
        (["merge", "heart", "acs-income"], "has no data.columns"),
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


def test_a_site_reads_scores_by_the_agreed_scale_and_keeps_a_slip_to_itself(site):
    def hello(run, **asked):
        return site(wire.Hello(), run=run, score=["score"], **asked)

    (reply,) = hello("percent", **{"data.scales.score": "percent"})
    assert reply["hello"]["introduction"].open().make_up.any()
    assert hello("probability").endswith(
        "it cannot read its scores as data.scales and data.rises_with have them."
    )
    assert "is not between 0 and 1" in Path("sites/north/errors.log").read_text()


def drafts(*tables):
    for at, table in enumerate(tables):
        table.drop(columns="site").to_csv(f"{at}.csv", index=False)
        flags = "--label", "outcome", "--sensitive", "sex"
        Path(f"{at}.yaml").write_text(deploy("schema", "--data", f"{at}.csv", *flags))
        yield f"{at}.yaml"


def test_merged_drafts_read_every_sites_table():
    first = people((200,)).assign(smoker=lambda t: t.index % 2, only=lambda t: t.index % 3 / 2)
    second = people((200,), seed=1).assign(smoker=lambda t: t.index % 4)
    second = second.replace({"east": "East", "north": "south"}).rename(columns={"hours": "Hours"})
    Path("study.yaml").write_text(said := deploy("merge", *drafts(first, second)))
    columns = resolve("study.yaml", {}).data.columns
    assert columns["ward"] == ["east", "north", "west", "south"] and columns["smoker"] == "number"
    assert "hours" in columns and 'lack them: ["only"]' in said
    for at in range(2):
        assert (
            len(
                site_table("x", resolve("study.yaml", {"data.path": f"{at}.csv"}))
                .parties["x"]
                .labels
            )
            == 200
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(ward=t.index % 7 / 2), "'ward' is a number in 1.yaml"),
        (lambda t: t.assign(sex=t.sex.map({"f": "1", "m": "2"})), "code 'sex' in different ways"),
    ],
)
def test_drafts_that_disagree_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        deploy("merge", *drafts(people((200,)), change(people((200,)))))


@pytest.mark.parametrize(
    ("environment", "address", "proxy"),
    [
        ({"HTTP_PROXY": "proxy:3128"}, "fl.example.org", "http://proxy:3128"),
        (
            {"http_proxy": "http://a:1", "HTTPS_PROXY": "http://b:2/"},
            "fl.example.org",
            "http://b:2",
        ),
        ({"HTTP_PROXY": "http://a:1", "NO_PROXY": ".example.org"}, "fl.example.org", ""),
        ({"HTTP_PROXY": "http://a:1"}, "localhost:9092", ""),
    ],
)
def test_a_proxy_is_for_the_coordinator_and_never_for_loopback(environment, address, proxy):
    with patch.dict(os.environ, environment, clear=True):
        assert for_grpc(address).get("grpc_proxy", "") == proxy
        os.environ.update(flower_environment(Path()))
        assert proxy_bypass("127.0.0.1") and proxy_bypass("localhost")
