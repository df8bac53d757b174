"""The Ray engine: runs a simulation by `flwr run`, on a SuperLink started for this run alone."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from fedfair.base.files import cache_folder
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Schema
from fedfair.engines.runtime import (
    CLIENTS_VARIABLE,
    flower_environment,
    free_port,
    write_app,
    write_connection,
)
from fedfair.engines.supervisor import supervised
from fedfair.errors import InputError, RunError
from fedfair.models.backends.device import Device, choose_device, left_to_clients
from fedfair.models.backends.select import is_compiled
from fedfair.runs.journal import Done, Failure, Journal
from fedfair.runs.plan import Plan

MOST_NODES = 64  # on a cluster; each hosts a share of the parties


class Resources(NamedTuple):
    """Which Ray cluster to use, and what each of Flower's clients reserves on it."""

    address: str | None = None  # of an existing cluster
    cpus: int = 1  # for each client
    gpus: float | None = None  # by default, a share of this machine's, if the model can use them

    def device(self, settings: ModelSettings, schema: Schema) -> Device:
        """Choose where the clients train, going by the GPUs that they reserve.

        Ray shows a client only the GPUs that it was given, and this machine may have none.

        Raises:
            InputError: If the settings name one card, or a GPU that the clients would not get.
        """
        if is_compiled(settings, schema) or settings.device == "cpu":
            return Device()
        at_clients = left_to_clients(settings, schema)
        if self.gpus:
            if not self.address and (here := choose_device(settings, schema)).name == "cpu":
                raise InputError(f"--client-gpus needs a GPU. {here.said}")
            return at_clients._replace(said=f"Each client has {self.gpus:g} of a GPU, for PyTorch.")
        if self.gpus is None and not self.address:
            return choose_device(settings, schema)
        if settings.device != "auto":
            raise InputError(f"model.device is {settings.device}, so give --client-gpus.")
        return Device("cpu", "PyTorch trains on the CPU, since no --client-gpus are given.")


def run(plan: Plan, resources: Resources, clients: int | None) -> None:
    """Run the plan to its end on Ray, with at most that many clients to host the parties.

    Raises:
        InputError: The server refused the input.
        RunError: The run failed, or Flower's runtime stopped before it ended.
    """
    default = MOST_NODES if resources.address else max(1, plan.workers // resources.cpus)
    nodes = min(clients or default, len(plan.parties))
    federation = (
        f"num-supernodes={nodes} client-resources-num-cpus={resources.cpus} "
        f"client-resources-num-gpus={float(resources.gpus or _gpu_share(plan, nodes))}"
    )
    if not resources.address:
        federation += f" init-args-num-cpus={nodes * resources.cpus}"
    log = plan.folder.path / "ray.log"
    write_app((home := new_home()) / "fedfair", plan.path, "fedfair_clients.on_ray:app")
    environment = private_home(home, resources.address) | {CLIENTS_VARIABLE: str(nodes)}
    journal, arguments = plan.journal, [str(home / "fedfair"), "--federation-config", federation]
    submit(arguments, home, environment, log, lambda: has_ended(journal))
    plan.journal.raise_failure()
    # `flwr run` exits with 0 even when the app fails, so only the app's own word counts.
    if Done() not in plan.journal.news():
        raise RunError(f"Flower's runtime stopped before the audit ended. See {log}.")


def new_home() -> Path:
    """Make a temporary folder for Flower's and Ray's state.

    Its path is short, since Ray puts sockets under it, and their paths are limited to about 100
    bytes.
    """
    return Path(tempfile.mkdtemp(prefix="ff", dir="/tmp" if os.name == "posix" else None))


def submit(
    arguments: list[str],
    home: Path,
    environment: dict[str, str],
    log: Path,
    ended: Callable[[], bool],
) -> None:
    """Start a private SuperLink, call `flwr run` on it, and wait until `ended()` is true.

    The SuperLink is then stopped, and `home` is deleted.
    """
    write_connection(home / "flwr", "private", port := free_port())
    link = "flower-superlink", "--insecure", "--simulation", "--host", "127.0.0.1", "--port"
    with supervised([*link, str(port)], log, environment, temporary=home) as superlink:
        _wait(superlink, lambda: _listening(port))
        with supervised(["flwr", "run", *arguments, "--stream"], log, environment) as submitted:
            _wait(submitted, ended)


def has_ended(journal: Journal) -> bool:
    """Whether the journal's unread entries say that the run has finished or failed."""
    return any(isinstance(entry, Done | Failure) for entry in journal.news())


def _gpu_share(plan: Plan, nodes: int) -> float:
    if not plan.device.startswith("cuda"):
        return 0
    import torch

    return 1 / -(-nodes // torch.cuda.device_count())


def _wait(process: subprocess.Popen[bytes], condition: Callable[[], bool]) -> None:
    while process.poll() is None and not condition():
        time.sleep(0.1)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def check(resources: Resources) -> None:
    """Raise an InputError if the resources are impossible, or the cluster does not answer."""
    if resources.cpus < 1 or (resources.gpus or 0) < 0:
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
