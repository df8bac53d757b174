"""FedFB (Zeng et al. 2021): FairBatch's weights on each group and label, moved by the server.

With L(a, y) a cell's pooled mean loss and P its share of the rows, a row weighs lambda / P:
    EO  lambda(a, y) adds up to P(y) over the groups, and moves with d = L(a, y).
    DP  lambda(a, 0) + lambda(a, 1) = 2 P(a), where P is now the group's share. lambda(a, 0) moves
        with d = P(0|a) L(a, 0) + P(1|a) (1 - L(a, 1)), which for errors is the selection rate.
Each round's step has a fixed length. The paper measures d from one group, and we from the groups'
mean, which is the same for two. docs/reference/strategies.md lists how the authors' code differs.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from fedfair.base.arrays import Array, ratio
from fedfair.data.sample import Sample
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import Mitigation
from fedfair.party.context import PartyContext
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.policy import Policy
from fedfair.protocol.rounds import State
from fedfair.protocol.statistics import GroupSums, Headcounted, axes
from fedfair.protocol.words import mapped

from .fedavg import FedAvg
from .simplex import projected


class CellLosses(Headcounted):
    """Losses on the training rows, summed by group and label."""

    sums: Annotated[np.ndarray, axes("attribute group label")]
    rows: Annotated[np.ndarray, axes("attribute group label")]

    @property
    def headcounts(self) -> Array:
        """The number of people in each group and label, whatever they weigh."""
        return self.rows if self.people is None else self.people

    def release(self, policy: Policy) -> Self:
        withheld = policy.withheld_labels(self.headcounts, "train")
        shown = mapped(self, lambda each: each * ~withheld[..., None])
        shown.withheld = {"rows": withheld}
        return shown


class ByCell(LocalRule):
    """Answers FedFB's query with the party's training losses, summed by group and label."""

    def answer(self, party: PartyContext, model: Array, query: Query) -> CellLosses:
        sample = party.sample("train")
        if self.settings.loss == "errors":
            losses = (party.model(model)(sample) > 0) != sample.labels
        else:
            losses = party.study.backend.row_losses(model, sample.features, sample.labels)
        labels = sample.labels[:, None] == np.arange(2)

        def by_cell(values: Array, rows: Sample) -> Array:
            return np.stack([GroupSums.of(each, rows, "train").sums for each in values.T], axis=-1)

        sums = by_cell(labels * losses[:, None], sample)
        people = by_cell(labels, replace(sample, weights=None)).astype(int)
        if sample.weights is None:
            return CellLosses(sums, people)
        return CellLosses(sums, by_cell(labels, sample), people=people)


class FedFB(FedAvg):
    """Move the weight of each group and label, each round, against the pooled gap."""

    costs = "Two exchanges a round."
    discloses = "As FedAvg, and each party's loss by group and label, each round."
    needs = frozenset({"two classes"})
    local = ByCell

    class Settings(Mitigation):
        metric: Literal["dp_gap", "eo_gap", "opportunity_gap"] = "dp_gap"
        """The pooled gap to close."""

        alpha: NonNegativeFloat = 0.01
        """The length of the step by which the weights of the groups and labels move each round."""

        loss: Literal["errors", "cross-entropy"] = "errors"
        """How each group's results are measured when the weights move: by its wrong decisions
        (`errors`), or by the training loss (`cross-entropy`).
        """

    def query(self, state: State, round_: int) -> Query | None:
        return Query("losses") if round_ < self.consortium.experiment.rounds else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        first, *others = answers.values()
        pooled, places = sum(others, first), list(self.attributes)
        before = state.memory.get("weights", np.ones(pooled.rows[places].shape))
        totals = pooled.sums[places], pooled.rows[places], pooled.headcounts[places]
        cells = zip(before, *totals, strict=True)
        return State(state.model, {"weights": np.array([self._moved(*each) for each in cells])})

    def objective(self, state: State, party: str) -> Objective:
        return Objective(self.attributes, state.memory["weights"])

    def _moved(self, weights: Array, sums: Array, rows: Array, people: Array) -> Array:
        """Return one attribute's next weights. All arrays are shaped (group, label).

        A group with too few people keeps its weights.
        """
        floor, everyone = self.consortium.experiment.groups.min_rows, rows.sum() or 1
        if self.settings.metric == "dp_gap":
            sizes = rows.sum(axis=1)
            rates = ratio(sums[:, 0] + rows[:, 1] - sums[:, 1], sizes)
            step = self._step(rates, people.sum(axis=1) >= floor)
            against = (weights[:, 0] + np.nan_to_num(ratio(step, sizes / everyone))).clip(0, 2)
            return np.stack([against, 2 - against], axis=1)
        present = (people >= floor) & [self.settings.metric == "eo_gap", True]
        shares, moved = rows * present / everyone, weights.copy()
        raised = weights * shares + self._step(ratio(sums, rows), present)
        for label, own in enumerate(present.T):
            lambdas = projected(raised[:, label], own, shares[:, label].sum())
            moved[own, label] = lambdas[own] / shares[own, label]
        return moved

    def _step(self, figures: Array, present: Array) -> Array:
        """With two groups, it moves one's lambdas by a length of alpha, and the other's back."""
        known = np.where(present, figures, 0)
        apart = (known - known.sum(axis=0) / np.maximum(present.sum(axis=0), 1)) * present
        return self.settings.alpha * 2**0.5 * apart / max(np.linalg.norm(apart), 1e-12)
