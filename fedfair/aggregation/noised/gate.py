"""A site's half of a privacy budget.

Only what is made here leaves the site, and each reply is charged to its account first. Whether the
site answers, and the shape of its answer, depend on the study and the request, and never on a row.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fedfair.aggregation.aggregator import Methods
from fedfair.aggregation.gate import Draft, Gate, Named, released
from fedfair.aggregation.noised.costs import Costs
from fedfair.aggregation.noised.counts import Counter, ExactCounts
from fedfair.aggregation.noised.requests import require_accountable
from fedfair.aggregation.suppressed import SiteGate
from fedfair.analyses.joining.noisy_counts import NoisyAudit
from fedfair.base.arrays import Array
from fedfair.models.clipping import clipped_sum
from fedfair.party import budget as spending
from fedfair.party.budget import Budget, Slot, epsilon_of
from fedfair.party.context import PartyContext
from fedfair.party.planning import plan_training
from fedfair.protocol.jobs import ALL_ROWS, Job, in_use
from fedfair.protocol.messages import Answer, Body, Close, Hello, Pooled, RoundRequest, Survey, Task
from fedfair.protocol.noisy import NOISY, Noisy, Spent
from fedfair.protocol.policy import Policy
from fedfair.protocol.rounds import Update


class NoisedGate(Gate):
    """Counts and trains with noise, and sends the result by the rules of the `inner` gate.

    It ignores the party's ordinary drafts, which serve only the site's own report.
    """

    sends_drafts = False

    def __init__(self, inner: SiteGate, method: Methods, budget: Budget) -> None:
        super().__init__(data := inner.data)
        self._inner, self._method, self._budget, self.masks = inner, method, budget, inner.masks
        self._privacy = data.study.experiment.privacy
        self._costs, self._counter = Costs(data.study), Counter(data)
        # No floor applies, since a refusal at the floor would tell a count.
        policy = Policy.unrestricted(data.study.rules(), data.study.schema)
        keeps_verdict = data.name in self._privacy.keep_verdict
        self._rules = inner.rules(replace(policy, keeps_verdict=keeps_verdict))
        budget.require_room(self._costs.whole)

    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        """The noisy answer to a request, once it has been charged to the site's account.

        The opening greeting costs nothing, so that no site pays until all are present and willing.
        """
        self._budget.require_intact()
        require_accountable(body, self.study, self._costs)
        for slot in self._behind(body):
            self._budget.require_paid(slot)
        sent: list[Draft] = [{}]
        with np.errstate(all="ignore"):  # a row that overflows is dealt with by itself
            if isinstance(body, Survey):
                sent = [{NOISY: self._survey(body)}]
            elif isinstance(body, RoundRequest):
                sent = [{"update": self._update(task, body.pooled)} for task in body.tasks]
            elif isinstance(body, Close):
                sent = [{NOISY: self._audit(job, body)} for job, _ in body.models]
                delta = self._privacy.delta
                sent[0][NOISY]["spent"] = Spent(epsilon_of(self._budget.spent()[0], delta), delta)
        return [released(draft, self._rules) for draft in sent]

    def _behind(self, body: Body) -> Iterator[Slot]:
        """The last releases that the run must have made before this request."""
        experiment = self.study.experiment
        reached = [(job, experiment.rounds) for job, _ in getattr(body, "models", ())]
        if isinstance(body, RoundRequest):
            reached = [(task.job, min(task.round, experiment.rounds)) for task in body.tasks]
        elif isinstance(body, Hello) and body.resumed:
            yield _slot("rows")
        for job, rounds in reached:
            may_sit_out = self._method(job).strategy.reads_single_updates
            may_sit_out |= bool(self.study.training_of(job.model).parties_per_round)
            if rounds and job.federated and experiment.trains(job.model) and not may_sit_out:
                yield job.key, rounds - 1

    def _survey(self, survey: Survey) -> Named:
        counter, about, edges = self._counter, survey.about, survey.edges
        if edges is None:
            kinds = (kind for kind in ("rows", "categories", "sizes") if kind in self._costs.each)
            return {kind: self._noisy(kind, getattr(counter, kind)()) for kind in kinds}
        if about == "spreads":
            return {about: self._noisy(about, counter.spreads(edges), asked=edges)}
        ((job, weights),) = survey.models
        scored = counter.score(job, weights, counter.fitting(job, survey.pooled))
        if about == "calibration":
            exact = {
                "calibration": counter.calibration(scored, edges),
                "mean risk": counter.mean_risk(scored, survey.pooled.prevalences[job.seed]),
            }
        else:
            exact = {about: counter.scores(scored, edges)}
        return {kind: self._noisy(kind, each, job.key, survey) for kind, each in exact.items()}

    def _update(self, task: Task, pooled: Pooled) -> Named:
        """Each step is on the sum of all rows' clipped gradients, with noise."""
        objective, received, pace = task.objectives.get(self.data.name), task.model, pooled.pace
        if objective is None or received is None:
            return {}
        strategy, backend = self._method(task.job).strategy, self.study.backend
        party = PartyContext(self.data, task.job, task.round, pooled, lambda _: None)
        plan = plan_training(party, self._counter.fitting(task.job, pooled), received, objective)
        rate = plan.learning_rate / party.experiment.training.learning_rate * pace.learning_rate
        plan, cost = plan._replace(clip_norm=pace.clip_norm), self._costs.each["training"]
        counted = self._counted_rows  # as the coordinator has them, and they weigh the update
        rows = counted.counts[: None if task.job.seed == ALL_ROWS else -1].sum()
        rows = int(max(rows, counted.deviation, 1))

        def descend() -> Array:
            model, at = received.copy(), backend.layout.trainable
            deviation = 2 * pace.clip_norm * (pace.steps / cost) ** 0.5
            for _ in range(pace.steps):
                total = clipped_sum(backend, model, plan) + spending.noise((at.stop,), deviation)
                pull = plan.proximal * (model - plan.anchor) + plan.correction
                model[at] -= rate * (total / rows + pull[at])
            return model

        slot, asked = (task.job.key, task.round), (received, objective, party.scaler, pace)
        model = self._budget.release(slot, cost, self._costs.whole, asked, descend)
        self._budget.forget_before(task.job.key, task.confirmed)
        own = Update(self.data.name, model, rows, pace.steps, rate)
        return self._inner.update(strategy, task, own)

    @cached_property
    def _counted_rows(self) -> Noisy:
        return self._noisy("rows", self._counter.rows())

    def _audit(self, job: Job, close: Close) -> Named:
        """A shared model's counts by group, and the site's gaps as those show them."""
        if job.seed or not job.federated:
            return {}
        counter, models, pooled = self._counter, dict(close.models), close.pooled
        seeds = [Job(seed, job.model) for seed in range(self.study.experiment.seeds)]
        tested = counter.tested([(each, models[each]) for each in seeds], pooled)
        used = in_use(self.study.experiment, job.model)
        everyone = counter.in_use(used, models[used], pooled)
        by_group: dict[str, Callable[[bool], ExactCounts]] = {
            "outcomes": partial(counter.outcomes, tested)
        }
        if not self.study.schema.classes:
            by_group["flagged"] = partial(counter.flagged, everyone)
            by_group["recorded"] = partial(counter.recorded, everyone)
        if self._costs.gives_risks(job.model):
            by_group["errors"] = partial(counter.errors, tested)
        exact = {"people": counter.people(everyone)}
        for kind, count in by_group.items():
            exact |= {kind: count(False), f"{kind} overall": count(True)}
        asked = close.models, pooled
        counts = {kind: self._noisy(kind, each, job.model, asked) for kind, each in exact.items()}
        return {
            **counts,
            "levels": NoisyAudit(counts, self.study).paired().judgement(self.study.rules()),
        }

    def _noisy(self, kind: str, counts: ExactCounts, of: str = "", asked: object = None) -> Noisy:
        """The counts of that kind, `of` some model, with the noise that they were first given."""
        cost = self._costs.each[kind]
        deviation = (counts.reach / cost) ** 0.5

        def make() -> Array:
            return (counts.values + spending.noise(counts.values.shape, deviation)).round(1)

        found = self._budget.release(_slot(kind, of), cost, self._costs.whole, asked, make)
        return Noisy(found, deviation**2)


def _slot(kind: str, of: str = "") -> Slot:
    return f"the count '{kind}'" + f" of {of}" * bool(of), 0
