"""One federation of real SuperNodes, put through refusals, faults and audits.

Each run is a fixture, made once, so that any test can be run alone and in any order.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from machines import COORDINATOR, descendant, finish, network, says
from manual import THREE, assert_three_give_verdicts, write_examples
from sites import telltales
from support import PLAIN, ROOT, assert_same_verdicts, people, table_bytes, wait_until

import fedfair
from fedfair.engines.runtime import flower_environment, free_port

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


BATTERED = "--set", "strategies=fedopt,ditto", "--set", "seeds=2", "--set", "rounds=12"
JOIN = "--data", "rows.csv", "--study", "agreed.yaml", "--runs", "2"
NODE, SUPERLINK = "fedfair.deploy.at_site.node", "fedfair.deploy.superlink"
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
BUNDLE = """
[project]
name = "foreign"
version = "1.0.0"
description = ""
license = "MIT"

[tool.flwr.app]
publisher = "fedfair"
components = {serverapp = "foreign:server", clientapp = "foreign:client"}
"""
FOREIGN = """
import os, pathlib
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
import fedfair
from fedfair.deploy.consent import read_study
from fedfair.protocol import messages

if "FEDFAIR_SITE" in os.environ:
    pathlib.Path("bundle-ran").touch()
client = ClientApp()
server = ServerApp()

@client.train()
def train(message, context):
    return Message(RecordDict(), reply_to=message)

@server.main()
def main(grid, context):
    keys = {path.stem: path.read_text() for path in pathlib.Path().glob("*.pub")}
    keys["south"] = pathlib.Path("impostor.key").read_text()
    brief = messages.Brief("swapped", read_study("agreed.yaml", {}).model_dump_json(), keys)
    swapped = messages.pack(messages.Request(fedfair.__version__, brief, messages.Hello()))
    own = RecordDict({"config": ConfigRecord({"rounds": 1})})
    asked = (own, "train"), (own, "train.other"), (swapped, "query")
    sent = [Message(content, node, kind) for content, kind in asked for node in grid.get_node_ids()]
    for reply in grid.send_and_receive(sent):
        print("REPLY", reply.error.reason if reply.has_error() else "an answer", flush=True)
"""


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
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


def approving(world, start):
    """Start a run, and have each site approve it once it is waiting there."""
    waiting = [
        each.folder / "sites" / name / "waiting.json" for name, each in world.machines.items()
    ]
    for path in waiting:
        path.unlink(missing_ok=True)
    run = start()
    wait_until(lambda: all(path.exists() for path in waiting) or run.poll() is not None)
    assert run.poll() is None, run.log.read_text()
    for each in [m.deploy("approve", name, "--yes") for name, m in world.machines.items()]:
        assert "Leaves this site" in finish(each)
    return run


def flwr_run(world, app, *more):
    flwr = f"{sysconfig.get_path('scripts')}/flwr"
    environment = flower_environment(world.coordinator.folder / "federation" / "flower")
    return world.coordinator.start(
        flwr, "run", app, "federation", "--stream", *more, environment=environment
    )


def serving(federation):
    """A test may have stopped the coordinator's server."""
    if federation.serve.poll() is not None:
        federation.serve = federation.coordinator.deploy("serve")
        says(federation.serve, "south: admitted")
    return federation


@pytest.fixture
def world(federation):
    return serving(federation)


def local_run(world, settings=(), **options):
    study, quiet = world.coordinator.folder / "study.yaml", {"report": False, "progress": False}
    return fedfair.audit(
        study, data=world.table, set=dict(settings, silos=True), workers=1, **quiet, **options
    )


def logged(world, site, name="sent.log"):
    log = world.machines[site].folder / "sites" / site / name
    return log.read_text().splitlines() if log.exists() else []


def stopped_run(world, setting, status):
    """What the coordinator said, and what the run added to the south's errors.log."""
    before = len(logged(world, "south", "errors.log"))
    arguments = "run", "study.yaml", "--set", setting, "--out", "run"
    run = approving(world, lambda: world.coordinator.deploy(*arguments))
    return finish(run, status), "\n".join(logged(world, "south", "errors.log")[before:])


