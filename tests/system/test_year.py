"""docs/how-to/year.md, command by command, at real sites over TLS with the stroke trial's rows."""

import json
import os
import re
from contextlib import ExitStack
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from consortium import rehearsal, stopped_rehearsal
from machines import finish, says
from relay import relay_to
from sklearn.metrics import recall_score
from stroke_sites import COMMANDS, FIRST, STAYING, Machines, export
from support import table_bytes, wait_until

import fedfair

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not version("flwr").startswith("1.39."), reason="deployment needs the deploy extra"
    ),
]

SHORTER = "--set rounds=8 --set seeds=2 --set explain.enabled=false"
FAST_CLOCK = """
import datetime, sys

class Fast(datetime.datetime):
    @classmethod
    def now(cls, zone=None):
        return super().now(zone) + datetime.timedelta(seconds=7)

arguments = sys.orig_argv
if "fedfair.deploy.at_site.node" in arguments and "fedfair.engines.supervisor" not in arguments:
    import fedfair.base.flower_link as ours
    import flwr.client.grpc_rere_client.node_auth_client_interceptor as theirs
    ours.datetime, theirs.now = Fast, lambda: Fast.now(datetime.UTC)
"""


@pytest.fixture(scope="module")
def rows(real_data):
    """The first period and the next are halves drawn at random, so they differ only by chance."""
    table = pd.read_csv(real_data / "stroke/stroke.csv")
    table = table[table["COUNTRY"].isin([*FIRST, "SWED"])].sample(frac=1, random_state=0)
    old, new = table[::2], table[1::2].query("COUNTRY != 'NETH'")
    # A new form at one site leaves the level of consciousness at "fully alert".
    planted = new.assign(RCONSC=new["RCONSC"].mask(new["COUNTRY"] == "ITAL", "F"))
    return SimpleNamespace(old=old, new=new, planted=planted)


@pytest.fixture(scope="module")
def year(rows, tmp_path_factory):
    with ExitStack() as stack:
        world = Machines(tmp_path_factory.mktemp("year"), stack)
        said = world.said = {}
        relay = world.relay = stack.enter_context(relay_to(world.port))
        joins = first_study(world, rows, relay)
        later_study(world, rows, relay, joins)
        for out, new in (("runs/q1", rows.new), ("runs/planted", rows.planted)):
            cumulative = pd.concat([rows.old, new]).sample(frac=1, random_state=1)
            world.export(cumulative, *STAYING, "SWED")
            run = world.start("deploy evaluate", more=f"--out {out}")
            world.approve(run, *STAYING, "SWED")
            said[out] = finish(run)
        said["unchanged"] = world.call("compare")
        said["site"] = world.call("deploy status ITAL", "ITAL")
        says(joins["ITAL"], "What changed here")
        yield world


def first_study(world, rows, relay):
    world.call("deploy init")
    for site in FIRST:
        world.set_up(site, rows.old)
        world.call("deploy schema", site)
        world.send(f"{site}.yaml", site, "coordinator")
    invitation = json.loads((world.home / "invitation.json").read_text())
    invitation["address"] = f"localhost:{relay.port}"
    (world.machines["POLA"].folder / "invitation.json").write_text(json.dumps(invitation))
    world.call("deploy admit UK")
    world.start("deploy serve")
    world.call("deploy merge")
    world.call("deploy study draft", more=SHORTER)
    world.send("study.yaml", "coordinator", *FIRST)
    world.said["check"] = world.call("deploy check", "ITAL")
    joins = {site: world.start("deploy join ITAL", site) for site in FIRST}
    for join in joins.values():
        says(join, "Joined")

    run = world.start("deploy run study.yaml --out runs/first --final", more="--wait 8")
    wait_until(lambda: world.has_sent("NETH", "after round 2") or run.poll() is not None)
    joins.pop("NETH").terminate()
    world.said["lost"], world.said["stopped"] = finish(run, 1), world.call("deploy status")
    run = world.start("deploy run study.yaml --out runs/first --final --leave")
    world.approve(run, *STAYING[:-1])
    waiting = "Approved by ITAL, SWIT and UK. No approval yet from POLA."
    wait_until(lambda: waiting in world.call("deploy status"))
    world.approve(run, "POLA")
    world.said["first"] = finish(run)
    return joins


