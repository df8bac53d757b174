"""FairFed (Ezzeldin et al. 2023), with local reweighing.

From w = n_k / n, each round sets w <- w - beta * (D - mean D). D is how far a party's signed
gap, for the model that it received, lies from the pooled one. A party that lacks one of the
two groups uses its distance from the pooled accuracy. Among more than two groups, the two
compared are the pool's highest and lowest.

The rule can drive a weight below 0. It is then held at 0, from where it can rise again.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat

from fedfair.base.arrays import Array, ratio
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import Mitigation
from fedfair.metrics.gaps import ACCURACY, SELECTION, TRUE_POSITIVE
from fedfair.models.base import Trained
from fedfair.party.context import PartyContext
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State, Update
from fedfair.protocol.statistics import Statistic

from .fedavg import FedAvg


class WithCounts(LocalRule):
    """Sends, with each update, the party's counts by group under the model that it received."""

    def reply(
        self, party: PartyContext, model: Array, objective: Objective, trained: Trained
    ) -> dict[str, Statistic]:
        return {"counts": self.answer(party, model, Query("counts"))}


class FairFed(FedAvg):
    """Give less weight to parties whose gap differs from the federation's."""

    costs = "Each party also scores the shared model on its training rows, each round."
    discloses = "As FedAvg, and each party's rates by group, each round."
    needs = frozenset({"two classes"})
    local = WithCounts

    class Settings(Mitigation):
        beta: NonNegativeFloat = 1.0
        """How far a party's weight moves each round, for each unit by which its gap is further from
        the pooled gap than the average party's is. With 0, the weights stay as in FedAvg.
        """

        metric: Literal["dp_gap", "opportunity_gap"] = "dp_gap"
        """The gap on which the parties are compared with the federation."""

        reweigh: NonNegativeFloat = 1.0
        """The strength of the local reweighing that each party also applies, as in `reweigh-local`.
        0 turns it off.
        """

    def begin(self, model: Array) -> State:
        rows = self.consortium.train_rows
        return State(model, {"weights": np.divide(rows, sum(rows))})

    def objective(self, state: State, party: str) -> Objective:
        return Objective(self.attribute, reweigh=self.settings.reweigh)

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        return self._moved(*self._gather(state, updates))

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        weights = state.memory["weights"].copy()
        weights[self._places(updates)] = self.weights(state, updates)
        return State(super().aggregate(state, updates).model, {"weights": weights})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        """Without a party the pooled gap and mean D change, so every weight is found anew."""
        if len(updates) == 1:
            return state.model[None]
        gathered, weights = self._gather(state, updates), np.zeros((len(updates),) * 2)
        for out, others in enumerate(~np.eye(len(updates), dtype=bool)):
            weights[out, others] = self._moved(*(array[others] for array in gathered))
        models = np.array([update.model for update in updates], float)
        return (weights @ models / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def _places(self, updates: Sequence[Update]) -> list[int]:
        return [self.consortium.index[update.party] for update in updates]

    def _gather(self, state: State, updates: Sequence[Update]) -> tuple[Array, Array, Array]:
        """By party: the last weight, and hits and totals by (rate, group)."""
        attribute = self.attribute
        tallies = [update.statistics["counts"].tally for update in updates]
        hits = np.array([tally.hits[attribute] for tally in tallies])
        totals = np.array([tally.totals[attribute] for tally in tallies])
        return state.memory["weights"][self._places(updates)], hits, totals

    def _moved(self, weights: Array, hits: Array, totals: Array) -> Array:
        rate = SELECTION if self.settings.metric == "dp_gap" else TRUE_POSITIVE
        right, rows = hits[:, ACCURACY].sum(axis=1), totals[:, ACCURACY].sum(axis=1)
        distance = np.abs(ratio(right, rows) - ratio(right.sum(), rows.sum()))
        pooled = ratio(hits[:, rate].sum(axis=0), totals[:, rate].sum(axis=0))
        if np.isfinite(pooled).sum() > 1:
            high, low = np.nanargmax(pooled), np.nanargmin(pooled)
            own = ratio(hits[:, rate], totals[:, rate])
            apart = np.abs(own[:, high] - own[:, low] - (pooled[high] - pooled[low]))
            distance = np.where(np.isnan(apart), distance, apart)
        known = np.isfinite(distance)  # a party too small to report anything keeps its weight
        excess = np.where(known, distance - distance[known].sum() / max(known.sum(), 1), 0)
        moved = np.maximum(weights - self.settings.beta * excess, 0)
        return moved if moved.any() else np.full(len(moved), 1 / len(self.consortium.parties))
