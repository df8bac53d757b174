"""q-FedAvg (Li et al. 2020): a party weighs its rows n times its loss F to the power q.

With L = 1 / learning rate and d = L (x - y), the step is
    x <- x - sum(n F^q d) / sum(n (q F^(q - 1) |d|^2 + L F^q))
The authors bring n in by drawing each round's parties in proportion to it. Here every party may
train in every round, so n weighs both sums instead.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat

import fedfair
from fedfair.base.arrays import Array
from fedfair.protocol.rounds import State, Update

from .fedavg import FedAvg

LEAST_LOSS = 1e-10


class QFFL(FedAvg):
    """Give more say to parties with a higher loss. It evens out parties, not groups."""

    discloses = "As FedAvg, and each party's loss, each round."
    needs = frozenset({"losses"})
    leave_one_out = FedAvg.leave_one_out  # each update's terms are its own
    summable = True

    class Settings(fedfair.Settings):
        q: NonNegativeFloat = 0.1
        """The power to which a party's loss is raised to give its weight. With 0 the losses play no
        part, and a larger power favours the parties that the model fits worst.
        """

        weighting: Literal["rows", "equal"] = "rows"
        """What a party weighs before its loss is counted. With `rows` it weighs its number of
        training rows, so that a `q` of 0 is FedAvg. With `equal` all parties weigh the same, as in
        Flower's `QFedAvg`.
        """

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        if self.settings.weighting == "equal":
            return np.ones(len(updates))
        return super().weights(state, updates)

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        """Return the step's numerator and denominator, each over L to suit a secure sum."""
        q, loss = self.settings.q, update.loss + LEAST_LOSS
        change = (state.model - update.model).astype(float)
        squared = np.square(change[self.layout.trainable]).sum() / update.learning_rate
        return {"pull": loss**q * change, "bound": q * loss ** (q - 1) * squared + loss**q}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        return State(state.model - mean["pull"] / mean["bound"])
