"""SCAFFOLD (Karimireddy et al. 2020), option II: each step adds c - c_i to the gradient.

c_i is party i's mean gradient in its last round, and c their mean, weighted by rows like the
model. The server can work out c_i from the update, so it keeps them all, and only the
difference is sent.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

import fedfair
from fedfair.base.arrays import Array
from fedfair.protocol.messages import Objective
from fedfair.protocol.rounds import State, Update

from .fedavg import FedAvg


class Scaffold(FedAvg):
    """Correct each party's drift toward its own data with control variates."""

    costs = "Sends each party a second array the size of the model."
    needs = frozenset({"plain SGD", "exact counts"})  # the parties' rows weigh their controls
    leave_one_out = FedAvg.leave_one_out  # `aggregate` adds only to the memory

    class Settings(fedfair.Settings):
        strength: NonNegativeFloat = 1.0
        """How much of the correction for drift each local step gets. 1 is the published method, and
        0 is no correction.
        """

        server_learning_rate: PositiveFloat = 1.0
        """The share of the parties' mean update that the server applies each round."""

    def begin(self, model: Array) -> State:
        controls = np.zeros((len(self.consortium.parties), len(model)), np.float32)
        return State(model, {"controls": controls, "control": np.zeros(len(model))})

    def objective(self, state: State, party: str) -> Objective:
        return Objective(correction=self._correction(state, party))

    def step(self, state: State, mean: dict[str, Array]) -> State:
        stride = self.settings.server_learning_rate * (mean["model"] - state.model)
        return State(state.model + stride)

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        consortium, trainable = self.consortium, self.layout.trainable
        controls = state.memory["controls"].copy()
        for update in updates:
            applied = (state.model - update.model) / (update.steps * update.learning_rate)
            own = applied - self._correction(state, update.party)
            controls[consortium.index[update.party], trainable] = own[trainable]
        rows = consortium.train_rows
        memory = {"controls": controls, "control": np.average(controls, axis=0, weights=rows)}
        return State(super().aggregate(state, updates).model, memory)

    def _correction(self, state: State, party: str) -> Array:
        own = state.memory["controls"][self.consortium.index[party]]
        return (self.settings.strength * (state.memory["control"] - own)).astype(np.float32)
