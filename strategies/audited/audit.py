"""An audit that follows another's round loop: told of each round, it asks its own questions."""

import copy
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging import ERROR, INFO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flwr.app import ArrayRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid

from fedfair.analyses.base import Exchange
from fedfair.analyses.causes.influence import targets_the_pool
from fedfair.analyses.causes.sources import findings, flagged_parties
from fedfair.analyses.causes.turns import TURNS
from fedfair.analyses.outputs import ByName, Inquired, RunOutputs, Trace, file_answers
from fedfair.base import codec
from fedfair.base.arrays import undrawn
from fedfair.base.text import listed
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.data.federation import Federation
from fedfair.data.rows import Rows
from fedfair.datasets.sources import agreed_schema
from fedfair.errors import InputError
from fedfair.party.study import Study
from fedfair.protocol import apps
from fedfair.protocol.jobs import STANDALONE, Job, main_jobs
from fedfair.protocol.messages import Answer, Close, Reply, Task
from fedfair.report.answers.together import answers as worded_answers
from fedfair.report.view import report_views
from fedfair.runs.plan import Plan
from fedfair.workflow.parts import Parts
from fedfair.workflow.prepare import checked_manifest
from fedfair.workflow.publish import publish
from fedfair.workflow.result import Result

from ..server.folding import fold_round
from . import replays
from .parties import Parties
from .replies import ReplyKind

AT_SITES = (
    "Models without each party would show its update to the other sites. To allow that, pass "
    "influence=True."
)


class Watched(NamedTuple):
    """One round, kept by node until it is known which nodes are in the tables."""

    replies: dict[int, Reply]
    sources: list[int]  # the nodes without each of which the parties measured the model
    pooled: bool  # whether influence is on the pooled gap, for want of any party's own


