"""The local engine's worker processes, and the pipes by which the main process directs them.

A worker either trains whole jobs by itself, or acts as a node that hosts some of the parties.
"""

import gc
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import msgspec
from flwr.app import Error, Message, MessageType
from flwr.clientapp import ClientApp
from msgspec import Struct

from fedfair.base import flower_api
from fedfair.base.files import writing
from fedfair.base.processes import DISK_FULL, HELPER, YOUNG_OBJECTS, child, failure
from fedfair.base.registry import CLIENT_APP, load_object
from fedfair.engines.grid import FIRST_NODE, LocalGrid, serve
from fedfair.errors import DiskFullError, InputError, RunError
from fedfair.models.backends.device import use_card
from fedfair.protocol import messages as wire


class Train(Struct, tag=True):
    """An order to train any of these jobs that no other process has claimed."""

    plan: str
    jobs: str


class ForwardedRequest(Struct, tag=True):
    """An order to answer one of the server's requests, as one of several nodes."""

    node: int
    nodes: int
    kind: str
    request: bytes


class UseCard(Struct, tag=True):
    """An order to train on this GPU from then on."""

    card: str


Order = Train | ForwardedRequest | UseCard


class HelperReply(Struct):
    """A worker's reply to an order: its parties' encoded answers, or an error's code and reason."""

    answers: bytes = b""
    error: tuple[int, str] | None = None


class Helper:
    """The main process's handle on one worker process."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def begin(self, order: Order) -> None:
        """Send the worker an order, without waiting for it to be done."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `end` says how it died
            _write(self._process.stdin, order)

    def end(self) -> HelperReply:
        """Wait for the worker's reply, or raise a RunError if it has died."""
        assert self._process.stdout
        if said := _read(self._process.stdout):
            return msgspec.msgpack.decode(said, type=HelperReply)
        raise failure(self._process.wait())

    def dismiss(self) -> None:
        """Stop the worker early, to free its memory for writing the report."""
        self._process.terminate()


@contextmanager
def helpers(count: int) -> Iterator[list[Helper]]:
    """Start that many worker processes, which end when the block does."""
    with ExitStack() as stack:
        yield [Helper(stack.enter_context(child(HELPER, talks=True))) for _ in range(count)]


def deal_cards(others: Sequence[Helper], cards: Sequence[str]) -> None:
    """Give each worker a GPU, in turn. The first card is this process's own.

    Raises:
        InputError: If a worker cannot use its card.
    """
    for at, helper in enumerate(others, 1):
        helper.begin(UseCard(cards[at % len(cards)]))
    for said in [helper.end() for helper in others]:
        if said.error:
            raise InputError(said.error[1])


class SharedGrid(LocalGrid):
    """A grid whose first node is in this process, and whose others are worker processes."""

    def __init__(self, client_app: ClientApp, others: list[Helper]) -> None:
        super().__init__(client_app, len(others) + 1)
        self._others = dict(enumerate(others, FIRST_NODE + 1))

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        asked = {each.metadata.dst_node_id: each for each in messages}
        away = {node: asked.pop(node) for node in self._others if node in asked}
        for node, message in away.items():
            flower_api.number(message, f"node {node}")
            kind, request = message.metadata.message_type, wire.packed(message.content)
            self._others[node].begin(ForwardedRequest(node, len(self._others) + 1, kind, request))
        replies = list(super().send_and_receive(asked.values()))
        for node, message in away.items():
            said = self._others[node].end()
            content = Error(*said.error) if said.error else wire.holding(said.answers)
            replies.append(Message(content, reply_to=message))
            if message.metadata.message_type == MessageType.EVALUATE:  # which closes a run
                self._others[node].dismiss()
        return replies


def _write(pipe: IO[bytes], value: Struct) -> None:
    data = msgspec.msgpack.encode(value)
    pipe.writelines([len(data).to_bytes(8), data])
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes:
    """Nothing, if the other end has gone."""
    data = pipe.read(size := int.from_bytes(pipe.read(8)))
    return data if len(data) == size else b""


def _help() -> None:
    # Whatever a user's code prints must not pass for an answer.
    answers, orders = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[bytes]()
    os.dup2(2, 1)

    def listen() -> None:
        with os.fdopen(0, "rb") as pipe:
            while order := _read(pipe):
                orders.put(order)
        os._exit(0)  # the parent has finished, or died

    threading.Thread(target=listen, daemon=True).start()
    app, grid = load_object(CLIENT_APP), None
    gc.set_threshold(YOUNG_OBJECTS)
    gc.freeze()  # so that no collection walks the libraries
    while True:
        order, said = msgspec.msgpack.decode(orders.get(), type=Order), HelperReply()
        if isinstance(order, Train):
            serve(order.plan, order.jobs)
        elif isinstance(order, UseCard):
            try:
                use_card(order.card)
            except InputError as error:
                said.error = 0, str(error)
        else:
            grid = grid or LocalGrid(app, order.nodes)
            asked = Message(wire.holding(order.request), order.node, order.kind)
            (reply,) = grid.send_and_receive([asked])
            if reply.has_error():
                said.error = reply.error.code, str(reply.error.reason)
            else:
                said.answers = wire.packed(reply.content)
            wire.empty(asked, reply)
        _write(answers, said)


if __name__ == "__main__":
    try:
        with writing():
            _help()
    except DiskFullError:
        os._exit(DISK_FULL)
    except (InputError, RunError):
        os._exit(1)  # the run's journal has the message
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
