"""Ask every party one thing, and get every answer or stop."""

import secrets
import time
from abc import ABC, abstractmethod

from flwr.app import Message
from flwr.serverapp import Grid

from fedfair import __version__
from fedfair.base.text import listed
from fedfair.data.rows import POOLED
from fedfair.errors import InputError, RunError
from fedfair.protocol import messages
from fedfair.protocol.messages import Answer, Body, Brief, SignedKey
from fedfair.runs.plan import Plan

MESSAGE_TYPES = {messages.RoundRequest: "train", messages.Close: "evaluate"}
JOIN_SECONDS = 120


class Transport(ABC):
    """Sends a request to every party through Flower's grid, and collects the answers.

    Each node gets a request of its own, with nothing in it for another node's parties.
    """

    def __init__(self, grid: Grid, plan: Plan, told: str | Brief) -> None:
        self._grid, self._plan, self._told, self._nonce = grid, plan, told, b""
        self._run_keys: dict[str, SignedKey] = {}

    def ask(self, body: Body) -> dict[str, Answer]:
        """Return every party's answer, in name order, so that no sum depends on who was quickest.

        Raises:
            RunError: If a party fails or does not answer.
            InputError: If the only failures are sites that refuse.
        """
        self._nonce = secrets.token_bytes(16)
        answers = self._gather(body)
        if absent := [name for name in self._plan.parties if name not in answers]:
            raise RunError(f"No answer from {named(absent, 'party', 'parties')}.")
        return {name: answers[name] for name in (*self._plan.parties, POOLED) if name in answers}

    @abstractmethod
    def _gather(self, body: Body) -> dict[str, Answer]: ...

    @abstractmethod
    def _explain(self, parties: list[str], reply: Message) -> str:
        """For an error that is not one of ours, which alone are known to hold no data."""

    def _message(self, body: Body, node: int, parties: list[str]) -> Message:
        request = messages.Request(
            __version__, self._told, messages.addressed(body, parties), self._nonce, self._run_keys
        )
        return Message(messages.pack(request), node, MESSAGE_TYPES.get(type(body), "query"))

    def _open(self, replies: list[tuple[list[str], Message]]) -> list[dict[str, Answer]]:
        if failed := [(parties, reply) for parties, reply in replies if reply.has_error()]:
            ours = messages.PARTY_FAILED, messages.SITE_REFUSED
            lines = (
                str(r.error.reason) if r.error.code in ours else self._explain(p, r)
                for p, r in failed
            )
            refused = all(reply.error.code == messages.SITE_REFUSED for _, reply in failed)
            raise (InputError if refused else RunError)("\n".join(dict.fromkeys(lines)))
        return [messages.unpack_answers(reply.content) for _, reply in replies]


class SimulatedNodes(Transport):
    """The transport of a simulation. Each node hosts some parties, and says which when greeted."""

    def __init__(self, grid: Grid, plan: Plan) -> None:
        super().__init__(grid, plan, str(plan.path))
        self._hosted: dict[int, list[str]] = {}

    def _gather(self, body: Body) -> dict[str, Answer]:
        if self._hosted:
            return self._send(body, [node for node, parties in self._hosted.items() if parties])
        # Nodes register while the server is already running.
        found, deadline = dict[str, Answer](), time.monotonic() + JOIN_SECONDS
        while absent := [name for name in self._plan.parties if name not in found]:
            if new := [node for node in self._grid.get_node_ids() if node not in self._hosted]:
                found |= self._send(body, new)
                deadline = time.monotonic() + JOIN_SECONDS
            elif time.monotonic() > deadline:
                raise RunError(f"No node joined for {named(absent, 'party', 'parties')}.")
            else:
                time.sleep(0.1)
        return found

    def _send(self, body: Body, nodes: list[int]) -> dict[str, Answer]:
        sent = {node: self._message(body, node, self._hosted.get(node, [])) for node in nodes}
        replies = list(self._grid.send_and_receive(sent.values()))
        # An error about a lost node comes from the SuperLink, so only this id tells whose it is.
        askees = {message.metadata.message_id: node for node, message in sent.items()}
        by_node = {askees[reply.metadata.reply_to_message_id]: reply for reply in replies}
        opened = self._open(
            [(self._hosted.get(node, []), reply) for node, reply in by_node.items()]
        )
        messages.empty(*sent.values(), *replies)
        self._hosted |= {node: list(answers) for node, answers in zip(by_node, opened, strict=True)}
        return {name: answer for answers in opened for name, answer in answers.items()}

    def _explain(self, parties: list[str], reply: Message) -> str:
        who = named(parties, "party", "parties") if parties else "a joining party"
        return f"The node of {who} failed: {reply.error.reason}"


def named(names: list[str], one: str, many: str) -> str:
    """Quote names after the right noun, `one` or `many`, as in "site 'North'"."""
    return f"{one if len(names) == 1 else many} " + listed(f"'{name}'" for name in names)