class AppAudit:
    """The audit of one run of an app, which `Audited` tells of each round.

    Each round calls `before`, `replay` and `after`, in that order. `conclude` follows the last.
    """

    def __init__(
        self,
        strategy: Any,
        experiment: Experiment,
        out: Path,
        influence: bool | None,
        timeout: float,
        replies: ReplyKind,
    ) -> None:
        if out.is_file() or (out.is_dir() and any(each.name[0] != "." for each in out.iterdir())):
            raise InputError(
                f"{out} holds other files, and was left as it is. Choose another `out`."
            )
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
        apps.SERVING.set()
        self._strategy, self._out, self._influence = strategy, out, influence
        self._parties = Parties(experiment, timeout)
        self._no_influence = "This audit ran with influence turned off." * (influence is False)
        self._sent: dict[int, dict[int, RecordDict]] = {}  # by round and node, without the model
        self._watched: dict[int, Watched] = {}
        self._model: ArrayRecord | None = None
        self._replied: list[int] = []  # the nodes that sent an update in the current round
        self._turns = Counter[int]()  # by node, the rounds in which its update was aggregated
        self.replies = replies

    def before(
        self, round_: int, arrays: ArrayRecord, sent: dict[int, RecordDict], kind: str, grid: Grid
    ) -> None:
        """`sent` is each node's train message, whose type is `kind`."""
        with undrawn():
            self._parties.greet(grid)
        if self._influence is None and not self._parties.experiment.mode.offers("pooled rows"):
            self._no_influence = AT_SITES
        if not sent:
            return
        records = next(iter(sent.values())).array_records
        key = next((key for key, each in records.items() if replays.same(each, arrays)), None)
        if not self._sent:
            self._first, self._kind, self._key = (
                copy.deepcopy(arrays),
                kind,
                key or next(iter(records), ""),
            )
        self._sent[round_] = {
            node: RecordDict({k: copy.deepcopy(v) for k, v in content.items() if k != self._key})
            for node, content in sent.items()
        }

    def replay(
        self,
        round_: int,
        replies: dict[int, Any],
        aggregate: Callable[[Any, list[Any]], ArrayRecord | None],
        shared: list[Any],
    ) -> dict[int | None, ArrayRecord]:
        """Ahead of the real aggregation, which may change the strategy and the replies."""
        self._replied = list(replies)
        if self._no_influence or len(replies) < 2 or not self._parties.experiment.measures(round_):
            return {}
        try:
            return replays.replayed(self._strategy, replies, aggregate, shared)
        except replays.UnreplayableError as error:
            self._no_influence = str(error)
            return {}

    def after(
        self,
        round_: int,
        model: ArrayRecord | None,
        replied: list[ArrayRecord],
        without: dict[int | None, ArrayRecord],
    ) -> None:
        """Only a first round in which nobody can be measured stops the app."""
        if model is None:
            return
        self._turns.update(self._replied)
        first, self._model, parties = self._model is None, copy.deepcopy(model), self._parties
        if without and not replays.same(without.pop(None), model):
            self._no_influence = "The same round gave two models, so influence would measure noise."
        elif without and all(replays.same(each, replied[0]) for each in replied):
            self._no_influence = (
                "The strategy sees no party's own update, as under secure aggregation."
            )
        with self._sparing_the_app(spare=not first):
            parties.meet({apps.MODEL: self._model})
            if not parties.introductions:
                causes = listed(f"{name}: {cause}" for name, cause in parties.failures.items())
                raise InputError(f"fedfair can measure no party. {causes}.")
            if parties.experiment.measures(round_):
                known = {n: m for n, m in without.items() if n and n in parties.introductions}
                self._watch(round_, {} if self._no_influence else known)

    def conclude(self, rounds: int | None = None) -> Result | None:
        """Write the run folder. `rounds` is how many there were, if that was not known before."""
        with self._sparing_the_app():
            if self._model is None:
                raise InputError("The app made no model.")
            if rounds:
                self._parties.experiment = resolve(self._parties.experiment, {"rounds": rounds})
                if rounds not in self._watched:
                    self._watch(rounds, {})
            inquired = self._source_test()
            named = flagged_parties(inquired.findings)
            result = self._publish(self._final_answers(named), inquired)
            for answer in worded_answers(report_views(result)[0]).values():
                log(INFO, "fedfair: %s %s", answer.question, answer.lead)
            log(INFO, "fedfair's report is at %s", result.report)
            return result
        return None

    @contextmanager
    def _sparing_the_app(self, spare: bool = True) -> Iterator[None]:
        """Its training is worth more than the audit."""
        try:
            with undrawn():
                yield
        except Exception as error:
            if not spare:
                raise
            log(
                ERROR,
                "fedfair's audit failed: %s",
                error,
                exc_info=not isinstance(error, InputError),
            )

    def _study(self, **changes: Any) -> Study:
        """Its schema is the parties', whatever changes."""
        experiment = self._parties.experiment
        return Study(experiment.model_copy(update=changes), agreed_schema(experiment))

    def _watch(self, round_: int, without: dict[int, ArrayRecord]) -> None:
        parties, study = self._parties, self._study()
        pooled = targets_the_pool(parties.introductions.values(), study.experiment)
        records = {apps.MODEL: self._model} | {str(at): m for at, m in enumerate(without.values())}
        answers = parties.ask(
            apps.Watch(len(without), pooled), dict.fromkeys(parties.introductions, records)
        )
        replies = {node: reply for node, (reply,) in answers.items()}
        self._watched[round_] = Watched(replies, list(without) if replies else [], pooled)

    def _source_test(self) -> Inquired:
        parties, study = self._parties, self._study()
        if not Parts(study).covering(self._job, "inquire"):
            return Inquired({}, {})
        records = {node: {apps.MODEL: self._model} for node in parties.introductions}
        answers = parties.ask(apps.Inquire(), records).items()
        skews = {parties.names[node]: each[0]["inquiry"]["answer"].open() for node, each in answers}
        return Inquired({p: codec.encode(e) for p, e in findings(skews, study.schema).items()}, {})

    @property
    def _job(self) -> Job:
        """That of the app's own model."""
        return Job(0, self._parties.experiment.score[0])

    def _final_answers(self, named: tuple[str, ...]) -> dict[int, Answer]:
        parties, found = self._parties, dict[int, Answer]()
        # By the rounds to train alone, and whether the source test named the party.
        plans: dict[tuple[tuple[int, ...], bool], dict[int, dict[str, Any]]] = {}
        for node in parties.introductions:
            own = (
                dict(self._messages(node))
                if parties.experiment.baseline and self.replies.joining
                else {}
            )
            records = {
                f"{r}/{key}": record
                for r, content in own.items()
                for key, record in content.items()
            }
            plans.setdefault((tuple(own), parties.names[node] in named), {})[node] = {
                apps.MODEL: self._model,
                apps.FIRST: self._first,
                **records,
            }
        for (rounds, is_named), records_by_node in plans.items():
            alone = (
                apps.Standalone(self._kind, self._key, self.replies.joining, list(rounds))
                if self.replies.joining and rounds
                else None
            )
            found |= parties.ask(apps.Conclude(alone, is_named), records_by_node, len(rounds) + 1)
        if not found:
            raise InputError("No party measured the final model.")
        return {node: found[node] for node in sorted(found, key=parties.names.__getitem__)}

    def _messages(self, node: int) -> Iterator[tuple[int, RecordDict]]:
        """For a round that it sat out, the others' message, if all had the same one."""
        for round_, sent in self._sent.items():
            first, *others = sent.values()
            if node in sent or all(each == first for each in others):
                yield round_, sent.get(node, first)

    def _publish(self, by_node: dict[int, Answer], inquired: Inquired) -> Result:
        answers = {self._parties.names[node]: answer for node, answer in by_node.items()}
        jobs = main_jobs(self._parties.experiment, 1)
        measured: dict[Job, ByName] = {job: {} for job in jobs}
        compared: dict[Job, ByName] = {job: {} for job in jobs}
        for start in (1, 1 + len(jobs)):
            file_answers({name: each[start:] for name, each in answers.items()}, measured, compared)
        alone = measured.get(Job(0, STANDALONE), {}).get("performance", {})
        if not alone:
            for by_job in (measured, compared):
                by_job.pop(Job(0, STANDALONE), None)
        if not (self._no_influence or any(each.sources for each in self._watched.values())):
            self._no_influence = "No round had two parties' updates to compare."
        study = self._study(
            influence=self._parties.experiment.influence if self._no_influence else "exact",
            baseline=STANDALONE if alone else None,
        )
        parts, nothing = Parts(study), Rows(np.zeros(0), np.zeros(0), np.zeros(0), labelled=True)
        federation = Federation(
            study.schema,
            dict.fromkeys(answers, nothing),
            list(self._notes([n for n in answers if n not in alone])),
        )
        manifest = checked_manifest(parts, federation, {}) | {
            "app": True,
            "no_influence": self._no_influence,
        }
        introductions = {
            name: each[0]["hello"]["introduction"].open() for name, each in answers.items()
        }
        traces = {self._job: self._traces(parts, list(by_node))}
        told = {name: each for name, each in inquired.findings.items() if name in answers}
        inquiries = {self._job.model: {"sources": Inquired(told, {})}}
        plan = Plan(
            json.dumps(manifest), study.schema, list(answers), {}, 1, True, str(self._out), "", ""
        )
        publish(
            RunOutputs(study, list(answers), introductions, traces, measured, compared, inquiries),
            Close([], self._parties.pooled),
            parts,
            plan,
        )
        return Result(self._out)

    def _traces(self, parts: Parts, nodes: list[int]) -> dict[str, Trace]:
        names, traces = self._parties.names, dict[str, Trace]()
        places = {names[node]: at for at, node in enumerate(nodes)}
        pooled = any(each.pooled and each.sources for each in self._watched.values())
        for round_, watched in self._watched.items():
            replies = {names[n]: reply for n, reply in watched.replies.items() if n in nodes}
            if watched.pooled != pooled:  # parties have joined since, and the target has changed
                replies = {
                    name: {"watch": {"dynamics": reply["watch"]["dynamics"]}}
                    for name, reply in replies.items()
                }
            sources = [names[node] for node in watched.sources]
            # An app tells nobody its rows, so each party that was measured counts as one.
            trained = dict.fromkeys((name for name in sources or replies if name in places), 1.0)
            task = Task(self._job, round_, None, 0, pooled_target=pooled)
            at = [places.get(name, -1) for name in sources]
            fold_round(parts, traces, Exchange(task, places, [], at, None, trained), replies)
        return traces | {TURNS: {names[node]: np.array(self._turns[node]) for node in nodes}}

    def _notes(self, without_own: list[str]) -> Iterator[str]:
        experiment = self._parties.experiment
        for name, cause in self._parties.failures.items():
            yield f"Not measured, in some rounds or in all: {name} ({cause})."
        if experiment.baseline and not self.replies.joining:
            yield self.replies.why_not
        elif experiment.baseline and without_own:
            yield f"Training alone failed at {listed(without_own)}. Each one's log has the cause."
        if not experiment.mode.offers("pooled rows"):
            floor = experiment.groups.min_rows
            yield f"A group or class that has under {floor} test rows at every site is not named."
