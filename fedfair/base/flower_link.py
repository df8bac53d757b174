"""Connects a site's node to Flower's SuperLink, with the deadlines and keepalives that it lacks.

This module and `flower_api` hold every use of Flower's internal API. This one is for Flower 1.39.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from flwr.app import Message

from fedfair.base.flower_api import BACKOFF_SECONDS, identify, number

OUTAGE_SECONDS = 20  # for which a node tries a call again, before it ends
PING_SECONDS = 10  # of silence before a ping, and again before the connection is given up
CALL_SECONDS = 20
CHUNK_SECONDS = 300  # for 5 MB of a message's body, on a slow link that is still alive
WRONG_CLOCK = "Invalid timestamp"  # Flower's words, to which our SuperLink adds its own time


class LinkLostError(Exception):
    """The link failed while a request may have been on its way, so the node must join again."""


class ClockError(Exception):
    """The SuperLink refuses the node, whose clock is this many seconds `ahead` of its own."""

    def __init__(self, ahead: float) -> None:
        super().__init__(ahead)
        self.ahead = ahead


class Fleet:
    """A node's side of the SuperLink's port for sites. It has no way to fetch a bundle."""

    def __init__(self, calls: tuple[Any, ...]) -> None:
        self.node, self._receive, self._send, _, _, self._pull, self._push, self._confirm = calls

    def serve(self, answer: Callable[[Message], Message]) -> bool:
        """Answer one message, if there is any. One whose run has ended is dropped."""
        from flwr.supercore.inflatable import inflatable_utils as objects
        from flwr.supercore.run import RunNotRunningException

        with suppress(RunNotRunningException, objects.ObjectPullError, objects.ObjectPushError):
            if not (received := self._receive()):
                return False
            run, tree = received[0].metadata.run_id, received[1]
            identify(run, self.node)
            message = objects.pull_and_inflate_object_from_tree(
                tree,
                partial(self._pull, run),
                partial(self._confirm, run),
                return_type=Message,
                initial_backoff=BACKOFF_SECONDS,
            )
            number(message, tree.object_id)
            self._reply(run, answer(message))
        return True

    def _reply(self, run: int, reply: Message) -> None:
        from flwr.supercore.inflatable import inflatable_object as trees
        from flwr.supercore.inflatable.inflatable_utils import push_objects

        number(reply, reply.object_id)
        with trees.no_object_id_recompute():
            wanted, session = self._send(reply, trees.get_object_tree(reply), 0.0)
            push = partial(self._push, run, session)
            push_objects(trees.get_all_nested_objects(reply), push, object_ids_to_push=wanted)


@contextmanager
def fleet(address: str, authority: bytes, key: Any, left: int | None) -> Iterator[Fleet]:
    """Connect to the SuperLink as the node that has this private `key`.

    `left` is the node's earlier id, if it stopped without signing off. That id is deactivated
    first, since Flower would otherwise keep the node out for a minute.

    Raises:
        LinkLostError: The SuperLink does not answer.
        ClockError: It refuses the node, because their clocks differ.
    """
    import grpc
    from flwr.client.grpc_rere_client import connection

    keys = key, key.public_key()
    vars(connection)["create_channel"] = _channel
    with _channel(address, False, authority, [connection.NodeAuthClientInterceptor(*keys)]) as link:
        try:  # with no id this does nothing, but for trying the link and the clock
            connection.FleetStub(link).DeactivateNode(
                connection.DeactivateNodeRequest(node_id=left or 0)
            )
        except grpc.RpcError as error:
            if _is_silence(error):
                raise LinkLostError from error
            if (theirs := error.details().removeprefix(f"{WRONG_CLOCK} at ")) != error.details():
                ahead = datetime.now(UTC) - datetime.fromisoformat(theirs)
                raise ClockError(ahead.total_seconds()) from error
    with connection.grpc_request_response(
        address, False, _retrying(), root_certificates=authority, authentication_keys=keys
    ) as calls:
        yield Fleet(calls)


def prepare_superlink() -> None:
    """Let nodes ping the SuperLink of this process, and have it tell its time to a wrong clock."""
    import grpc
    from flwr.server.superlink.fleet.grpc_rere import node_auth_server_interceptor as checks

    server, refusal = grpc.server, checks._unary_unary_rpc_terminator

    def pingable(*arguments: Any, options: Any = (), **more: Any) -> Any:
        allowed = {
            "grpc.http2.min_ping_interval_without_data_ms": 500 * PING_SECONDS,
            "grpc.keepalive_permit_without_calls": 1,
        }
        return server(*arguments, options=list((dict(options) | allowed).items()), **more)

    def timed(message: str, *more: Any) -> Any:
        time = f" at {datetime.now(UTC).isoformat()}"
        return refusal(message + time * (message == WRONG_CLOCK), *more)

    grpc.server, vars(checks)["_unary_unary_rpc_terminator"] = pingable, timed


def _channel(
    server_address: str, insecure: bool, root_certificates: bytes, interceptors: Any, **unused: Any
) -> Any:
    """In place of Flower's `create_channel`. It is always TLS."""
    import grpc
    from flwr.supercore.grpc import GRPC_MAX_MESSAGE_LENGTH

    class Deadlines(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
            seconds = CHUNK_SECONDS if details.method.endswith("Object") else CALL_SECONDS
            call = continuation(details._replace(timeout=details.timeout or seconds), request)
            # The SuperLink hands a request out once, so trying again could miss it for good.
            if details.method.endswith("/PullMessages") and _is_silence(call):
                raise LinkLostError(call.details())
            return call

    options = {
        "grpc.max_send_message_length": GRPC_MAX_MESSAGE_LENGTH,
        "grpc.max_receive_message_length": GRPC_MAX_MESSAGE_LENGTH,
        "grpc.keepalive_time_ms": 1000 * PING_SECONDS,
        "grpc.keepalive_timeout_ms": 1000 * PING_SECONDS,
        "grpc.http2.ping_timeout_ms": 1000 * PING_SECONDS,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
    trusted = grpc.ssl_channel_credentials(root_certificates)
    channel = grpc.secure_channel(server_address, trusted, list(options.items()))
    return grpc.intercept_channel(channel, *interceptors, Deadlines())


def _is_silence(call: Any) -> bool:
    import grpc

    return call.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def _retrying() -> Any:
    """Flower's own backs off for ever longer, and interrupts the process if it is turned away."""
    import grpc
    from flwr.supercore.retry import RetryInvoker, constant
    from flwr.supercore.run import RunNotRunningException

    def is_final(error: Any) -> bool:
        if error.code() == grpc.StatusCode.PERMISSION_DENIED:
            raise RunNotRunningException
        return bool(error.code() != grpc.StatusCode.UNAVAILABLE)

    return RetryInvoker(constant, grpc.RpcError, None, OUTAGE_SECONDS, should_giveup=is_final)
