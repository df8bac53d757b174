"""Ask real sites, which may be away, or may not have approved the study yet."""

import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from flwr.app import Message
from flwr.serverapp import Grid
from msgspec.structs import replace

from fedfair.base import flower_api
from fedfair.config.experiment import Experiment
from fedfair.config.privacy import FEWEST_SITES
from fedfair.deploy.board import Standing, post
from fedfair.errors import InputError, RunError
from fedfair.protocol import messages
from fedfair.protocol.jobs import ALL_ROWS
from fedfair.protocol.messages import Answer, Body, Brief, SignedKey
from fedfair.runs.journal import Notice
from fedfair.runs.plan import Plan

from .transport import Transport, named

POLL_SECONDS = 0.1  # Flower's own `send_and_receive` sleeps for 3
LOOK_SECONDS = 1  # between looks at who is online, and between asking a site that has not approved
BODY_SECONDS = 5  # for a reply that has begun to arrive; doubled at each loss, for slow links
MOST_CRASHES = 3  # of a site's node, on one request


class Sent(NamedTuple):
    """A request that a site has not answered yet."""

    message_id: str
    joined_at: str  # a node that has joined again since then has forgotten the message


class Delay(NamedTuple):
    """What to say of a site that the run waits for."""

    begun: str
    over: str
    late: str


JOIN = Delay(
    "",
    "has joined",
    (
        "Away for over {wait:g} s: {sites}. Once all have joined, repeat the command to resume "
        "the run. {instead}"
    ),
)
APPROVE = Delay(
    " to approve the study, with `fedfair deploy approve`",
    "has approved the study",
    (
        "The study is not approved at {sites}. Repeat the command after `fedfair deploy approve` "
        "there. {instead}"
    ),
)


