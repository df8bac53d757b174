"""FedMinMax (Papadaki et al. 2022): lower the loss of the group that has the highest.

A row of group a weighs mu_a / rho_a, where rho_a is the group's share of all rows. From mu = rho,
each round sets mu <- the simplex projection of mu + rate * (each group's pooled loss).
The paper takes one gradient step a round, and its result is the mean of all rounds' models. Ours
trains as the run says, and its result is the mean of the later half.
"""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from fedfair.base.arrays import Array, ratio
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import Mitigation
from fedfair.party.context import PartyContext
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State
from fedfair.protocol.statistics import GroupSums

from .fedavg import FedAvg
from .simplex import projected


class GroupLosses(LocalRule):
    """Answers FedMinMax's query with the party's training losses, summed by group."""

    def answer(self, party: PartyContext, model: Array, query: Query) -> GroupSums:
        sample = party.sample("train")
        losses = party.study.backend.row_losses(model, sample.features, sample.labels)
        return GroupSums.of(losses, sample, "train")


class FedMinMax(FedAvg):
    """Give more weight to the group with the highest loss. It does not aim at parity."""

    costs = "Two exchanges a round."
    discloses = "As FedAvg, and each party's loss by group, each round."
    local = GroupLosses

    class Settings(Mitigation):
        rate: NonNegativeFloat = 0.05
        """The step size by which weight moves, each round, toward the groups with the highest loss.
        """

        average: bool = True
        """Whether the final model is the mean of the models from the later half of the rounds. If
        not, it is the last round's model.
        """

    def query(self, state: State, round_: int) -> Query | None:
        return Query("losses") if round_ < self.consortium.experiment.rounds else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        """Move weight to the groups with the highest loss. All attributes share one total."""
        sums, rows, people = (
            np.sum([getattr(each, name) for each in answers.values()], axis=0)[
                list(self.attributes)
            ]
            for name in ("sums", "rows", "headcounts")
        )
        present = people >= self.consortium.experiment.groups.min_rows
        shares = np.nan_to_num(ratio(rows * present, (rows * present).sum()))
        raised = state.memory.get("mu", shares) + self.settings.rate * np.nan_to_num(
            ratio(sums, rows)
        )
        mu = projected(raised.ravel(), present.ravel()).reshape(rows.shape)
        self.record("largest group weight", mu.max())
        weights = 1 + np.nan_to_num(ratio(mu, shares) - 1) / len(rows)
        return State(state.model, state.memory | {"mu": mu, "weights": weights})

    def objective(self, state: State, party: str) -> Objective:
        labels = self.consortium.schema.logits
        return Objective(self.attributes, state.memory["weights"][..., None].repeat(labels, -1))

    def step(self, state: State, mean: dict[str, Array]) -> State:
        done = state.memory.get("rounds", 0) + 1
        counted = max(done - self.consortium.experiment.rounds // 2, 1)
        before = state.memory.get("mean", mean["model"])
        memory = {"rounds": np.array(done), "mean": before + (mean["model"] - before) / counted}
        return State(mean["model"], state.memory | memory)

    def finish(self, state: State) -> Array:
        return state.memory.get("mean", state.model) if self.settings.average else state.model
