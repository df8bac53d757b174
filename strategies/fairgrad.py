"""FairGrad (Maheshwari and Perrot 2023): weights from the multipliers of fairness constraints.

F is a group's pooled rate less everyone's, on training rows. Each round sets
    u <- max(0, u + rate * (F - epsilon)),  l <- max(0, l - rate * (F + epsilon))
and a row weighs 1 + sum of (u - l) * (the change in F if that row is got wrong) * (all rows).
A weight may be negative. The paper moves the multipliers at every batch, and we once a round.
"""

from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat

from fedfair.base.arrays import ratio
from fedfair.methods.part import Mitigation
from fedfair.metrics.gaps import ACCURACY, FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State

from .fedavg import FedAvg

# By metric, and by each of its rates: which way an error on a row of label 0, and of 1, moves it.
RATES = {
    "dp_gap": {SELECTION: (1, -1)},
    "eo_gap": {TRUE_POSITIVE: (0, -1), FALSE_POSITIVE: (1, 0)},
    "opportunity_gap": {TRUE_POSITIVE: (0, -1)},
    "accuracy_gap": {ACCURACY: (-1, -1)},
}


class FairGrad(FedAvg):
    """Raise the weight of the rows whose errors widen the pooled gap, until it is closed."""

    costs = "Two exchanges a round."
    discloses = "As FedAvg, and each party's rates by group, each round."
    needs = frozenset({"two classes"})

    class Settings(Mitigation):
        metric: Literal["dp_gap", "eo_gap", "opportunity_gap", "accuracy_gap"] = "dp_gap"
        """The pooled gap to close."""

        rate: NonNegativeFloat = 0.2
        """The step size by which the multipliers, and so the rows' weights, move each round."""

        epsilon: NonNegativeFloat = 0.0
        """How far a group's rate may lie from everyone's before its rows are weighted differently.
        It has nothing to do with the privacy budget.
        """

    def query(self, state: State, round_: int) -> Query | None:
        return Query("counts") if round_ < self.consortium.experiment.rounds else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        settings, (first, *others) = self.settings, answers.values()
        tally, rates = sum(others, first).tally[list(self.attributes)], RATES[settings.metric]
        everyone = tally.totals[:, SELECTION].sum(axis=-1)[:, None, None]
        tally = tally.keep(tally.rows >= self.consortium.experiment.groups.min_rows)
        hits, totals = tally.hits[:, list(rates)], tally.totals[:, list(rates)]
        rows = totals.sum(axis=-1, keepdims=True)
        excess = np.nan_to_num(ratio(hits, totals) - ratio(hits.sum(axis=-1, keepdims=True), rows))
        upper, lower = (
            np.maximum(state.memory.get(name, 0) + settings.rate * (side - settings.epsilon), 0)
            for name, side in (("upper", excess), ("lower", -excess))
        )
        net = upper - lower
        self.record("largest multiplier", np.abs(net).max())
        pulls = everyone * (ratio(net, totals) - ratio(net.sum(axis=-1, keepdims=True), rows))
        weights = 1 + np.einsum("arg,ry->agy", np.nan_to_num(pulls), list(rates.values()))
        return State(state.model, {"upper": upper, "lower": lower, "weights": weights})

    def objective(self, state: State, party: str) -> Objective:
        return Objective(self.attributes, state.memory["weights"])