class RealSites(Transport):
    """The transport to real sites, which waits for those that are away or have yet to approve.

    A site is known by the name that its key was admitted under, not by what it says. It gives the
    same answer to a repeated request, so sending one again applies no step twice.
    """

    def __init__(self, grid: Grid, plan: Plan) -> None:
        assert plan.deployment
        experiment = plan.experiment.model_dump_json(exclude={"data": {"path"}})
        keys = {name: plan.deployment.keys[name] for name in plan.parties}
        super().__init__(
            grid, plan, Brief(plan.deployment.run, experiment, keys, plan.deployment.as_audited)
        )
        out = plan.folder.path.parent if plan.deployment.as_audited else plan.folder.path
        about = plan.deployment.run, str(out), plan.scratch, plan.parties
        self._standing = Standing(*about, finished=bool(plan.folder.read_manifest().get("tables")))
        self._patience = BODY_SECONDS
        self._wait, self._since = plan.deployment.wait, dict[tuple[str, Delay], float]()

    def ask(self, body: Body) -> dict[str, Answer]:
        self._post(stage=_stage(body, self._plan.experiment))
        try:
            return super().ask(body)
        except (InputError, RunError) as error:
            self._post(fault=str(error))
            raise

    def _gather(self, body: Body) -> dict[str, Answer]:
        replies, answers = self._replies_with_keys(body), {}
        opened = self._open([([name], reply) for name, reply in replies.items()])
        for name, by_party in zip(replies, opened, strict=True):
            ((claimed, answers[name]),) = by_party.items()
            if claimed != name:
                raise RunError(f"The key admitted as '{name}' has joined as '{claimed}'.")
        if isinstance(body, messages.Close):
            self._plan.folder.forget_secret()
            self._post(finished=True)
        return answers

    def _post(self, **changes: Any) -> None:
        """For `fedfair deploy status`."""
        assert self._plan.deployment
        before, self._standing = self._standing, replace(self._standing, **changes)
        if self._plan.deployment.board and self._standing != before:
            post(Path(self._plan.deployment.board), self._standing)

    def _explain(self, parties: list[str], reply: Message) -> str:
        cause = f"Flower's error {reply.error.code}. Its node.log has the cause."
        return f"Site '{parties[0]}' failed with {cause}"

    def _replies_with_keys(self, body: Body) -> dict[str, Message]:
        """Under masks, a site that has no key for the run replies with a new one.

        Masks cancel only under one set of keys. So if some sites have lost theirs, the request goes
        out with none, which has every site make one, and then goes out with those.
        """
        keyless: list[str] = []
        for _ in range(2 * MOST_CRASHES + 1):
            replies, new = self._replies(body), {}
            for name, reply in list(replies.items()):
                if reply.has_error() and reply.error.code == messages.NEW_KEY:
                    new[name] = msgspec.json.decode(str(reply.error.reason), type=SignedKey)
                    del replies[name]
            if not new or any(reply.has_error() for reply in replies.values()):
                return replies
            keyless = list(new) if self._run_keys or replies else keyless
            self._run_keys = {} if replies else new
        who = named(keyless, "site", "sites")
        raise RunError(f"The node of {who} keeps stopping. Its node.log has the cause.")

    def _replies(self, body: Body) -> dict[str, Message]:
        """Asks again for as long as a lost site may come back, or one may yet approve."""
        sites, restarts = self._plan.parties, dict.fromkeys(self._plan.parties, 0)
        replies: dict[str, Message] = {}
        sent: dict[str, Sent] = {}
        unapproved: set[str] = set()
        while waiting := [name for name in sites if name not in replies]:
            if not self._plan.alive("launcher"):
                raise RunError("The command that started the run has ended.")
            online: dict[str, Any] = {
                n.name: n for n in self._grid.get_nodes() if n.name in waiting
            }
            delays = {name: APPROVE for name in waiting if name in unapproved}
            self._note_delays(delays | {name: JOIN for name in waiting if name not in online})
            for name in online.keys() & sent:
                if sent[name].joined_at != online[name].last_activated_at:
                    del sent[name]
                    restarts[name] += name not in unapproved
                if restarts[name] >= MOST_CRASHES:
                    raise RunError(f"Site '{name}' keeps stopping. Its node.log has the cause.")
            sent |= self._send(body, [node for name, node in online.items() if name not in sent])
            for name, reply in self._arrivals(sent):
                code = reply.error.code if reply.has_error() else None
                if code == messages.UNAPPROVED:
                    unapproved.add(name)
                elif code in flower_api.LOST:
                    self._patience *= 2
                else:
                    replies[name] = reply
            approved = {*self._standing.approved} - unapproved | {*replies}
            self._post(approved=sorted(approved))
            if not sent and len(replies) < len(sites):
                time.sleep(LOOK_SECONDS)
        self._note_delays({})
        return {name: replies[name] for name in sites}

    def _send(self, body: Body, nodes: list[Any]) -> dict[str, Sent]:
        asked = [self._message(body, node.node_id, [node.name]) for node in nodes]
        ids = zip(nodes, self._grid.push_messages(asked) if asked else (), strict=True)
        return {node.name: Sent(id_, node.last_activated_at) for node, id_ in ids if id_}

    def _arrivals(self, sent: dict[str, Sent]) -> Iterator[tuple[str, Message]]:
        """Until it is time to look at the nodes again. Each is taken out of `sent`."""
        until = time.monotonic() + LOOK_SECONDS
        while sent and time.monotonic() < until:
            time.sleep(POLL_SECONDS)
            flower_api.await_bodies(self._patience)
            askees = {each.message_id: name for name, each in sent.items()}
            for reply in self._grid.pull_messages(list(askees)):
                del sent[name := askees[reply.metadata.reply_to_message_id]]
                yield name, reply

    def _note_delays(self, awaited: dict[str, Delay]) -> None:
        now, journal = time.monotonic(), self._plan.journal
        for name, delay in self._since.keys() - awaited.items():
            if name not in awaited or delay is JOIN:
                journal.post(Notice(f"Site '{name}' {delay.over}."))
        for name, delay in (each for each in awaited.items() if each not in self._since):
            journal.post(Notice(f"Waiting up to {self._wait:g} s for site '{name}'{delay.begun}."))
        self._since = {each: self._since.get(each, now) for each in awaited.items()}
        for delay in (JOIN, APPROVE):
            late = [
                n
                for (n, d), since in self._since.items()
                if d is delay and now - since > self._wait
            ]
            if late:
                sites, instead = named(late, "site", "sites"), self._going_on_without(late)
                raise RunError(
                    delay.late.format(wait=self._wait, sites=sites, instead=instead).strip()
                )

    def _going_on_without(self, sites: list[str]) -> str:
        """What to do if they are gone for good."""
        experiment = self._plan.experiment
        fewest = 2 if experiment.mode.offers("single updates") else FEWEST_SITES
        if len(self._plan.parties) - len(sites) < fewest:
            return ""
        if experiment.mode.budget:
            return "To go without a site, name the others as data.parties, in a new run."
        option = shlex.quote(",".join([*experiment.left, *sites]))
        return f"If a site is gone for good, add --leave {option}: the rest then approve going on."


def _stage(body: Body, experiment: Experiment) -> str:
    if isinstance(body, messages.RoundRequest) and not experiment.score:
        first = min(body.tasks, key=lambda task: task.round)
        of = (
            " of the final model"
            if first.job.seed == ALL_ROWS
            else " of a what-if" * bool(first.job.without)
        )
        return f"after round {min(first.round, experiment.rounds)} of {experiment.rounds}{of}"
    if isinstance(body, messages.Hello | messages.Scales):
        return "at the check of the sites"
    return "at the verdicts" if isinstance(body, messages.Close) else "at the measurements"
