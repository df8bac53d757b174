"""One federation of real SuperNodes, put through refusals, faults and audits in turn."""

import json
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from types import SimpleNamespace

import pandas as pd
import pytest
from machines import COORDINATOR, descendant, finish, network, says
from support import ROOT, people, table_bytes, wait_until

import fedfair
from fedfair.flower_runtime import flower_environment

pytestmark = pytest.mark.skipif(
    not version("flwr").startswith("1.39."), reason="deployment needs the deploy extra"
)

SITES = ["St Mary", "north", "south"]
MARKER = "ZEBRA-7731"
EXPERIMENT = """
data:
  party: site
  label: outcome
  sensitive: [sex]
  columns: {score: number, hours: number, ward: [east, north, west], sex: [f, m], outcome: [0, 1]}
model: {hidden: 8}
explain: {enabled: false}
"""
NETWORK = f"""
import os
from fedfair.models.networks import bottleneck

def fails_in_the_south(inputs, classes):
    if os.getcwd().endswith("south"):
        raise ValueError("{MARKER}")
    return bottleneck(inputs, classes)
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root, table = tmp_path_factory.mktemp("deployment"), people((500, 420, 340), names=SITES)
    table["note"] = MARKER
    table["origin"] = table["origin"].mask(table.index == len(table) - 1, MARKER)
    with network(root, SITES) as (coordinator, machines, address):
        (coordinator.folder / "study.yaml").write_text(EXPERIMENT)
        finish(coordinator.deploy("init", address))
        for name, machine in machines.items():
            own = table[table["site"] == name].drop(columns="site")
            if name == "north":  # which saves its files another way
                own = own.drop(columns="origin")
                own.to_csv(machine.folder / "rows.csv", index=False, sep=";", decimal=",")
            else:
                own.to_csv(machine.folder / "rows.csv", index=False)
            shutil.copy(coordinator.folder / "invitation.json", machine.folder)
            finish(machine.deploy("key", name))
            shutil.copy(machine.folder / f"{name}.pub", coordinator.folder)
        for machine in (coordinator, *machines.values()):
            (machine.folder / "network.py").write_text(NETWORK)
        finish(coordinator.deploy("admit", *(f"{name}.pub" for name in SITES)))
        serve = coordinator.deploy("serve")
        says(serve, "south: admitted")
        joins = {n: each.deploy("join", n, "--data", "rows.csv") for n, each in machines.items()}
        for join in joins.values():
            says(join, "Joined")
        yield SimpleNamespace(**locals())


def local_run(world, **options):
    return fedfair.audit(
        world.coordinator.folder / "study.yaml",
        data=world.table,
        set={"silos": True},
        workers=1,
        report=False,
        progress=False,
        **options,
    )


def sent(world, site):
    log = world.machines[site].folder / "sites" / site / "sent.log"
    return log.read_text().splitlines()


def test_the_control_port_cannot_be_reached_from_a_site(world):
    if not world.coordinator.namespace:
        pytest.skip("network namespaces need root and iproute2")
    settings = json.loads((world.coordinator.folder / "federation/federation.json").read_text())

    def reaches(machine, host, port):
        code = f"import socket; socket.create_connection(('{host}', {port}), 5)"
        return machine.start(sys.executable, "-c", code).wait() == 0

    north, control = world.machines["north"], settings["control_port"]
    assert reaches(north, COORDINATOR, 9092)
    assert reaches(world.coordinator, "127.0.0.1", control)
    assert not any(reaches(north, host, control) for host in (COORDINATOR, "10.77.2.1"))


def test_an_unregistered_key_is_refused(world):
    machine = world.machines["north"]
    finish(machine.deploy("key", "stranger"))
    join = machine.deploy("join", "stranger")
    says(join, "Refused: this key is not admitted")
    join.terminate()
    assert "Joined" not in finish(join)


def test_a_wrong_authority_is_refused(world):
    machine = world.machines["north"]
    finish(machine.deploy("init", world.address, "--invitation", "forged.json"))
    finish(machine.deploy("key", "misled"))
    said = finish(machine.deploy("join", "misled", "--invitation", "forged.json"), status=2)
    assert "is not the invitation's coordinator" in said


def test_the_preflight_names_each_site_and_column_that_differs(world):
    wider = "--set", "data.columns.origin=[a, b, c]"
    said = finish(world.coordinator.deploy("run", "study.yaml", *wider, "--out", "run"), status=2)
    assert "Site 'north' cannot take part: it has no column 'origin'" in said
    assert "Site 'south' cannot take part: its column 'origin' has a value that is not" in said
    assert "Site 'St Mary'" not in said
    assert MARKER in (world.machines["south"].folder / "sites/south/errors.log").read_text()


def test_an_exception_at_a_site_stops_the_run_by_name(world):
    own = "--set", "model.factory=network:fails_in_the_south"
    said = finish(world.coordinator.deploy("run", "study.yaml", *own, "--out", "run"), status=1)
    assert "Site 'south' failed. Its errors.log has the cause." in said
    errors = (world.machines["south"].folder / "sites/south/errors.log").read_text()
    assert f"ValueError: {MARKER}" in errors


def test_plain_flwr_run_equals_the_local_run_in_one_exchange_a_round(world, tmp_path):
    folder, before = world.coordinator.folder, len(sent(world, "north"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    app = shutil.copytree(tmp_path, folder / "fedfair")
    chosen = "seeds=2 rounds=1 strategies=fedavg,fade data.path=/not/the/sites/choice.csv"
    config = f"experiment='{folder}/study.yaml' out='{folder}/plain' set='{chosen}'"
    flwr = f"{sysconfig.get_path('scripts')}/flwr"
    environment = flower_environment(folder / "federation" / "flower")
    arguments = flwr, "run", app, "federation", "--stream", "-c", config
    assert "Done. Open" in finish(world.coordinator.start(*arguments, environment=environment))

    expected = local_run(world, seeds=2, rounds=1, strategy="fedavg,fade")
    assert table_bytes(folder / "plain") == table_bytes(expected.path)
    assert len(sent(world, "north")) - before == 1 + 3
    assert "unavailable" in (folder / "plain/report.html").read_text()


def test_a_site_gets_its_own_page_and_models(world):
    (report,) = world.machines["north"].folder.glob("sites/north/runs/*/report.html")
    assert "Fairness audit for north" in report.read_text()
    assert "south" not in report.read_text()
    own, whole = fedfair.load(report.parent), fedfair.load(world.coordinator.folder / "plain")
    theirs = whole.verdicts.query("party == 'north'").reset_index(drop=True)
    shared = ["model", "metric", "verdict"]
    pd.testing.assert_frame_equal(own.verdicts[shared], theirs[shared])
    rows = world.table
    assert (own.model("fedavg").predict(rows) == whole.model("fedavg").predict(rows)).all()
    assert (own.model("standalone", party="north").predict(rows) == rows["outcome"]).mean() > 0.5


def test_a_run_survives_a_killed_node_superlink_and_coordinator_and_an_absent_site(world):
    def answered(round_):
        return any(f"after round {round_}" in line for line in sent(world, "north")[before:])

    before, south = len(sent(world, "north")), world.joins["south"]
    arguments = "run", "study.yaml", "--strategy", "scaffold", "--seeds", 2, "--rounds", 4
    run = world.coordinator.deploy(*arguments, "--out", "run")
    wait_until(lambda: answered(0))
    wait_until(lambda: not descendant(south, "flwr-clientapp"))
    wait_until(lambda: descendant(south, "flwr-clientapp"))
    descendant(south, "flower-supernode").kill()

    wait_until(lambda: answered(2), 240)
    descendant(world.serve, "flower-superlink").kill()
    says(run, "Resuming from its checkpoint")
    wait_until(lambda: answered(3), 240)
    run.kill()
    south.terminate()
    finish(south)

    said = finish(world.coordinator.deploy(*arguments, "--out", "run", "--wait", 1), status=1)
    assert "Away for over 1 s: site 'south'" in said
    world.machines["south"].deploy("join", "south", "--data", "rows.csv")
    assert "Resuming" in finish(world.coordinator.deploy(*arguments, "--out", "run"))
    expected = local_run(world, seeds=2, rounds=4, strategy="scaffold")
    assert table_bytes(world.coordinator.folder / "run") == table_bytes(expected.path)


def test_the_marker_never_reached_the_coordinator(world):
    assert (world.coordinator.folder / "federation/superlink.db").stat().st_size
    search = ["grep", "-rl", MARKER, "--exclude=network.*", world.coordinator.folder]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""


def test_stopping_leaves_no_process(world):
    link = descendant(world.serve, "flower-superlink")
    started = [link, *link.children(recursive=True)]
    world.serve.kill()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started))
