"""A privacy budget, around plain or secure aggregation. Only what is made here leaves a site.

Neighbouring tables differ in one row's inputs, label and groups. How many rows there are, and
which are for testing, depends on none of those.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import msgspec
import numpy as np
import pandas as pd
from scipy.special import logit

from fedfair.aggregation import noisy_totals
from fedfair.aggregation.aggregator import Aggregator, Ask, Introduced
from fedfair.aggregation.gate import Draft, Gate, Named
from fedfair.analyses.base import Analysis, Tested
from fedfair.analyses.noisy_counts import as_paired
from fedfair.analyses.outputs import RunOutputs
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.errors import Refusal
from fedfair.methods.strategy import Strategy
from fedfair.models.base import Trained, TrainingPlan
from fedfair.models.clipping import clipped_sum
from fedfair.party import budget as spending
from fedfair.party.budget import Budget, cost_of, epsilon_of
from fedfair.party.context import PartyContext
from fedfair.party.data import PartyData
from fedfair.party.folds import Folds
from fedfair.protocol.jobs import Job, all_seeds, main_jobs
from fedfair.protocol.messages import Answer, Body, Close, Inquiry, Pooled, Round, Task
from fedfair.protocol.noisy import NOISY, SCORE_EDGES, SIZE_EDGES, Noisy, Spent
from fedfair.protocol.rounds import Update
from fedfair.protocol.statistics import Introduction, Packed
from fedfair.runs.model_files import Cut

SHARES = {"scales": 8, "training": 74, "cut": 4, "counts": 14}  # of the cost, where all are needed


class NoisedGate(Gate):
    """Adds noise, charges the site's budget, and passes the result to the `inner` gate."""

    def __init__(self, inner: Gate, budget: Budget) -> None:
        super().__init__(data := inner.data)
        self._inner, self._budget, self.masks = inner, budget, inner.masks
        experiment, schema = data.study.experiment, data.study.schema
        self._privacy = experiment.privacy
        self._whole = cost_of(self._privacy.epsilon, self._privacy.delta)
        self._numbers = [at for at, c in enumerate(schema.columns) if c.is_standardised]
        jobs = [job for job in main_jobs(experiment, 0) if job.federated]
        models = len({job.model for job in jobs})
        releases = {
            "scales": int(experiment.pools_scaling and bool(self._numbers)),
            "training": experiment.rounds * sum(experiment.trains(job.model) for job in jobs),
            "cut": models * (data.study.threshold.kind != "probability"),
            "counts": models,
        }
        shares = sum(SHARES[kind] for kind, count in releases.items() if count)
        self.costs = {k: self._whole * SHARES[k] / shares / n for k, n in releases.items() if n}
        budget.require_room(self._whole)

    def introduce(self, introduction: Introduction) -> Draft:
        self._inner.introduce(introduction)  # for its refusals, which rest on no row's values
        return {NOISY: {"scales": self._scales()}}

    def update(self, strategy: Strategy, task: Task, own: Update) -> Named:
        return self._inner.update(strategy, task, own)

    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        """The other sections are for the site's own page."""
        section = "update" if isinstance(body, Round) else NOISY
        kept: list[Draft] = [{section: dict(draft.get(section, {}))} for draft in drafts]
        if isinstance(body, Close):
            delta = self._privacy.delta
            kept[0][NOISY]["spent"] = Spent(epsilon_of(self._budget.spent()[0], delta), delta)
        return self._inner.release(body, kept)

    def train(
        self, party: PartyContext, task: Task, plan: TrainingPlan
    ) -> tuple[TrainingPlan, Trained]:
        """Each step is on the mean of all rows' clipped gradients, with noise."""
        objective, privacy, received = task.objectives[party.name], self._privacy, task.model
        assert received is not None
        if objective.reweigh or objective.control_weight:
            raise Refusal("its budget covers no objective with `reweigh` or `control_weight`")
        steps, cost = privacy.steps, self.costs["training"]
        usual = self.study.experiment.training.learning_rate
        plan = plan._replace(
            bounds=np.zeros(steps + 1, int),
            learning_rate=plan.learning_rate / usual * privacy.learning_rate,
            clip_norm=privacy.clip_norm,
        )

        def descend() -> Array:
            model, backend = received.copy(), party.study.backend
            deviation, at = 2 * plan.clip_norm * (steps / cost) ** 0.5, backend.layout.trainable
            for _ in range(steps):
                total = clipped_sum(backend, model, plan) + spending.noise((at.stop,), deviation)
                pull = plan.proximal * (model - plan.anchor) + plan.correction
                model[at] -= plan.learning_rate * (total / len(plan.targets) + pull[at])
            return model

        asked = received, objective, party.scaler
        model = self._budget.release((task.job.key, task.round), cost, self._whole, asked, descend)
        self._budget.forget_before(task.job.key, task.confirmed)
        return plan, Trained(model)

    def answer(self, request: Inquiry, final: list[Tested], analyses: Sequence[Analysis]) -> Draft:
        """Counts by label and score. Each row is counted once, by a seed that does not test it."""
        data, counts = self.data, np.zeros((2, len(SCORE_EDGES) + 1))
        unseen = np.ones(len(data.rows.labels), bool)
        for tested in final:
            for part in ("validation", "train"):
                rows = data.indices(tested.party.job.seed, part)
                if (new := unseen[rows]).any():
                    sample, unseen[rows] = tested.party.sample(part)[new], False
                    log_odds = tested.model.scorer(tested.model.weights, sample)
                    np.add.at(counts, (sample.labels, np.searchsorted(SCORE_EDGES, log_odds)), 1)
        return {NOISY: {"scores": self._noisy("cut", final, counts, 2, (~unseen).sum())}}

    def conclude(self, final: list[Tested], pooled: Pooled) -> Draft:
        """Counts of all seeds' test rows, at the cut that all sites share."""
        folds, party = Folds.of(self.data), final[0].party
        cut = pooled.cuts[party.job.model]
        margins = np.concatenate([_margins(each, cut) for each in final])
        counts = folds.tabulator(self.study.metrics).counts(margins)[:-1]
        moved = 2 * len(counts) * np.bincount(folds.rows).max() ** 2
        noisy = self._noisy("counts", final, counts, moved, len(folds.rows), cut)
        return {NOISY: {"counts": noisy, "levels": as_paired(noisy, self.study).judgement}}

    def _scales(self) -> Noisy:
        """Each numeric column's values, counted by sign and power of two."""
        values, bins = self.data.rows.values, len(SIZE_EDGES) + 1
        if "scales" not in self.costs:
            return Noisy(np.zeros((0, bins), int), 0.0, len(values), len(values))
        known = (cells[~np.isnan(cells)] for cells in values[:, self._numbers].T)
        counts = [np.bincount(np.searchsorted(SIZE_EDGES, each), minlength=bins) for each in known]
        return self._noisy("scales", [], np.array(counts), 2 * len(counts), len(values))

    def _noisy(
        self,
        kind: str,
        final: Sequence[Tested],
        counts: Array,
        moved: float,
        counted: int,
        cut: float = 0,
    ) -> Noisy:
        """`moved` is the square of the farthest that one row can move the counts."""
        cost, variance = self.costs[kind], float(moved / self.costs[kind])
        what = f"the {kind}" + (f" of {final[0].party.job.model}" if final else "")
        asked = cut, [(each.model.weights, each.party.scaler) for each in final]

        def make() -> Array:
            return np.rint(counts + spending.noise(counts.shape, variance**0.5)).astype(int)

        found = self._budget.release((what, 0), cost, self._whole, asked, make)
        return Noisy(found, variance, len(self.data.rows.labels), int(counted))


