"""Ask every party one thing, and get every answer or stop."""

import time

from flwr.app import Message
from flwr.serverapp import Grid

from fedfair import __version__, wire
from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.plan import Plan
from fedfair.wire import A

JOIN_SECONDS = 120
MESSAGE_TYPES = {wire.Hello: "query", wire.Round: "train", wire.Close: "evaluate"}


class Exchange:
    """The nodes of a run. A real node is one party; a simulated one may host several."""

    def __init__(self, grid: Grid, plan: Plan) -> None:
        self._grid, self._plan = grid, plan
        self._hosted: dict[int, list[str]] = {}

    def greet(self) -> dict[str, wire.Introduction]:
        """Wait for every party; nodes register while the server is already running."""
        found: dict[str, wire.Introduction] = {}
        deadline = time.monotonic() + JOIN_SECONDS
        while absent := [name for name in self._plan.parties if name not in found]:
            if new := [node for node in self._grid.get_node_ids() if node not in self._hosted]:
                for node, answers in self._send(wire.Hello(), new, wire.Introduction).items():
                    self._hosted[node] = list(answers)
                    found |= answers
                deadline = time.monotonic() + JOIN_SECONDS
            elif time.monotonic() > deadline:
                raise RunError(f"No node joined for {_parties(absent)}.")
            else:
                time.sleep(0.1)
        return {name: found[name] for name in self._plan.parties}

    def ask(self, body: wire.Round | wire.Close, kind: type[A]) -> dict[str, A]:
        """The answers in party-name order, so that sums never depend on who was quickest."""
        nodes = [node for node, parties in self._hosted.items() if parties]
        replies = self._send(body, nodes, kind).values()
        answers = {name: answer for reply in replies for name, answer in reply.items()}
        if absent := [name for name in self._plan.parties if name not in answers]:
            raise RunError(f"No answer from {_parties(absent)}.")
        return {name: answers[name] for name in (*self._plan.parties, POOLED) if name in answers}

    def _send(
        self, body: wire.Hello | wire.Round | wire.Close, nodes: list[int], kind: type[A]
    ) -> dict[int, dict[str, A]]:
        content = wire.pack(wire.Request(__version__, str(self._plan.path), body))
        messages = {node: Message(content, node, MESSAGE_TYPES[type(body)]) for node in nodes}
        replies = list(self._grid.send_and_receive(messages.values()))
        # An error about a lost node comes from the SuperLink, so only this id tells whose it is.
        askees = {message.metadata.message_id: node for node, message in messages.items()}
        by_node = {}
        for reply in replies:
            node = askees[reply.metadata.reply_to_message_id]
            if reply.has_error():
                if reply.error.code == wire.PARTY_FAILED:
                    raise RunError(reply.error.reason)
                who = _parties(self._hosted[node]) if node in self._hosted else "a joining party"
                raise RunError(f"The node of {who} failed: {reply.error.reason}")
            by_node[node] = wire.unpack_answers(reply.content, kind)
        return by_node


def _parties(names: list[str]) -> str:
    return ("party " if len(names) == 1 else "parties ") + ", ".join(f"'{n}'" for n in names)
