"""The work of one party, simulated or real: training, measuring and drafting its replies."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from fedfair.aggregation.choice import choose_aggregator
from fedfair.aggregation.gate import Draft, Gate, Named
from fedfair.analyses.base import Moment, Tested
from fedfair.base.arrays import Array, seeded
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.method import Method
from fedfair.methods.part import overrides
from fedfair.methods.postprocessor import processed
from fedfair.methods.recording import as_statistics, collecting, refusing_records
from fedfair.models.base import TrainingPlan
from fedfair.party.baseline import chosen_so_far
from fedfair.party.budget import Budget
from fedfair.party.context import Model, PartyContext
from fedfair.party.data import PartyData
from fedfair.party.introducing import introduction
from fedfair.party.training import train
from fedfair.protocol.jobs import ALL_ROWS, Job
from fedfair.protocol.magnitudes import Magnitudes
from fedfair.protocol.messages import (
    Body,
    Close,
    Final,
    Hello,
    Inquiry,
    Objective,
    Pooled,
    RoundRequest,
    Scales,
    Survey,
    Task,
)
from fedfair.protocol.rounds import Update
from fedfair.protocol.statistics import Mean, Statistic
from fedfair.runs.checkpoints import PartyState
from fedfair.runs.model_files import Cut, OwnModel
from fedfair.workflow.parts import Parts

from .state import StateStore

Planned = tuple[tuple[str, Job, bool], tuple[Array, TrainingPlan]]  # its key in `Study.ahead`


class Party:
    """One party's rows, and how it answers each kind of request from the server.

    `draft` does the work. Nothing may be sent until the drafts have passed through `gate`.
    """

    def __init__(
        self,
        data: PartyData,
        parts: Parts,
        method: Callable[[Job], Method],
        budget: Budget | None = None,
    ) -> None:
        """It needs a `budget` if the experiment has an epsilon."""
        self.data, self._parts, self._method = data, parts, method
        self._experiment, self._last = parts.experiment, parts.experiment.rounds + 1
        self.gate = choose_aggregator(data.study).gate(data, method, budget)
        self._owns: dict[Job, bool] = {}

    def draft(self, body: Body, store: StateStore, ready: Mapping[int, Draft] = {}) -> list[Draft]:
        """Do what a request asks, and return the drafts of the replies, with nothing withheld.

        A round has a draft for each task, and the last request has one for each model. `store`
        holds the party's own models between requests. `ready` has any drafts that a `Cohort` has
        made already, by the task's position.
        """
        match body:
            case Hello():
                return [self.gate.introduce(introduction(self.data))]
            case Scales():
                data, floor = self.data, self._experiment.groups.min_rows
                return [
                    {"hello": {"scales": Magnitudes.of(data.rows.values, data.study.schema, floor)}}
                ]
            case Survey():  # which the gate answers by itself
                return []
            case RoundRequest():
                return [
                    ready[at] if at in ready else self._do(task, body, store)
                    for at, task in enumerate(body.tasks)
                ]
            case Inquiry():
                return [self._inquired(body, store)]
            case Close():
                return self._close(body, store)

    def context(self, job: Job, round_: int, pooled: Pooled, store: StateStore) -> PartyContext:
        """What strategies and analyses are given of this party, for one job and round."""
        round_ = min(round_, self._experiment.rounds)
        return PartyContext(
            self.data, job, round_, pooled, lambda j: store.recall(j, self._last).model
        )

    def plans(self, request: RoundRequest, store: StateStore) -> Iterator[Planned]:
        """The training that the request asks for, which a node may do for many parties at once."""
        for task in request.tasks:
            if (objective := task.objectives.get(self.data.name)) and not task.query:
                party, state = self._resumed(task, request, store)
                local = self._method(task.job).local
                yield from shared_plan(party, local, task, objective)
                if not self.stops(party, task, state, store) and state.model is not None:
                    with draws(party, local):
                        plan = local.plan_own(party, state.model, task.model)
                    yield (party.name, task.job, True), (state.model, plan)

    def _resumed(
        self, task: Task, request: RoundRequest, store: StateStore
    ) -> tuple[PartyContext, PartyState]:
        party = self.context(task.job, task.round, request.pooled, store)
        party.data = self.gate.trains_on(task.job)
        return party, self.resumed_state(party, task, store)

    def resumed_state(self, party: PartyContext, task: Task, store: StateStore) -> PartyState:
        """What it will keep of the task, beginning with its own model from the round before."""
        state = PartyState(min(task.round + 1, self._last), None)
        if self.has_own(party) and task.round:
            before = store.recall(task.job, task.round)
            state.model, state.best = before.model, before.best
        elif self.has_own(party):
            state.model = party.study.backend.initial(party.seed)
        return state

    def stops(self, party: PartyContext, task: Task, state: PartyState, store: StateStore) -> bool:
        """Whether its own model has stopped training, and is now the one that it chose."""
        if state.model is None or task.round == self._last:
            return False
        follows = party.job.seed == ALL_ROWS and party.training.chooses_round
        seeds = [Job(seed, party.job.model) for seed in range(self._experiment.seeds * follows)]
        choices = [store.recall(job, self._last).best for job in seeds]
        state.best, over = chosen_so_far(party, state.model, state.best, choices)
        if over and state.best:
            state.model = state.best.state.model
        return over

    def _do(self, task: Task, request: RoundRequest, store: StateStore) -> Draft:
        (party, state), method = self._resumed(task, request, store), self._method(task.job)
        objective = None if party.name in task.job.without else task.objectives.get(party.name)
        draft = Draft()
        if task.query:
            return {"query": {"answer": self._answer(party, task, state)}} if objective else {}

        stopped = self.stops(party, task, state, store)
        received, trained = state.model if task.model is None else task.model, None
        if objective and task.model is not None and self.gate.sends_drafts:
            draft["update"], trained = update(party, method, task, objective, self.gate)
        if objective and state.model is not None and not stopped:
            with draws(party, method.local):
                plan = method.local.plan_own(party, state.model, task.model)
            state.model = train(party, state.model, plan, own=True).model
        if received is not None and task.round < self._last and self.gate.sends_drafts:
            moment, watching = (
                Moment(party, task, received, trained),
                self._parts.covering(task.job, "watch"),
            )
            draft["watch"] = {each.name: each.watch(party, moment) for each in watching}
        if task.final:
            draft["measure"] = self._measure(party, task, state, store)
        if state.model is not None or state.arrays is not None:
            store.keep(task.job, state)
            if request.save:
                store.save(task.job, state, task.confirmed)
        return draft

    def _answer(self, party: PartyContext, task: Task, state: PartyState) -> Statistic | None:
        """Once the training is over, the question is the post-processor's."""
        method = self._method(task.job)
        if method.post and task.round == self._last:
            model = self._unprocessed(party, task.model, state)
            assert model
            with draws(party, method.post):
                if task.pooled:
                    return method.post.refine(self._fitting(party), model, task.pooled.open())
                return method.post.query(self._fitting(party), model)
        assert task.query and task.model is not None
        with draws(party, method.local), refusing_records():
            return method.local.answer(party, task.model, task.query)

    def _measure(
        self, party: PartyContext, task: Task, state: PartyState, store: StateStore
    ) -> Named:
        assert task.final
        found = {}
        if self._method(task.job).post and party.learns:
            if old := store.settled(task.job, self._last):
                state.arrays, state.settled = old.arrays, True
                state.weights = old.model if old.weights is None else old.weights
            else:
                found["post"] = self._fit(party, task.final, state)
        if model := self._final(party, task.final.model, state):
            for analysis in self._parts.covering(task.job, "measure"):
                if "pooled rows" not in analysis.needs:
                    found[analysis.name] = analysis.measure(party, model)
        return found

    def _fit(self, party: PartyContext, final: Final, state: PartyState) -> Statistic | None:
        post, unprocessed = (
            self._method(party.job).post,
            self._unprocessed(party, final.model, state),
        )
        assert post and unprocessed
        fitting = replace(self._fitting(party), named_as_source=party.name in final.named)
        with draws(party, post):
            fitted = post.fit(fitting, unprocessed, final.pooled and final.pooled.open())
        if not all(name.isidentifier() and name != "deciding" for name in fitted.arrays):
            raise ValueError("a post-processor's arrays need plain names, other than 'deciding'")
        state.arrays = {name: np.asarray(array) for name, array in fitted.arrays.items()}
        state.weights = fitted.weights
        return fitted.report

    def _final(self, party: PartyContext, shared: Array | None, state: PartyState) -> Model | None:
        """The model by which the party decides."""
        plain, post = self._unprocessed(party, shared, state), self._method(party.job).post
        if not (plain and post) or state.arrays is None:
            return plain
        return processed(plain, post, state.arrays, state.weights)

    def _unprocessed(
        self, party: PartyContext, shared: Array | None, state: PartyState
    ) -> Model | None:
        """A party without labels has no standalone model."""
        if (name := party.job.model) in self._experiment.scorers:
            return Model(lambda _, sample: self._parts.score(name, sample), None, party.cutter())
        if score := party.study.score_of(name):
            return party.given(score.name)
        weights = shared if state.model is None else state.model
        return None if weights is None else party.model(weights)

    def _inquired(self, request: Inquiry, store: StateStore) -> Draft:
        final = []
        for seed, weights in enumerate(request.final):
            party = self.context(Job(seed, request.job.model), self._last, request.pooled, store)
            model = self._unprocessed(party, weights, PartyState(self._last, None))
            assert model
            final.append(Tested(party, model))
        (analysis,) = (each for each in self._parts.analyses if each.name == request.analysis)
        own = request.own.get(self.data.name)
        return {"inquiry": {"answer": analysis.answer(final, request.question, own)}}

    def _close(self, request: Close, store: StateStore) -> list[Draft]:
        final, drafts, parties = {}, {}, {}
        for job, shared in request.models:
            party = parties[job] = self.context(job, self._last, request.pooled, store)
            state, drafts[job] = PartyState(self._last, None), Draft(measure={})
            if self.has_own(party) or (self._method(job).post and party.learns):
                state = store.recall(job, self._last)
                store.forget_before(job, self._last)
            if (model := self._final(party, shared, state)) and job.seed != ALL_ROWS:
                final[job] = Tested(party, model)
            if model and job.kept and not model.decided:
                fitted = model.cutter.rows is not None
                drafts[job]["measure"]["cut"] = Cut(model.cut, len(self.data.rows.labels), fitted)
            if job.kept and (self._experiment.trains(job.model) or state.arrays):
                own = OwnModel(state.model, self.data.own_scaler(job), state.arrays, state.weights)
                drafts[job]["measure"]["own model"] = own
        for job in (job for job in drafts if job.seed == 0):
            comparing = self._parts.covering(job, "compare")
            drafts[job]["compare"] = {
                each.name: each.compare(parties[job], final) for each in comparing
            }
        return list(drafts.values())

    def _fitting(self, party: PartyContext) -> PartyContext:
        return replace(party, hides_validation=self._experiment.is_swept(party.job.model))

    def has_own(self, party: PartyContext) -> bool:
        """Whether it trains a model of its own in this job."""
        if (job := party.job) not in self._owns:
            own = job.alone or "own models" in self._method(job).needs
            self._owns[job] = own and party.learns and self._experiment.trains(job.model)
        return self._owns[job]


