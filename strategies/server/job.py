"""The server's side of one job: the task for each exchange, and what to keep of the replies."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import add
from statistics import median_low
from typing import Any

import numpy as np
from msgspec.structs import replace

from fedfair.aggregation.aggregator import Aggregator, Ask
from fedfair.analyses.base import Exchange
from fedfair.analyses.causes.influence import targets_the_pool
from fedfair.analyses.causes.turns import count_turns
from fedfair.base import codec
from fedfair.base.arrays import stream
from fedfair.base.text import in_prose
from fedfair.config.privacy import PLAIN
from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import Mitigation, overrides, seeded_for
from fedfair.methods.postprocessor import PostProcessor
from fedfair.methods.recording import Records
from fedfair.methods.replay import holds_state, leave_one_out
from fedfair.methods.strategy import Consortium, Strategy
from fedfair.party.fit import NAMES, Fit
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import ALL_ROWS, CENTRALIZED, Job
from fedfair.protocol.messages import Final, Objective, Query, Reply, Task
from fedfair.protocol.rounds import Best, State, Update
from fedfair.protocol.statistics import Packed, Share
from fedfair.runs.checkpoints import Checkpoint
from fedfair.runs.journal import Notice, Round
from fedfair.runs.plan import Plan
from fedfair.workflow.schedule import Flagged, Schedule

from .folding import fold_round, opened

WITHHELD = (
    "{} is sent no counts of {}, so it may leave their gap as it is. They would give away a few "
    "people of a rare group or label, or with no recorded group."
)


class JobRun:
    """Takes one job from its checkpoint to its end, one exchange with the parties at a time.

    The loop calls `task`, sends that, and gives the replies to `absorb`, until `done` is true. A
    job with a post-processor needs two such runs: one trains it, and a later one measures it.
    """

    def __init__(
        self,
        job: Job,
        plan: Plan,
        schedule: Schedule,
        everyone: dict[str, Introduction | None],
        flagged: Flagged,
        aggregator: Aggregator,
        ask: Ask,
    ) -> None:
        """`flagged` gives the parties that the source test names, for a model."""
        self._flagged, self._aggregator, self._ask = flagged, aggregator, ask
        self.job, self._folder, self._parts = job, plan.folder, schedule.parts
        self._experiment, self._rounds = plan.experiment, plan.experiment.rounds
        self._index = {name: at for at, name in enumerate(everyone)}
        self._method = self._parts.method(job)
        self._strategy, needs = self._method.strategy, self._method.needs
        # The centralized model is FedAvg over a single party that holds everyone's rows.
        self._central = job.model == CENTRALIZED or "pooled rows" in needs
        self._members = {
            name: party
            for name, party in everyone.items()
            if (party is None or party.labelled or "unlabelled rows" in needs)
            and name not in job.without
        }
        explained = job.audited and self._experiment.explains(job.model)
        self._traced = explained and not self._central and self._experiment.pairwise
        self._training, self._seed = (
            self._experiment.training_of(job.model),
            plan.experiment.seed(job.seed),
        )
        # Parties that are judged by models of their own choose those rounds themselves.
        chooses = self._training.chooses_round and not (job.alone or "own models" in needs)
        chooses &= self._training.must_choose_round or not self._method.trades_loss
        self._chooses = chooses and job.seed != ALL_ROWS
        self._stop = self._round_of_the_seeds() if chooses and not self._chooses else None
        self._journal = plan.journal if plan.followed and job.audited else None
        self._pooled_target = targets_the_pool(filter(None, everyone.values()), self._experiment)
        # Real sites could take noise that they can foresee back out of the model.
        self._draws = f"{plan.folder.secret() if plan.deployment else ''} {self._seed}"
        self._strategy.consortium = Consortium(
            plan.experiment, plan.schema, self._members, job.seed
        )
        if self._experiment.trains(job.model):
            self._strategy.layout = self._parts.study.backend.layout
        self._first = _inherited_model(plan, job)
        stored = schedule.usable(job)
        if not stored or (stored.round <= self._rounds and holds_state(self._strategy)):
            stored = self._begin()
        elif stored.state and self._has_lost_sites(stored):
            self.checkpoint = stored
            with self._calling_strategy("begin"):
                stored.state = self._strategy.begin(stored.state.model)
        self.checkpoint, self._confirmed, self.done = stored, stored.round, False
        self._pooled: Packed | None = None
        self._asked = 0  # times, by the post-processor
        self._notices, self._warned = plan.journal, False

    @property
    def ending(self) -> bool:
        """Whether the job may stop after the next exchange, which must therefore be saved."""
        return self.checkpoint.round >= self._rounds

    def task(self) -> Task:
        """Make the next request: the strategy's query, a round of training, or the final model."""
        now, state = self.checkpoint.round, self.checkpoint.state
        model = np.asarray(state.model, np.float32) if state else None  # sites take no other type
        task = Task(self.job, now, model, self._confirmed)
        everyone, post = dict.fromkeys(self._members, Objective()), self._method.post
        if now > self._rounds:
            if post and overrides(post, PostProcessor, "query") and self._asked < post.exchanges:
                task.query, task.objectives, task.pooled = Query("post"), everyone, self._pooled
            else:
                heeds = post and post.heeds_source_test
                named = (
                    self._flagged(self._experiment.source_tested(self.job.model)) if heeds else ()
                )
                task.final = Final(task.model, self._pooled, list(named))
        elif state is None:
            task.objectives, task.final = ({}, Final(None)) if self.ending else (everyone, None)
        else:
            with self._calling_strategy("task"):
                self._instruct(task, _frozen(state))
        # Masks cancel only if all sites are asked the same, even those that sit the job out.
        if (
            self.job.without
            and task.objectives
            and not self._experiment.mode.offers("single updates")
        ):
            task.objectives = dict.fromkeys(self._index, next(iter(task.objectives.values())))
        return task

    def absorb(self, task: Task, replies: dict[str, Reply]) -> None:
        """Take in each party's reply to `task`, and move the job on.

        For a round of training, that means adding to the analyses' traces, and then aggregating the
        updates or finishing.
        """
        kept = self.checkpoint
        if task.query:
            self._receive(opened(replies, "query", "answer"))
            return
        if kept.round <= self._rounds:
            sent = {name: reply["update"] for name, reply in replies.items() if "update" in reply}
            summed = POOLED in sent and not self._central
            total = sent.pop(POOLED)["model"].open() if summed else None
            updates = [_update(*each) for each in sent.items()]
            trained = {update.party: update.rows for update in updates}
            exchange = Exchange(
                task, self._index, updates, kept.sources, kept.leave_one_out, trained
            )
            fold_round(self._parts, kept.traces, exchange, replies)
            kept.leave_one_out, kept.queried = None, False
            if fits := opened(replies, "watch", "learning"):
                self._note(Fit.pooled(fits.values()))
            stale = kept.best and kept.best.is_stale(kept.round, self._training.patience)
            if self.ending or stale or kept.round == self._stop:
                self._finish()
            elif kept.state and (updates or total):
                self._records.add_replies(kept.round + 1, replies)
                if self._training.parties_per_round or overrides(
                    self._strategy, Strategy, "choose"
                ):
                    count_turns(kept.traces, trained, first=not kept.round)
                self._aggregate(_frozen(kept.state), updates, total)
            kept.round += 1
        if task.final:
            kept.measured = {name: each for name, each in kept.measured.items() if name == "post"}
            kept.measured_by, self.done = self._parts.measured_by(self.job), True
            for party, reply in replies.items():
                for name, packed in reply.get("measure", {}).items():
                    kept.measured.setdefault(name, {})[party] = packed
            if task.final.model is not None:
                kept.state = State(task.final.model)

    def save(self) -> None:
        """Write the checkpoint to the run's folder. The next task tells the parties of it."""
        self.checkpoint.resumable = not holds_state(self._strategy)
        codec.save(self._folder.checkpoint(self.job), self.checkpoint)
        self._confirmed = self.checkpoint.round

    @property
    def _records(self) -> Records:
        return Records(self.checkpoint.traces, self._rounds)

    def _has_lost_sites(self, stored: Checkpoint) -> bool:
        """Whether sites have left since that checkpoint, whose state may have a place for each."""
        training = stored.round <= self._rounds and stored.round in stored.left.values()
        return training and self._strategy.reads_single_updates

    def _round_of_the_seeds(self) -> int:
        """Return the median of the rounds that the seeds kept.

        A model that trains on all rows has no validation rows on which to choose its own.
        """
        jobs = (replace(self.job, seed=seed) for seed in range(self._experiment.seeds))
        traces = (codec.read(self._folder.checkpoint(job), Checkpoint).traces for job in jobs)
        return median_low(int(t.get("learning", {}).get("kept", [self._rounds])[0]) for t in traces)

    def _note(self, fit: Fit) -> None:
        kept = self.checkpoint
        if self._chooses and kept.state and self._experiment.measures(kept.round):
            cost = fit.cost(self._training.monitor)
            kept.best = Best(kept.round, cost, kept.state).or_better(kept.best)
        if self._journal and kept.round:
            figures = zip(NAMES, fit.figures.ravel().tolist(), strict=True)
            known = {name: figure for name, figure in figures if np.isfinite(figure)}
            recorded = self._records.of_round(kept.round)
            self._journal.post(Round(self.job.model, self._seed, kept.round, known, recorded))

    def _finish(self) -> None:
        kept = self.checkpoint
        if kept.best:
            kept.traces["learning"]["kept"] = np.array([kept.best.round, kept.round])
            kept.state, kept.best = kept.best.state, None
        elif self._chooses and self._training.must_choose_round:
            raise RunError(
                f"No round of {self.job.model} can be chosen: the validation rows are too few to "
                f"give its {self._training.monitor}. Leave out training.keep and patience."
            )
        if kept.state:
            with self._calling_strategy("task"):
                kept.state = State(self._strategy.finish(kept.state).astype(np.float32))
            if self._aggregator.recalibrates(self.job):
                kept.state = State(
                    self._aggregator.recalibrated(self.job, kept.state.model, self._ask)
                )
        kept.round, self.done = self._rounds, bool(self._method.post)

    def _begin(self) -> Checkpoint:
        ready = not self._experiment.trains(self.job.model)
        self.checkpoint = Checkpoint(
            (self._rounds + 1) * ready, None, self._parts.watched(self.job)
        )
        self.checkpoint.left = dict.fromkeys(self._experiment.left, 0)
        if not (ready or self.job.alone):
            first = self._aggregator.first_model(self._parts.study.backend.initial(self._seed))
            first = first if self._first is None else self._first.copy()
            with self._calling_strategy("begin"):
                self.checkpoint.state = self._strategy.begin(first)
        return self.checkpoint

    def _instruct(self, task: Task, state: State) -> None:
        strategy = self._strategy
        task.query = None if self.checkpoint.queried else strategy.query(state, task.round)
        if task.query:
            asked = self._trainers(state) if task.query.trainers_only else self._members
            task.objectives = dict.fromkeys(asked, Objective())
            return
        if self._experiment.influence == "exact":
            task.leave_one_out = self.checkpoint.leave_one_out
            task.pooled_target = self._pooled_target
        if not self.ending:
            task.objectives = {
                name: strategy.objective(state, name) for name in self._trainers(state)
            }
        elif not (self._method.post or self._chooses or self._aggregator.recalibrates(self.job)):
            task.final = Final(strategy.finish(state).astype(np.float32))
        if task.objectives and not self._experiment.mode.offers("single updates"):
            if len({codec.encode(task.objectives.get(name)) for name in self._members}) > 1:
                raise ValueError(f"a secure sum is of all sites, with one objective. {PLAIN}")
            if overrides(strategy, Strategy, "weights", "terms"):
                task.memory = state.memory
        for objective in task.objectives.values():
            if type(objective) is not Objective:
                raise TypeError(
                    f"a party can follow a fedfair.Objective, and no {type(objective).__name__}. "
                    "Put more in its `extra`, for a fedfair.LocalRule to read"
                )
            if objective.extra and type(self._method.local) is LocalRule:
                raise ValueError("no LocalRule reads the objective's `extra`. Name one as `local`")

    def _trainers(self, state: State) -> list[str]:
        if self._central:
            return [POOLED]
        count, queue = self._training.parties_per_round, list(self._members)
        if count:  # a lot per name, so that a what-if draws the same parties as far as it can
            seed, now = self._seed, self.checkpoint.round
            queue.sort(key=lambda name: stream("turn", seed, now, name).random())
        return self._strategy.choose(state, queue, count or len(queue))

    def _receive(self, answers: dict[str, Any]) -> None:
        kept = self.checkpoint
        if not (self.job.seed or self._warned) and (groups := self._withheld_groups(answers)):
            self._warned = True
            self._notices.post(Notice(WITHHELD.format(self.job.model, in_prose(groups, 6))))
        with self._calling_strategy("receive"):
            if kept.round > self._rounds:
                self._pooled = Packed.of(reduce(add, answers.values()))
                self._asked += 1
            else:
                assert kept.state
                kept.state, kept.queried = (
                    self._strategy.receive(_frozen(kept.state), answers),
                    True,
                )

    def _withheld_groups(self, answers: dict[str, Any]) -> list[str]:
        """Those of a mitigation's attribute that no answer counts."""
        marks = [own for each in answers.values() for own in getattr(each, "withheld", {}).values()]
        if not (marks and isinstance(self._strategy.settings, Mitigation)):
            return []
        withheld, attributes = np.all(marks, axis=0), self._parts.study.schema.attributes
        return [
            f"{attributes[at].name} = {group}"
            for at in self._strategy.attributes
            for place, group in enumerate(attributes[at].groups)
            if withheld[at, ..., place].any()
        ]

    def _aggregate(self, state: State, updates: list[Update], total: Share | None) -> None:
        kept = self.checkpoint
        with self._calling_strategy("aggregate") as draws:
            if self._traced and self._experiment.measures(kept.round + 1):
                kept.sources = [self._index[update.party] for update in updates]
                kept.leave_one_out = leave_one_out(self._strategy, state, updates, draws)
            if total:
                kept.state = self._strategy.aggregate_shares(state, total)
            else:
                kept.state = self._strategy.aggregate(state, updates)
            kept.state.model = np.asarray(kept.state.model, np.float32)
            if not np.isfinite(kept.state.model).all():
                raise FloatingPointError("aggregation made the model non-finite")

    @contextmanager
    def _calling_strategy(self, purpose: str) -> Iterator[str]:
        now = self.checkpoint.round
        recording = self._records.at_server(0 if purpose == "begin" else now + 1)
        try:
            with seeded_for(self._strategy, draws := f"{self._draws} {now} {purpose}"), recording:
                yield draws
        except Exception as error:
            where = f"{self.job.model} failed (seed {self._seed}, round {now + 1})"
            hint = ". Change no state or update in place" * ("read-only" in str(error))
            raise RunError(
                f"The strategy {where}: {type(error).__name__}: {error}{hint}"
            ) from error


def _update(party: str, sent: dict[str, Packed]) -> Update:
    statistics = {name: packed.open() for name, packed in sent.items()}
    own = statistics.pop("model")
    own.model.flags.writeable = False
    rows, people = (own.rows, None) if own.weight is None else (own.weight, own.rows)
    return Update(party, own.model, rows, own.steps, own.learning_rate, statistics, people)


def _frozen(state: State) -> State:
    """A round is aggregated many times over, so a change in place would count many times."""
    for array in (state.model, *state.memory.values()):
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
    return state


def _inherited_model(plan: Plan, job: Job) -> np.ndarray | None:
    """The earlier run's, unless that learned from a site that this job is to be without."""
    earlier = plan.experiment.start_from
    if earlier and plan.start and {*job.without}.isdisjoint(earlier.sites):
        return plan.start.models.get(Job(job.seed, job.model).key)
    return None
