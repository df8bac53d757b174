"""The SuperLink's control interface, on the coordinator's loopback."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
from flwr.cli.build import build_fab_from_disk
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from fedfair.deploy.credentials import read_public_key
from fedfair.deploy.folders import FederationFolder


class UnreachableError(Exception):
    """The SuperLink is not running, or not yet."""


class Control:
    def __init__(self, folder: FederationFolder) -> None:
        self._folder, self._port = folder, folder.settings().control_port

    def nodes(self) -> dict[str, Any]:
        """By site, those that are registered."""
        with self._client() as client:
            found = client.ListNodes(control.ListNodesRequest()).nodes_info
        return {node.name: node for node in found if node.status != "unregistered"}

    def match_admitted(self) -> list[str]:
        """Register the admitted keys and no others. Returns the sites whose key was struck off."""
        admitted = self._folder.admitted().items()
        keys = {name: public_key_to_bytes(read_public_key(path)[0]) for name, path in admitted}
        with self._client() as client:
            known = client.ListNodes(control.ListNodesRequest()).nodes_info
            current = [node for node in known if node.status != "unregistered"]
            for node in current:
                if keys.get(node.name) != node.public_key:
                    client.UnregisterNode(control.UnregisterNodeRequest(node_id=node.node_id))
            for name, key in keys.items():
                if all(node.public_key != key for node in known):
                    client.RegisterNode(control.RegisterNodeRequest(public_key=key, name=name))
        struck_off = {node.public_key for node in known if node.status == "unregistered"}
        return [name for name, key in keys.items() if key in struck_off]

    def start(self, app: Path) -> int:
        content = build_fab_from_disk(app)
        bundle = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        with self._client() as client:
            return client.StartRun(control.StartRunRequest(fab=bundle)).run_id

    @contextmanager
    def _client(self) -> Iterator[ControlHttpClient]:
        client = ControlHttpClient.from_server_address(
            server_address=f"127.0.0.1:{self._port}",
            insecure=False,
            root_certificates=self._folder.authority.read_bytes(),
            interceptors=[],
        )
        try:
            with closing(client):
                yield client
        except httpx.TransportError as error:
            raise UnreachableError from error
