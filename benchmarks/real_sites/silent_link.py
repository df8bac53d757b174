"""How long a run waits for a node whose link drops its packets. It needs root and iproute2.

The site is in a network namespace of its own, and the coordinator's side stops routing to it.
"""

import argparse
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from shutil import copy
from typing import Any

import psutil

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))
machines = import_module("machines")

SITES = ["synthetic-01", "synthetic-02"]


def answers(site: Any) -> int:
    """How many rounds the first site has answered."""
    log = site.folder / "sites" / SITES[0] / "sent.log"
    return log.read_text().count("after round") if log.exists() else 0


def seconds_until_it_trains(site: Any) -> float:
    """Two more rounds show that the coordinator has had an answer."""
    began, before = time.monotonic(), answers(site)
    machines.wait_until(lambda: answers(site) > before + 2, 600)
    return time.monotonic() - began


def port_of_its_connection(join: Any) -> int:
    """From the table of the node's own namespace."""
    node: psutil.Process = machines.descendant(join, "fedfair.deploy.at_site.node")
    tables = (Path(f"/proc/{node.pid}/net/{kind}").read_text() for kind in ("tcp", "tcp6"))
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return next(int(row[1].split(":")[1], 16) for row in rows if row[3] == "01")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outage", type=float, default=90, help="seconds with no packet at all")
    outage = parser.parse_args().outage
    with (
        tempfile.TemporaryDirectory() as scratch,
        machines.network(Path(scratch), SITES) as (hub, sites, address),
    ):
        if not hub.namespace:
            sys.exit("Network namespaces need root and iproute2.")
        machines.finish(hub.deploy("init", address))
        for name, site in sites.items():
            machines.finish(site.deploy("key", name))
            copy(hub.folder / "invitation.json", site.folder)
            copy(site.folder / f"{name}.pub", hub.folder)
        machines.finish(hub.deploy("admit", *(f"{name}.pub" for name in SITES)))
        settings = "--set", "rounds=1000", "--set", "seeds=1"
        study = machines.finish(hub.deploy("study", "demo", *settings))
        for each in (hub, *sites.values()):
            (each.folder / "study.yaml").write_text(study)
        hub.deploy("serve")
        join, _ = (
            site.deploy("join", name, "--study", "study.yaml") for name, site in sites.items()
        )
        hub.deploy("run", "study.yaml")
        seconds_until_it_trains(site := sites[SITES[0]])

        def route(words: str) -> None:
            machines.finish(hub.start("ip", *words.split()))

        route(f"rule add ipproto tcp dport {port_of_its_connection(join)} blackhole")
        print(f"One connection is dropped for good: {seconds_until_it_trains(site):.0f} s")
        route("route add blackhole 10.77.1.2/32")
        time.sleep(outage)
        route("route delete blackhole 10.77.1.2/32")
        print(f"After {outage:g} s with no link: {seconds_until_it_trains(site):.0f} s more")


if __name__ == "__main__":
    main()
