"""A client for the SuperLink's control port, which only the coordinator's machine can reach."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from fedfair.base.flower_api import ControlPort, control_port
from fedfair.deploy.credentials import read_public_key
from fedfair.deploy.folders import FederationFolder
from fedfair.engines.runtime import unproxied_loopback


class UnreachableError(Exception):
    """The SuperLink is not running, or not yet."""


class Control:
    """Tells a running SuperLink which sites to accept, and starts runs on it.

    Each method raises `UnreachableError` if the SuperLink does not answer.
    """

    def __init__(self, folder: FederationFolder) -> None:
        self._folder = folder
        os.environ.update(unproxied_loopback())

    def nodes(self) -> dict[str, Any]:
        """Flower's record of each registered node, by the name of its site."""
        with self._port() as port:
            return {node.name: node for node in port.nodes() if node.status != "unregistered"}

    def match_admitted(self) -> list[str]:
        """Register the admitted keys and no others. Returns the sites whose key was struck off."""
        keys = {
            name: read_public_key(path)[0].public_bytes(
                Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
            )
            for name, path in self._folder.admitted().items()
        }
        with self._port() as port:
            for node in (known := port.nodes()):
                if node.status != "unregistered" and keys.get(node.name) != node.public_key:
                    port.unregister(node.node_id)
            for name, key in keys.items():
                if all(node.public_key != key for node in known):
                    port.register(name, key)
        struck_off = {node.public_key for node in known if node.status == "unregistered"}
        return [name for name, key in keys.items() if key in struck_off]

    def start(self, app: Path) -> int:
        """Submit the Flower app in the folder `app`, and return Flower's number for the run."""
        with self._port() as port:
            return port.start(app)

    @contextmanager
    def _port(self) -> Iterator[ControlPort]:
        address = f"127.0.0.1:{self._folder.settings().control_port}"
        try:
            with control_port(address, self._folder.authority.read_bytes()) as port:
                yield port
        except httpx.TransportError as error:
            raise UnreachableError from error
