"""Global reweighing (Abay et al. 2020): one table of weights, from everyone's summed counts."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fedfair.metrics import FALSE_POSITIVE, TRUE_POSITIVE
from fedfair.reweighing import balancing_weights
from fedfair.strategy import Mitigation, State
from fedfair.wire import Objective, Sounding, Survey

from .fedavg import FedAvg


class ReweighGlobal(FedAvg):
    """Weight rows so that the federation's labels are independent of the group."""

    costs = "One more exchange, at the start."
    discloses = "As FedAvg, and each party's training rows by group and label."

    class Settings(Mitigation):
        strength: float = Field(1.0, ge=0, le=1)

    def survey(self, state: State, round_: int) -> Survey | None:
        return "tally" if round_ == 0 else None

    def surveyed(self, state: State, soundings: Sequence[Sounding]) -> State:
        totals = np.sum([each.tally.totals for each in soundings if each.tally], axis=0)
        attribute = self.consortium.attribute(self.settings.attribute)
        counts = totals[attribute, [FALSE_POSITIVE, TRUE_POSITIVE]].T
        return State(state.model, {"weights": balancing_weights(counts, self.settings.strength)})

    def objective(self, state: State, party: str) -> Objective:
        attribute = self.consortium.attribute(self.settings.attribute)
        return Objective(attribute, cell_weights=state.memory["weights"])
