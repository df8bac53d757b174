"""Calls to Flower's internal API, kept in one place because a new Flower may change them.

A test checks that each still has the form that is used here. Imports are inside the functions,
since those for deployment exist only in Flower 1.39.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.common.constant import ErrorCode

BACKOFF_SECONDS = 0.05  # for a message's body, which follows its head. Flower's own is 1.
LOST = (
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
    ErrorCode.NODE_UNAVAILABLE,
)


def identify(run: int, node: int) -> None:
    """Tell Flower which run and node this process is, without which it makes no Message."""
    from flwr.supercore.task_identity import TaskIdentity

    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run, node, 1


def empty_run(run: int) -> Any:
    """A blank Flower `Run` with this id, for a grid that has no SuperLink."""
    from flwr.supercore.run import Run

    return Run.create_empty(run)


def number(message: Message, message_id: str) -> None:
    """Give a message its id, as Flower's runtime would when sending it."""
    vars(message.metadata)["_message_id"] = message_id


def bagged(first: bytes, second: bytes) -> bytes:
    """Join the trees of two XGBoost models, as Flower's bagging strategy does."""
    from flwr.serverapp.strategy.strategy_utils import aggregate_bagging

    return aggregate_bagging(first, second)


def weighted_metrics(contents: list[RecordDict], weight: str) -> MetricRecord:
    """Average the replies' metrics, each weighted by its metric of the name `weight`."""
    from flwr.serverapp.strategy.strategy_utils import aggregate_metricrecords

    return aggregate_metricrecords(contents, weight)


def legacy_order(order: Any) -> RecordDict:
    """Convert the `FitIns` of Flower's older strategy API to a message's content."""
    from flwr.compat.common.recorddict_compat import fitins_to_recorddict

    return fitins_to_recorddict(order, True)


def legacy_arrays(parameters: Any) -> ArrayRecord:
    """Convert the `Parameters` of Flower's older strategy API to an `ArrayRecord`."""
    from flwr.compat.common.recorddict_compat import parameters_to_arrayrecord

    return parameters_to_arrayrecord(parameters, True)


def await_bodies(seconds: float) -> None:
    """Set how long to wait for a reply's body once its head has come. Flower waits 3 minutes."""
    from flwr.supercore.inflatable.inflatable_utils import pull_objects

    assert pull_objects.__kwdefaults__
    pull_objects.__kwdefaults__.update(initial_backoff=BACKOFF_SECONDS, max_time=seconds)


def limit_actors(most: int) -> None:
    """Cap the number of Ray actors. Flower would start as many as the cluster has room for."""
    from flwr.simulation.ray_transport import ray_actor

    room = ray_actor.pool_size_from_resources
    vars(ray_actor)["pool_size_from_resources"] = lambda resources: min(room(resources), most)


def run_superlink(accepts: Callable[[tuple[str, int], tuple[str, int]], bool]) -> None:
    """Run Flower's SuperLink here, with this process's command-line arguments.

    Its control port serves a connection only if `accepts(client, server)` is true of the two
    addresses.
    """
    import uvicorn
    from flwr.superlink.cli.flower_superlink import flower_superlink
    from uvicorn.protocols.http.h11_impl import H11Protocol

    class Guarded(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._accepted = bool(self.client and self.server and accepts(self.client, self.server))  # type: ignore[arg-type]
            if not self._accepted:
                transport.abort()

        def data_received(self, data: bytes) -> None:
            if self._accepted:
                super().data_received(data)

    uvicorn.run = partial(uvicorn.run, http=Guarded)
    flower_superlink()


class ControlPort:
    """A client of the SuperLink's control API, which admits nodes and starts runs."""

    def __init__(self, client: Any) -> None:
        from flwr.proto import control_pb2

        self._client, self._requests = client, control_pb2

    def nodes(self) -> list[Any]:
        """The registered nodes. Each has `node_id`, `name`, `status` and `public_key`, in PEM."""
        return list(self._client.ListNodes(self._requests.ListNodesRequest()).nodes_info)

    def register(self, name: str, key: bytes) -> None:
        """Admit the node that has this public key, under this name."""
        self._client.RegisterNode(self._requests.RegisterNodeRequest(public_key=key, name=name))

    def unregister(self, node: int) -> None:
        """Remove the node with this id, so that it cannot connect again."""
        self._client.UnregisterNode(self._requests.UnregisterNodeRequest(node_id=node))

    def start(self, app: Path) -> int:
        """Bundle the Flower app in this folder, start a run of it, and return the run's id."""
        from flwr.cli.build import build_fab_from_disk
        from flwr.proto.fab_pb2 import Fab

        content = build_fab_from_disk(app)
        bundle = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        return self._client.StartRun(self._requests.StartRunRequest(fab=bundle)).run_id


@contextmanager
def control_port(address: str, authority: bytes) -> Iterator[ControlPort]:
    """Connect to a SuperLink's control API over TLS, trusting the certificate `authority`."""
    from flwr.supercore.control import ControlHttpClient

    client = ControlHttpClient.from_server_address(
        server_address=address, insecure=False, root_certificates=authority, interceptors=[]
    )
    with closing(client):
        yield ControlPort(client)
