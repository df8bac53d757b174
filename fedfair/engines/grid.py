"""A Flower Grid whose nodes are a ClientApp called in this very process."""

from collections.abc import Iterable, Mapping
from itertools import count

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from fedfair.plugins import CLIENT_APP, SERVER_APP, load_object

RUN_ID, SERVER_NODE, FIRST_NODE = 1, 1, 2


class LocalGrid(Grid):
    def __init__(self, client_app: ClientApp, nodes: int = 1) -> None:
        # Flower refuses to make a Message until its runtime has set these.
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = RUN_ID, SERVER_NODE, 1
        self._app, self._run, self._ids = client_app, Run.create_empty(RUN_ID), count()
        self._replies: dict[str, Message] = {}
        self._contexts = {
            node: Context(
                RUN_ID, node, {"partition-id": at, "num-partitions": nodes}, RecordDict(), {}
            )
            for at, node in enumerate(range(FIRST_NODE, FIRST_NODE + nodes))
        }

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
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
            vars(message.metadata)["_message_id"] = ids[-1]  # as Flower's grids do: no setter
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


def serve(run_config: Mapping[str, str]) -> None:
    """Run the ServerApp to its end against the ClientApp, both in this process."""
    context = Context(RUN_ID, SERVER_NODE, {}, RecordDict(), dict(run_config))
    load_object(SERVER_APP)(LocalGrid(load_object(CLIENT_APP)), context)
