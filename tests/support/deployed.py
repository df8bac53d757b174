"""Steps that the tests of a deployment take, in the federation that they share."""

import sysconfig

from machines import finish
from support import wait_until

import fedfair
from fedfair.engines.runtime import flower_environment

MARKER = "ZEBRA-7731"
NODE, SUPERLINK = "fedfair.deploy.at_site.node", "fedfair.deploy.superlink"
NETWORK = f"""
import os
from fedfair.models.networks import bottleneck

def fails_in_the_south(inputs, classes):
    if os.getcwd().endswith("south"):
        raise ValueError("{MARKER}")
    return bottleneck(inputs, classes)
"""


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


def local_run(world, settings=(), **options):
    study, quiet = world.coordinator.folder / "study.yaml", {"report": False, "progress": False}
    return fedfair.audit(
        study, data=world.table, set=dict(settings, silos=True), workers=1, **quiet, **options
    )


def logged(world, site, name="sent.log"):
    log = world.machines[site].folder / "sites" / site / name
    return log.read_text().splitlines() if log.exists() else []
