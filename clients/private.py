"""A party under a privacy budget. Nothing leaves it but what is made here.

Neighbouring tables differ in one row's inputs, label and groups. How many rows there are, and
which are for testing, depends on none of those.
"""

from collections.abc import Sequence

import numpy as np

from fedfair.analyses.base import Tested
from fedfair.analyses.noisy_counts import as_paired
from fedfair.base.arrays import Array
from fedfair.errors import Refusal
from fedfair.models.base import Trained, TrainingPlan
from fedfair.models.clipping import clipped_sum
from fedfair.party import budget as spending
from fedfair.party.budget import Budget, cost_of, epsilon_of
from fedfair.party.context import PartyContext
from fedfair.party.data import PartyData
from fedfair.party.folds import Folds
from fedfair.protocol.jobs import main_jobs
from fedfair.protocol.messages import Body, Close, Hello, Objective, Pooled, Round, Task
from fedfair.protocol.noisy import NOISY, SCORE_EDGES, SIZE_EDGES, Levels, Noisy, Spent
from fedfair.protocol.statistics import Statistic

from .gate import Draft

SHARES = {"scales": 8, "training": 74, "cut": 4, "counts": 14}  # of the cost, where all are needed


class Private:
    def __init__(self, data: PartyData, budget: Budget) -> None:
        self._data, self._budget, self._study = data, budget, data.study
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

    def accounted(self, body: Body, drafts: list[Draft]) -> list[Draft]:
        """The drafts without all that is for the site's own page."""
        if isinstance(body, Hello):
            return [{NOISY: {"scales": self._scales()}}]
        section = "update" if isinstance(body, Round) else NOISY
        kept: list[Draft] = [{section: dict(draft.get(section, {}))} for draft in drafts]
        if isinstance(body, Close):
            delta = self._privacy.delta
            kept[0][NOISY]["spent"] = Spent(epsilon_of(self._budget.spent()[0], delta), delta)
        return kept

    def plan(self, plan: TrainingPlan, objective: Objective) -> TrainingPlan:
        if objective.reweigh or objective.control_weight:
            raise Refusal("its budget covers no objective with `reweigh` or `control_weight`")
        privacy, usual = self._privacy, self._study.experiment.training.learning_rate
        return plan._replace(
            bounds=np.zeros(privacy.steps + 1, int),
            learning_rate=plan.learning_rate / usual * privacy.learning_rate,
            clip_norm=privacy.clip_norm,
        )

    def train(self, party: PartyContext, task: Task, plan: TrainingPlan) -> Trained:
        """Each step is on the mean of all rows' clipped gradients, with noise."""
        received, steps, cost = task.model, self._privacy.steps, self.costs["training"]
        assert received is not None

        def descend() -> Array:
            model, backend = received.copy(), party.study.backend
            deviation, at = 2 * plan.clip_norm * (steps / cost) ** 0.5, backend.layout.trainable
            for _ in range(steps):
                total = clipped_sum(backend, model, plan) + spending.noise((at.stop,), deviation)
                pull = plan.proximal * (model - plan.anchor) + plan.correction
                model[at] -= plan.learning_rate * (total / len(plan.targets) + pull[at])
            return model

        asked = received, task.objectives[party.name], party.scaler
        model = self._budget.release((task.job.key, task.round), cost, self._whole, asked, descend)
        self._budget.forget_before(task.job.key, task.confirmed)
        return Trained(model)

    def scores(self, final: Sequence[Tested]) -> Noisy:
        """By label and score. Each row is counted once, by a seed that does not test it."""
        data, counts = self._data, np.zeros((2, len(SCORE_EDGES) + 1))
        unseen = np.ones(len(data.rows.labels), bool)
        for tested in final:
            for part in ("validation", "train"):
                rows = data.indices(tested.party.job.seed, part)
                if (new := unseen[rows]).any():
                    sample, unseen[rows] = tested.party.sample(part)[new], False
                    log_odds = tested.model.scorer(tested.model.weights, sample)
                    np.add.at(counts, (sample.labels, np.searchsorted(SCORE_EDGES, log_odds)), 1)
        return self._noisy("cut", final, counts, 2, (~unseen).sum())

    def counts(self, final: Sequence[Tested], pooled: Pooled) -> dict[str, Statistic | None]:
        """Of all seeds' test rows, at the cut that all sites share."""
        folds, party = Folds.of(self._data), final[0].party
        cut = pooled.cuts[party.job.model]
        margins = np.concatenate([_margins(each, cut) for each in final])
        counts = folds.tabulator(self._study.metrics).counts(margins)[:-1]
        moved = 2 * len(counts) * np.bincount(folds.rows).max() ** 2
        noisy = self._noisy("counts", final, counts, moved, len(folds.rows), cut)
        own = as_paired(noisy, self._study)
        return {"counts": noisy, "levels": Levels(own.gaps, own.overall, own.floors)}

    def _scales(self) -> Noisy:
        """Each numeric column's values, counted by sign and power of two."""
        values, bins = self._data.rows.values, len(SIZE_EDGES) + 1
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
        return Noisy(found, variance, len(self._data.rows.labels), int(counted))


def _margins(tested: Tested, cut: float) -> Array:
    """Never by the party's own cut, which any of its rows could move."""
    model, test = tested.model, tested.party.sample("test")
    return model.decided(test) if model.decided else model.scorer(model.weights, test) - cut
