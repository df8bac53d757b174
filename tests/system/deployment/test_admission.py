"""A site runs only what it approved, and only admitted sites and coordinators meet."""

import re

from deployed import NETWORK, flwr_run
from machines import finish, says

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
