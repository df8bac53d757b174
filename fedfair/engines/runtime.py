"""Sets up what Flower's own commands need: an environment, a connection file and an app folder."""

import os
import socket
import sysconfig
from pathlib import Path

import tomli_w

from fedfair import __version__
from fedfair.base.registry import CLIENT_APP, SERVER_APP

CLIENTS_VARIABLE = "FEDFAIR_RAY_CLIENTS"  # the most that a run may have at once
OUTCOME_VARIABLE = "FEDFAIR_OUTCOME"  # a journal, in which `flwr run` is to say how it ended
# Everything in Flower that would otherwise call out.
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def flower_environment(home: Path) -> dict[str, str]:
    """Environment variables that keep Flower offline, with its state under `home`."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return OFFLINE | unproxied_loopback() | {"FLWR_HOME": str(home), "PATH": path}


def unproxied_loopback() -> dict[str, str]:
    """Environment variables that keep traffic to this machine from going through HTTP_PROXY."""
    names = "no_proxy", "NO_PROXY", "no_grpc_proxy"
    hosts = [host for name in names for host in os.environ.get(name, "").split(",") if host]
    direct = "*" if "*" in hosts else ",".join(dict.fromkeys([*hosts, "127.0.0.1", "localhost"]))
    return dict.fromkeys(names, direct)


def free_port() -> int:
    """A loopback port that is free at this moment."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write_connection(home: Path, name: str, port: int, authority: Path | None = None) -> None:
    """Make the SuperLink on this loopback port the default of `flwr run`."""
    trust = {"root-certificates": str(authority)} if authority else {"insecure": True}
    home.mkdir(exist_ok=True)
    links = {"default": name, name: {"address": f"127.0.0.1:{port}", **trust}}
    (home / "config.toml").write_text(tomli_w.dumps({"superlink": links}), encoding="utf-8")


def write_app(folder: Path, plan: Path, client: str = CLIENT_APP) -> None:
    """A Flower app that is only configuration: the code comes from the install."""
    app = {
        "publisher": "fedfair",
        "components": {"serverapp": SERVER_APP, "clientapp": client},
        "config": {"plan": str(plan)},
    }
    project = {"name": "fedfair", "version": __version__, "description": "", "license": "MIT"}
    folder.mkdir(exist_ok=True)
    text = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
    (folder / "pyproject.toml").write_text(text, encoding="utf-8")
