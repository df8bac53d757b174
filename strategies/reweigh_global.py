"""Global reweighing (Abay et al. 2020): one table of weights, from everyone's summed counts."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from fedfair.methods.part import Mitigation
from fedfair.metrics.gaps import FALSE_POSITIVE, TRUE_POSITIVE
from fedfair.party.reweighing import balancing_weights
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class ReweighGlobal(FedAvg):
    """Weight rows so that the federation's labels are independent of the group."""

    costs = "One more exchange, at the start."
    discloses = "As FedAvg, and each party's training rows by group and label."
    needs = frozenset({"two classes"})

    class Settings(Mitigation):
        strength: NonNegativeFloat = 1.0
        """How far to reweigh. 0 leaves the rows as they are, 1 makes the label independent of the
        group over the whole federation, and more than 1 overcorrects.
        """

    def query(self, state: State, round_: int) -> Query | None:
        return Query("counts") if round_ == 0 else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        totals = np.sum([each.tally.totals for each in answers.values()], axis=0)
        cells = (totals[at, [FALSE_POSITIVE, TRUE_POSITIVE]].T for at in self.attributes)
        weights = [balancing_weights(counts, self.settings.strength) for counts in cells]
        return State(state.model, {"weights": np.array(weights)})

    def objective(self, state: State, party: str) -> Objective:
        return Objective(self.attributes, cell_weights=state.memory["weights"])