@pytest.fixture(scope="module")
def refused(federation):
    return stopped_run(serving(federation), "data.columns.origin=[a, b, c]", status=2)


@pytest.fixture(scope="module")
def failed(federation):
    return stopped_run(serving(federation), "model.factory=network:fails_in_the_south", status=1)


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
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


def test_the_control_port_cannot_be_reached_from_a_site(world):
    if not world.coordinator.namespace:
        pytest.skip("network namespaces need root and iproute2")

    def reaches(machine, host, port):
        code = f"import socket; socket.create_connection(('{host}', {port}), 5)"
        return machine.start(sys.executable, "-c", code).wait() == 0

    north, control = world.machines["north"], world.control_port
    assert reaches(north, COORDINATOR, 9092)
    assert reaches(world.coordinator, "127.0.0.1", control)
    assert not any(reaches(north, host, control) for host in (COORDINATOR, "10.77.2.1"))


def test_the_control_port_serves_no_other_user(world):
    if os.getuid():
        pytest.skip("only root can be another user")

    def served(user):
        code = f"""
import encodings.idna, http.client, os, ssl
context = ssl.create_default_context(cafile="federation/ca.crt")
os.setuid({user})
link = http.client.HTTPSConnection("127.0.0.1", {world.control_port}, context=context)
link.request("GET", "/health")
link.getresponse()
"""
        (process := world.coordinator.start(sys.executable, "-c", code)).wait()
        return process.log.read_text()

    assert served(0) == ""
    assert re.search("ConnectionReset|RemoteDisconnected|SSLEOFError|BrokenPipe", served(65534))


def sockets_of_norths_node(world):
    """Seen from its own machine, each as its state and the host at its far end."""
    node = f"psutil.Process({descendant(world.joins['north'], NODE).pid})"
    code = f"import psutil\nfor s in {node}.net_connections(): print(s.status, *s.raddr[:1])"
    said = finish(world.machines["north"].start(sys.executable, "-c", code))
    return set(said.replace("::ffff:", "").splitlines())


def test_a_site_listens_on_no_port_and_starts_no_process(world):
    assert {each.split()[0] for each in sockets_of_norths_node(world)} == {"ESTABLISHED"}
    assert not descendant(world.joins["north"], NODE).children()


def test_a_site_goes_through_its_proxy_and_nothing_on_loopback_does(world, plain):
    at_the_coordinator, at_the_site = (
        set(each.log.read_text().splitlines()[1:]) for each in world.proxies
    )
    assert at_the_coordinator == set()
    if world.coordinator.namespace:
        assert at_the_site == {f"CONNECT {COORDINATOR}:9092"}
        assert sockets_of_norths_node(world) == {"ESTABLISHED 127.0.0.1"}


def runs_at_sites(world):
    return sorted(world.root.glob("*/sites/*/runs/*"))


def test_a_bundle_of_its_own_and_a_swapped_key_run_nothing_at_a_site(world, tmp_path):
    (app := tmp_path / "foreign").mkdir()
    (app / "pyproject.toml").write_text(BUNDLE)
    (app / "foreign.py").write_text(FOREIGN)
    finish(world.coordinator.deploy("key", "impostor", "--public-key", "impostor.key"))
    before, said = runs_at_sites(world), finish(flwr_run(world, app))
    for reason in ("not part of a deployed run", "answers only fedfair", "'south' is not the one"):
        assert len(re.findall(f"REPLY .*{reason}", said)) == 3, said
    assert runs_at_sites(world) == before and not list(world.root.rglob("bundle-ran"))


def test_an_unapproved_study_with_an_unlisted_factory_runs_nothing_at_a_site(world):
    for machine in (world.coordinator, *world.machines.values()):
        (machine.folder / "unlisted.py").write_text(f"{NETWORK}\nopen('factory-ran', 'w')")
    before, factory = runs_at_sites(world), "model.factory=unlisted:bottleneck"
    run = world.coordinator.deploy(
        "run", "agreed.yaml", "--set", factory, "--wait", 4, "--out", "no"
    )
    assert "The study is not approved at site" in finish(run, status=1)
    assert [path.parent for path in world.root.rglob("factory-ran")] == [world.coordinator.folder]
    assert runs_at_sites(world) == before
    says(world.joins["north"], "run `fedfair deploy approve` here")


