"""Nothing that is one site's own is found at the coordinator."""

import subprocess

import pytest
from deployed import MARKER
from sites import telltales

import fedfair


def test_nothing_that_the_coordinator_stored_of_a_secure_run_is_one_sites_own(world, battered):
    folder, run = world.coordinator.folder, fedfair.load(battered.path).manifest["run_id"]
    paths = *battered.path.rglob("*"), *folder.glob("federation/superlink.*")
    stored = b"".join(path.read_bytes() for path in paths if path.is_file())
    for name, machine in world.machines.items():
        own = telltales(machine.folder / "sites" / name, run)
        assert not [each for each in own if each in stored]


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
