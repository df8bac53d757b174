"""Ask every real site one thing, and ask again for as long as a lost one may come back."""

import time
from typing import Any, NamedTuple

from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedfair import __version__, wire
from fedfair.errors import InputError, RunError
from fedfair.journal import Notice
from fedfair.plan import Plan
from fedfair.wire import A

from .exchange import MESSAGE_TYPES

POLL_SECONDS = 0.25  # Flower's own `send_and_receive` sleeps for 3
MOST_CRASHES = 3  # of a site's process, on one request
LOST = (
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
    ErrorCode.NODE_UNAVAILABLE,
)


class Sent(NamedTuple):
    message_id: str
    joined_at: str  # a node that has joined again since then has forgotten the message


class SiteExchange:
    """A site is known by the name that its key was admitted under, not by what it says.

    It gives the same answer to a repeated request, so sending one again applies no step twice.
    """

    def __init__(self, grid: Grid, plan: Plan) -> None:
        assert plan.deployment
        self._grid, self._plan, self._wait = grid, plan, plan.deployment.wait
        experiment = plan.experiment.model_dump_json(exclude={"data": {"path"}})
        self._brief = wire.Brief(plan.deployment.run, experiment)
        self._away_since: dict[str, float] = {}

    def greet(self) -> dict[str, wire.Introduction]:
        return self.ask(wire.Hello(), wire.Introduction)

    def ask(self, body: wire.Hello | wire.Round | wire.Close, kind: type[A]) -> dict[str, A]:
        replies = self._gather(body)
        if errors := {name: reply.error for name, reply in replies.items() if reply.has_error()}:
            refused = all(error.code == wire.SITE_REFUSED for error in errors.values())
            lines = [_explain(name, error) for name, error in errors.items()]
            raise (InputError if refused else RunError)("\n".join(lines))
        answers = {}
        for name, reply in replies.items():
            ((claimed, answers[name]),) = wire.unpack_answers(reply.content, kind).items()
            if claimed != name:
                raise RunError(f"The key admitted as '{name}' has joined as '{claimed}'.")
        return answers

    def _gather(self, body: wire.Hello | wire.Round | wire.Close) -> dict[str, Message]:
        content = wire.pack(wire.Request(__version__, self._brief, body))
        sites, crashes = self._plan.parties, dict.fromkeys(self._plan.parties, 0)
        replies: dict[str, Message] = {}
        sent: dict[str, Sent] = {}
        while waiting := [name for name in sites if name not in replies]:
            if not self._plan.alive("launcher"):
                raise RunError("The command that started the run has ended.")
            online: dict[str, Any] = {node.name: node for node in self._grid.get_nodes()}
            self._note_absences([name for name in waiting if name not in online])
            for name in filter(online.__contains__, waiting):
                node = online[name]
                if name not in sent or sent[name].joined_at != node.last_activated_at:
                    message = Message(content, node.node_id, MESSAGE_TYPES[type(body)])
                    for message_id in filter(None, self._grid.push_messages([message])):
                        sent[name] = Sent(message_id, node.last_activated_at)
            time.sleep(POLL_SECONDS)
            askees = {each.message_id: name for name, each in sent.items()}
            for reply in self._grid.pull_messages(list(askees)) if askees else ():
                name = askees[reply.metadata.reply_to_message_id]
                del sent[name]
                code = reply.error.code if reply.has_error() else None
                crashes[name] += code == ErrorCode.CLIENT_APP_CRASHED
                crashed = code == ErrorCode.CLIENT_APP_CRASHED and crashes[name] < MOST_CRASHES
                if not (crashed or code in LOST):
                    replies[name] = reply
        return {name: replies[name] for name in sites}

    def _note_absences(self, away: list[str]) -> None:
        now, journal = time.monotonic(), self._plan.journal
        for name in self._away_since.keys() - away:
            journal.post(Notice(f"Site '{name}' has joined."))
        for name in (name for name in away if name not in self._away_since):
            journal.post(Notice(f"Waiting up to {self._wait:g} s for site '{name}'."))
        self._away_since = {name: self._away_since.get(name, now) for name in away}
        if gone := [name for name, since in self._away_since.items() if now - since > self._wait]:
            names = ", ".join(f"'{name}'" for name in gone)
            raise RunError(
                f"Away for over {self._wait:g} s: site{'s' * (len(gone) > 1)} {names}. "
                "Once all have joined, repeat the command to resume the run."
            )


def _explain(site: str, error: Error) -> str:
    """Only our own errors are known to hold none of the site's data."""
    if error.code in (wire.PARTY_FAILED, wire.SITE_REFUSED):
        return str(error.reason)
    return f"Site '{site}' failed with Flower's error {error.code}. Its node.log has the cause."
