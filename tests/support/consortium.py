"""A coordinator's and its sites' own commands, with the sites called in this process."""

from contextlib import suppress
from pathlib import Path

from flwr.app import Context, RecordDict
from sites import STUDY, Sites

import fedfair
from fedfair.base import codec
from fedfair.deploy import consent, launch
from fedfair.errors import InputError, RunError
from fedfair.protocol import messages as wire
from fedfair.protocol.sums import totals
from fedfair_strategies.server import job, loop
from fedfair_strategies.server.app import app as server_app


class Consortium(Sites):
    """`lost` maps a site to the round of training after which it answers no more."""

    def __init__(self, invoke, monkeypatch, table, study=STUDY, admitted=None):
        super().__init__(table, study)
        self._invoke, self.lost = invoke, {}
        monkeypatch.setattr(launch, "require_flower", lambda: None)
        monkeypatch.setattr(launch, "_submit", self._serve)
        monkeypatch.setattr(launch, "POLL_SECONDS", 0)
        self.command("init", "localhost")
        self.command("admit", *(f"{name}.pub" for name in admitted or self.folders))

    def command(self, *words, status=0):
        """The output of `fedfair deploy ...`, on one line."""
        ended, *said = self._invoke("deploy", *map(str, words))
        assert ended == status, said
        return " ".join("".join(said).split())

    def write_study(self, path, *words):
        ended, text, errors = self._invoke("deploy", "study", *words)
        assert ended == 0, errors
        Path(path).write_text(text)

    def ask_approval(self, *words, options=()):
        """Give the command, and have the sites approve it. Returns what each one read."""
        assert "not approved at" in self.command(*words, "--wait", 0, status=1)
        waiting = [name for name, folder in self.folders.items() if consent.waiting(folder)]
        return {name: self.command("approve", name, "--yes", *options) for name in waiting}

    def approved(self, *words, status=0):
        """The output of a command that the sites approve once it waits for them."""
        self.ask_approval(*words)
        return self.command(*words, "--wait", 0, status=status)

    def save(self, table):
        """Each site has a new extract."""
        for name, own in table.groupby("site"):
            own.to_csv(f"{name}.csv", index=False)

    def sums(self):
        """Each total that the coordinator could read: (job's key or kind of request, name, it)."""
        exchanges = {}
        for name, request, data in self.received:
            answer = codec.decode(data, dict[str, wire.Answer])[name]
            exchanges.setdefault(request.nonce, (request.body, {}))[1][name] = answer
        for body, answers in exchanges.values():
            for at, replies in enumerate(zip(*answers.values(), strict=True)):
                task = body.tasks[at] if isinstance(body, wire.RoundRequest) else None
                with suppress(ValueError):  # a site was away, so the masks stay
                    yield from ((task, name, total) for _, name, total in list(totals(replies)))

    def _serve(self, control, app, journal):
        plan = str(app.parent / "plan.msgpack")
        with suppress(InputError, RunError):  # which the journal has
            server_app(self, Context(1, 1, {}, RecordDict(), {"plan": plan}))

    def _answer(self, message, context):
        reply, name = super()._answer(message, context), self._names[context.node_id]
        tasks = getattr(wire.unpack_request(message.content).body, "tasks", ())
        if reply.has_content() and any(t.round + 1 == self.lost.get(name) for t in tasks):
            self.away.add(name)
        return reply


def rehearsal(table, out, study="study.yaml", **options):
    """The study, simulated as among sites."""
    settings = {"silos": True, **options.pop("set", {})}
    quiet = {"workers": 1, "report": False, "progress": False}
    return fedfair.audit(study, data=table, set=settings, out=out, **quiet, **options)


def stopped_rehearsal(monkeypatch, table, out, after, **options):
    """As `rehearsal`, but interrupted once its checkpoints are at that round."""
    task = job.JobRun.task

    def interrupting(self):
        if self.checkpoint.round == after and self.job.seed >= 0:
            raise RunError("interrupted")
        return task(self)

    with monkeypatch.context() as patch, suppress(RunError):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(job.JobRun, "task", interrupting)
        rehearsal(table, out, **options)
        raise AssertionError("it was not interrupted")
