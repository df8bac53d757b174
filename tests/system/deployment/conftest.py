"""One federation of real SuperNodes, put through refusals, faults and audits.

Each run is a fixture, made once, so that any test can be run alone and in any order.
"""

import os
import shutil
import sys
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from deployed import MARKER, NETWORK, NODE, SUPERLINK, approving, flwr_run, logged
from machines import descendant, finish, network, says
from manual import write_examples
from sites import SMALL_STUDY
from support import ROOT, people, wait_until

from fedfair.engines.runtime import free_port

SITES = ["St Mary", "north", "south"]
BATTERED = "--set", "strategies=fedopt,ditto", "--set", "seeds=2", "--set", "rounds=12"
JOIN = "--data", "rows.csv", "--study", "agreed.yaml", "--runs", "2"
DYING = f"""
import os, sys

def push_or_die(*arguments, **options):
    if os.path.exists("die"):  # between a reply's head and its body, the worst moment
        os.remove("die")
        os.kill(os.getpid(), 9)
    push(*arguments, **options)

if "{NODE}" in sys.orig_argv and "fedfair.engines.supervisor" not in sys.orig_argv:
    import fedfair
    from flwr.supercore.inflatable import inflatable_utils
    push, inflatable_utils.push_objects = inflatable_utils.push_objects, push_or_die
"""


@pytest.fixture(scope="package")
def federation(tmp_path_factory):
    if not version("flwr").startswith("1.39."):
        pytest.skip("deployment needs the deploy extra")
    root, table = tmp_path_factory.mktemp("deployment"), people((500, 420, 340), names=SITES)
    table["note"] = MARKER
    table["origin"] = table["origin"].mask(table.index == len(table) - 1, MARKER)
    with network(root, SITES) as (coordinator, machines, address):
        (coordinator.folder / "study.yaml").write_text(SMALL_STUDY)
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
            write_examples(machine.folder)
        finish(coordinator.deploy("admit", *(f"{name}.pub" for name in SITES)))
        agreed = finish(coordinator.deploy("study", "study.yaml", *BATTERED))
        for machine in (coordinator, *machines.values()):
            (machine.folder / "agreed.yaml").write_text(agreed)
        proxies = [behind_a_proxy(each, address) for each in (coordinator, machines["north"])]
        (hooks := tmp_path_factory.mktemp("hooks")).joinpath("sitecustomize.py").write_text(DYING)
        path = os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))
        machines["south"].environment = {"PYTHONPATH": path}
        serve = coordinator.deploy("serve", "--control-port", control_port := free_port())
        says(serve, "south: admitted")
        joins = {name: each.deploy("join", name, *JOIN) for name, each in machines.items()}
        for join in joins.values():
            says(join, "Joined")
        yield SimpleNamespace(**locals())


def behind_a_proxy(machine, address):
    port, allowed = free_port(), address if ":" in address else f"{address}:9092"
    proxy = machine.start(sys.executable, ROOT / "tests/support/proxy.py", port, allowed)
    says(proxy, "Listening")
    machine.environment = {"HTTP_PROXY": f"http://127.0.0.1:{port}", "NO_PROXY": "", "no_proxy": ""}
    machine.environment["HTTPS_PROXY"] = machine.environment["HTTP_PROXY"]
    return proxy


def serving(federation):
    """A test may have stopped the coordinator's server."""
    if federation.serve.poll() is not None:
        federation.serve = federation.coordinator.deploy("serve")
        says(federation.serve, "south: admitted")
    return federation


@pytest.fixture
def world(federation):
    return serving(federation)


def stopped_run(world, setting, status):
    """What the coordinator said, and what the run added to the south's errors.log."""
    before = len(logged(world, "south", "errors.log"))
    arguments = "run", "study.yaml", "--set", setting, "--out", "run"
    run = approving(world, lambda: world.coordinator.deploy(*arguments))
    return finish(run, status), "\n".join(logged(world, "south", "errors.log")[before:])


@pytest.fixture(scope="package")
def refused(federation):
    return stopped_run(serving(federation), "data.columns.origin=[a, b, c]", status=2)


@pytest.fixture(scope="package")
def failed(federation):
    return stopped_run(serving(federation), "model.factory=network:fails_in_the_south", status=1)


@pytest.fixture(scope="package")
def plain(federation, tmp_path_factory):
    """The folder of a run by `flwr run`, and how many answers it took of a site."""
    world, source = serving(federation), tmp_path_factory.mktemp("app")
    folder, before = world.coordinator.folder, len(logged(world, "north"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    app = shutil.copytree(source, folder / "fedfair")
    chosen = "seeds=2 rounds=1 strategies=fedavg,fade data.path=/not/the/sites/choice.csv"
    chosen += " privacy.aggregation=plain"
    config = f"experiment='{folder}/study.yaml' out='{folder}/plain' set='{chosen}'"
    assert "Done. Open" in finish(approving(world, lambda: flwr_run(world, app, "-c", config)))
    return SimpleNamespace(path=folder / "plain", answers=len(logged(world, "north")) - before - 1)


@pytest.fixture(scope="package")
def battered(federation, refused, failed):
    """A secure run through every fault, in the folder that those two must have left free."""
    world = serving(federation)

    def answered(round_):
        return any(f"after round {round_}:" in line for line in logged(world, "north")[before:])

    before, south = len(logged(world, "north")), world.joins["south"]
    arguments = "run", "agreed.yaml", "--out", "run"
    run = world.coordinator.deploy(*arguments)
    wait_until(lambda: answered(1))
    (order := world.machines["south"].folder / "die").touch()
    wait_until(lambda: answered(4))
    assert not order.exists()
    descendant(world.serve, SUPERLINK).kill()
    says(run, "Resuming from its checkpoint")
    wait_until(lambda: answered(7))
    run.kill()
    south.kill()
    wait_until(lambda: "south: offline" in world.serve.log.read_text())
    absent = finish(world.coordinator.deploy(*arguments, "--wait", 1), status=1)
    world.joins["south"] = world.machines["south"].deploy("join", "south", "--data", "rows.csv")
    resumed = finish(world.coordinator.deploy(*arguments))
    return SimpleNamespace(path=world.coordinator.folder / "run", absent=absent, resumed=resumed)