class Noised(Aggregator):
    """Works out the scaling, the cuts and the pooled figures from the sites' noisy counts."""

    def __init__(self, inner: Aggregator) -> None:
        super().__init__(inner.study)
        self._inner = inner

    def gate(self, data: PartyData, budget: Budget | None) -> Gate:
        assert budget
        return NoisedGate(self._inner.gate(data, budget), budget)

    def collect(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        return self._inner.collect(answers)

    def introduce(self, answers: dict[str, Answer]) -> Introduced:
        experiment, scales = self.study.experiment, _summed(answers, "scales")
        self._rows, scaler = scales.rows, noisy_totals.scaler(scales, self.study.schema)
        seeds = all_seeds(experiment) * experiment.pools_scaling
        return Introduced({}, Pooled(dict.fromkeys(seeds, scaler)))

    def before_closing(self, request: Close, ask: Ask) -> Close:
        """With one cut for each model, for all sites and seeds."""
        study, models, cuts = self.study, dict(request.models), {}
        for job in (job for job in models if job.federated and not job.seed):
            if study.threshold.kind == "probability":
                cuts[job.model] = float(logit(study.threshold.value))
            else:
                final = [models[Job(seed, job.model)] for seed in range(study.experiment.seeds)]
                answers = ask(Inquiry(NOISY, job, final, b"", {}, request.pooled))
                cuts[job.model] = noisy_totals.cut(_summed(answers, "scores"), study.threshold)
        return Close(
            request.models, msgspec.structs.replace(request.pooled, cuts=cuts), request.own
        )

    def outputs(self, found: RunOutputs, request: Close) -> RunOutputs:
        """Each model's estimate is from the summed counts, beside each site's own judgement."""
        for job, kept in found.measured.items():
            if job.federated:
                cut = Cut(request.pooled.cuts[job.model], self._rows, False)
                kept["cut"] = {POOLED: Packed.of(cut)}
            if counts := found.of_job("counts", job):
                total = as_paired(reduce(add, counts.values()), self.study)
                found.compared[job]["estimates"] = kept["levels"] | {POOLED: Packed.of(total)}
        spent = found.of_job("spent", next(iter(found.measured)))
        rows = [(party, each.epsilon, each.delta) for party, each in spent.items()]
        table = pd.DataFrame(rows, columns=["party", "epsilon", "delta"])
        return replace(found, tables={"privacy": table})


def _summed(answers: dict[str, Answer], name: str) -> Noisy:
    """Over the sites, unless it came as their secure sum."""
    sections = (answer[0].get(NOISY, {}) for answer in answers.values() if answer)
    return reduce(add, (each[name].open() for each in sections if name in each))


def _margins(tested: Tested, cut: float) -> Array:
    """Never by the party's own cut, which any of its rows could move."""
    model, test = tested.model, tested.party.sample("test")
    return model.decided(test) if model.decided else model.scorer(model.weights, test) - cut
