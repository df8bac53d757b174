"""The Ray engine: `flwr run` against a SuperLink that belongs to this run alone."""

import os
import socket
import tempfile
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from fedfair.cache import cache_folder
from fedfair.children import child
from fedfair.errors import InputError, RunError
from fedfair.flower_runtime import flower_environment, write_app
from fedfair.journal import Done
from fedfair.plan import Plan

MOST_NODES = 64  # on a cluster; each hosts a share of the parties


class Resources(NamedTuple):
    address: str | None = None  # of an existing cluster
    cpus: int = 1  # for each client
    gpus: float = 0.0


def run(plan: Plan, resources: Resources, clients: int | None) -> None:
    default = MOST_NODES if resources.address else max(1, plan.workers // resources.cpus)
    nodes = min(clients or default, len(plan.parties))
    federation = (
        f"num-supernodes={nodes} client-resources-num-cpus={resources.cpus} "
        f"client-resources-num-gpus={float(resources.gpus)}"
    )
    if not resources.address:
        federation += f" init-args-num-cpus={nodes * resources.cpus}"
    log = plan.folder.path / "ray.log"
    # A short path, since Ray puts sockets under it and those are limited to about 100 bytes.
    home = Path(tempfile.mkdtemp(prefix="ff", dir="/tmp" if os.name == "posix" else None))
    write_app(home / "fedfair", plan.path)
    arguments = str(home), federation, str(log), str(plan.journal.path)
    with child(
        "fedfair.engines.superlink", *arguments, environment=private_home(home, resources.address)
    ) as link:
        link.wait()
    plan.journal.raise_failure()
    # `flwr run` exits with 0 even when the app fails, so only the app's own word counts.
    if Done() not in plan.journal.news():
        raise RunError(f"Flower's runtime stopped before the audit ended. See {log}.")


def check(resources: Resources) -> None:
    if resources.cpus < 1 or resources.gpus < 0:
        raise InputError("A client needs 1 CPU or more, and 0 GPUs or more.")
    if resources.address:  # Ray itself would retry for minutes
        host, _, port = resources.address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"No Ray cluster answers at '{resources.address}' ({error}). Give its head as "
                "HOST:PORT, as `ray start --head` prints it."
            ) from error


def private_home(home: Path, cluster: str | None = None) -> dict[str, str]:
    """An environment in which Flower and Ray keep their state under `home` and stay offline."""
    # Without this file Ray queries cloud metadata addresses, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Despite its name, this binds to loopback on Linux too. A cluster has its own addresses.
    loopback = {} if cluster else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return flower_environment(home / "flwr") | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(user_cache_path()),
        "FEDFAIR_CACHE": str(cache_folder()),
        "RAY_USAGE_STATS_ENABLED": "0",
        **loopback,
        "RAY_TMPDIR": str(home),
        "RAY_ADDRESS": cluster or "local",
    }
