"""A Flower Grid whose nodes are a ClientApp called in this very process."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fedfair.base import flower_api
from fedfair.base.registry import CLIENT_APP, SERVER_APP, load_object

RUN_ID, SERVER_NODE, FIRST_NODE = 1, 1, 2**62  # a real node's id has up to 64 bits


class LocalGrid(Grid):
    """Flower's `Grid` interface, with each message answered at once by calling the ClientApp."""

    def __init__(self, client_app: ClientApp, nodes: int = 1) -> None:
        flower_api.identify(RUN_ID, SERVER_NODE)
        self._app, self._run, self._ids = client_app, flower_api.empty_run(RUN_ID), count()
        self._replies: dict[str, Message] = {}
        self._contexts = {
            node: Context(
                RUN_ID, node, {"partition-id": at, "num-partitions": nodes}, RecordDict(), {}
            )
            for at, node in enumerate(range(FIRST_NODE, FIRST_NODE + nodes))
        }

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(str(next(self._ids)))
            flower_api.number(message, ids[-1])
            self._replies[ids[-1]] = self._app(
                message, self._contexts[message.metadata.dst_node_id]
            )
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(id_) for id_ in message_ids if id_ in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def serve(plan: str, jobs: str = "", client_app: Any = None, grid: Grid | None = None) -> None:
    """Run the ServerApp to its end against the ClientApp, both in this process.

    Given `jobs`, it is one worker among several, and trains only those that it claims.
    """
    context = Context(RUN_ID, SERVER_NODE, {}, RecordDict(), {"plan": plan, "jobs": jobs})
    load_object(SERVER_APP)(grid or LocalGrid(client_app or load_object(CLIENT_APP)), context)