def test_nothing_that_the_coordinator_stored_of_a_secure_run_is_one_sites_own(world, battered):
    folder, run = world.coordinator.folder, fedfair.load(battered.path).manifest["run_id"]
    paths = *battered.path.rglob("*"), *folder.glob("federation/superlink.*")
    stored = b"".join(path.read_bytes() for path in paths if path.is_file())
    for name, machine in world.machines.items():
        own = telltales(machine.folder / "sites" / name, run)
        assert not [each for each in own if each in stored]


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


def test_the_preflight_names_each_site_and_column_that_differs(refused):
    said, errors = refused
    assert "Site 'north' cannot take part: it has no column 'origin'" in said
    assert "Site 'south' cannot take part: its column 'origin' has a value that is not" in said
    assert "Site 'St Mary' cannot" not in said
    assert MARKER in errors


def test_an_exception_at_a_site_stops_the_run_by_name(failed):
    said, errors = failed
    assert "Site 'south' failed. Its errors.log has the cause." in said
    assert f"ValueError: {MARKER}" in errors


def test_plain_flwr_run_equals_the_local_run_in_one_exchange_a_round(world, plain):
    expected = local_run(world, PLAIN, seeds=2, rounds=1, strategy="fedavg,fade")
    assert table_bytes(plain.path) == table_bytes(expected.path)
    assert plain.answers == 2 + 3 + 1 + 2  # one to keep the best round, and a source test each
    assert "unavailable" in (plain.path / "report.html").read_text()


@pytest.mark.slow
def test_a_metric_a_loss_and_a_post_processor_give_verdicts_at_real_sites(world):
    named = [text for key, value in THREE.items() for text in (f"--{key}", value)]
    arguments = "run", "study.yaml", *named, "--rounds", 1, "--influence", "off", "--out", "parts"
    finish(approving(world, lambda: world.coordinator.deploy(*arguments)))
    assert_three_give_verdicts(fedfair.load(world.coordinator.folder / "parts"))


def test_a_site_gets_its_own_page_and_models(world, plain):
    whole, rows = fedfair.load(plain.path), world.table
    own = fedfair.load(
        world.machines["north"].folder / "sites/north/runs" / whole.manifest["run_id"]
    )
    assert "Fairness audit for north" in own.report.read_text()
    assert "south" not in own.report.read_text()
    assert_same_verdicts(whole.verdicts.query("party == 'north'"), own.verdicts)
    ours, theirs = own.model("fedavg"), whole.model("fedavg", party="north")
    assert (ours.predict_proba(rows) == theirs.predict_proba(rows)).all()
    assert ours.cut == pytest.approx(theirs.cut, abs=0.025) and ours.cut != theirs.cut
    assert own.sources.score.equals(
        whole.sources.query("party == 'north'").score.reset_index(drop=True)
    )
    assert (own.model("standalone", party="north").predict(rows) == rows["outcome"]).mean() > 0.5


def test_a_run_survives_a_killed_node_superlink_and_coordinator_and_an_absent_site(world, battered):
    assert "Away for over 1 s: site 'south'" in battered.absent
    assert "Resuming" in battered.resumed
    expected = local_run(world, seeds=2, rounds=12, strategy="fedopt,ditto")
    assert expected.experiment.privacy.secure
    assert table_bytes(battered.path) == table_bytes(expected.path)


@pytest.mark.usefixtures("refused", "failed", "plain", "battered")
def test_the_marker_never_reached_the_coordinator(world):
    assert (world.coordinator.folder / "federation/superlink.log").stat().st_size
    search = [
        "grep",
        "-rl",
        MARKER,
        "--exclude=network.*",
        "--exclude=unlisted.*",
        world.coordinator.folder,
    ]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""


def test_stopping_leaves_no_process(world):
    link = descendant(world.serve, SUPERLINK)
    started = [link, *link.children(recursive=True)]
    world.serve.kill()
    world.serve.wait()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started))