def later_study(world, rows, relay, joins):
    world.set_up("SWED", rows.old)
    world.call("deploy admit SWED")
    world.call("deploy study --from")
    world.send("later.yaml", "coordinator", "SWED")
    (hooks := world.home.parent / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(FAST_CLOCK)
    path = os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))
    joins["SWED"] = world.start("deploy join SWED", "SWED", environment={"PYTHONPATH": path})
    says(joins["SWED"], "Refused")
    (hooks / "sitecustomize.py").unlink()
    run, since = (
        world.start("deploy run later"),
        len((world.folder("POLA") / "sent.log").read_text()),
    )
    world.approve(run, *STAYING)
    wait_until(lambda: world.has_sent("POLA", "after round 2", since) or run.poll() is not None)
    relay.silence()
    world.said["second"] = finish(run)
    world.said |= {site: join.log.read_text() for site, join in joins.items()}


def test_every_command_of_the_manual_was_given(year):
    assert year.followed == set(COMMANDS)


def test_both_studies_equal_a_simulation_on_the_same_rows(year, rows, monkeypatch):
    first, study = fedfair.load(year.home / "runs/first"), year.home / "study.yaml"
    assert first.experiment.privacy.secure
    left_after = first.manifest["took_part"][0]["left"]["NETH"]
    assert 2 <= left_after < 8
    old = rows.old.query("COUNTRY != 'SWED'")
    options = {"study": study, "party": "COUNTRY", "final": True}
    stopped_rehearsal(monkeypatch, old, "first", left_after, **options, set={"sites": {}})
    rehearsal(old, "first", **options, set={"sites": {}, "left": "NETH"})
    assert table_bytes(first.path) == table_bytes("first")
    later = rows.old.query("COUNTRY != 'NETH'")
    second = rehearsal(later, "second", **options, set={"sites": {}, "start_from": "first"})
    assert table_bytes(year.home / "runs/second") == table_bytes("second")

    cumulative, quiet = pd.concat([later, rows.new]), {"report": False, "progress": False}
    simulated = fedfair.evaluate(second, cumulative, set={"silos": True}, out="q1", **quiet)
    # A rehearsal keeps no site's own models or exact cut, so these are the figures with no cut.
    figures = ["rows", "outcome_rate", "auroc", "brier", "calibration"]
    ours, theirs = (
        each.groups.query("model == 'fedavg'")[figures].to_numpy(float)
        for each in (fedfair.load(year.home / "runs/q1"), simulated)
    )
    assert ours[:, 0].sum() == len(rows.new)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_the_evaluation_is_of_each_sites_own_cuts_and_update(year, rows):
    second, later = (fedfair.load(year.home / "runs" / name) for name in ("second", "q1"))
    for model in ("fedavg", "local-update", "standalone"):
        outcomes, decisions = [], []
        for site in (*STAYING, "SWED"):
            export(rows.new, site, "new.csv")
            own = year.folder(site) / "runs" / second.manifest["run_id"]
            decisions += list(fedfair.predict(own, "new.csv", model=model)["decision"])
            outcomes += list(rows.new.query("COUNTRY == @site")["died14"])
        (found,) = later.performance.query("model == @model and party == '(all)'")["sensitivity"]
        assert found == pytest.approx(recall_score(outcomes, decisions))


def test_a_planted_fall_in_sensitivity_is_in_the_headline_and_else_nothing_is(year):
    assert "Nothing changed beyond noise" in year.said["unchanged"]
    runs = year.home / "runs"
    compared = fedfair.compare(runs / "second", runs / "planted", out="change")
    ((headline, _),) = compared.chapters.values()
    assert re.match(
        r"Worse at ITAL, from second to planted: sensitivity fell", headline.findings[0]
    )
    assert {*compared.changes.query("discovery")["party"]} <= {"ITAL", "(all)"}
    run = fedfair.load(runs / "planted").manifest["run_id"]
    for site in STAYING:
        page = (year.folder(site) / "runs" / run / "changes/report.html").read_text()
        assert ("sensitivity fell" in page) == (site == "ITAL")


def test_the_report_and_the_status_say_who_took_part_when(year):
    assert "add --leave NETH" in " ".join(year.said["lost"].split())
    assert re.search(r"NETH: not connected .* stopped after round \d of 8", year.said["stopped"])
    report = (year.home / "runs/second/report.html").read_text()
    assert re.search(r"NETH left after round \d\. .*SWED joined for it", report)
    assert re.search(r"RSBP: [\d.]+ to 2\d\d, .*60 to 300 mmHg", year.said["check"])
    assert "is running. Joined" in year.said["site"] and "is used up" in year.said["site"]


def test_a_fast_clock_is_named_and_a_silent_link_is_replaced(year):
    assert "this machine's clock is 7 s ahead of the coordinator's" in year.said["SWED"]
    assert "not admitted" not in year.said["SWED"]
    assert year.relay.carried == {0, 1}  # and the run, which needs every site, went on to its end