def shared_plan(
    party: PartyContext, local: LocalRule, task: Task, objective: Objective
) -> Iterator[Planned]:
    """Yield the party's plan for training the shared model, if it can be batched with others.

    It cannot be if the local rule has a loss of its own.
    """
    if task.model is not None and not overrides(local, LocalRule, "loss"):
        with draws(party, local):
            plan = local.plan(party, task.model, objective)
        yield (party.name, task.job, False), (task.model, plan)


def update(
    party: PartyContext,
    method: Method,
    task: Task,
    objective: Objective,
    gate: Gate,
) -> tuple[Named, Array]:
    """Train the shared model for one round, and return the statistics to send and the new model."""
    model = task.model
    assert model is not None
    with draws(party, method.local), collecting() as numbers:
        plan = method.local.plan(party, model, objective)
        trained = train(party, model, plan)
        sent: Named = {**method.local.reply(party, model, objective, trained)}
    own = update_of(party, method, model, trained.model, plan, plan.learning_rate, sent)
    is_recorded = numbers and task.job.audited
    recorded = as_statistics(numbers, len(plan.targets), own.rows) if is_recorded else {}
    return {**gate.update(method.strategy, task, own), **recorded}, trained.model


def update_of(
    party: PartyContext,
    method: Method,
    received: Array,
    trained: Array,
    plan: TrainingPlan,
    rate: float,
    sent: Named,
) -> Update:
    """The update of a party that has followed that plan at that rate, with any loss in `sent`."""
    rows, steps, sample = len(plan.targets), len(plan.bounds) - 1, party.training_sample()
    # A rule of the user's may plan on other rows.
    weight = rows if sample.weights is None else rows * sample.weight / len(sample)
    if "losses" in method.needs:
        losses = party.study.backend.row_losses(received, sample.features, sample.labels)
        sent["loss"] = Mean(sample.mean(losses), rows, weight=weight)
    people = None if sample.weights is None else rows
    return Update(party.name, trained, weight, steps, rate, sent, people)


def draws(party: PartyContext, part: object) -> AbstractContextManager[None]:
    """A part's random draws repeat with the request, and the server cannot foresee them."""
    if type(part) is LocalRule:
        return nullcontext()
    return seeded(party.data.secret, party.seed, party.round)
