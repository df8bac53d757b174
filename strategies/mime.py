"""Mime (Karimireddy et al. 2021), with SGD and momentum as its base optimiser.

Parties first send their full gradient at the shared model x, whose mean is c. Every local step
then uses the server's momentum m, which stays fixed for the round:

    g = gradient(y) - gradient(x) + c,  on one batch
    y <- y - learning_rate * ((1 - beta) * g + beta * m)

Afterwards m <- (1 - beta) * c + beta * m. With variance_reduction 0 this is MimeLite.
"""

from typing import Any

import numpy as np
from pydantic import Field

import fedfair
from fedfair.base.arrays import Array
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class Mime(FedAvg):
    """Make local steps mimic centralized SGD with momentum."""

    costs = "Two exchanges a round, and three times the local computation."
    discloses = "As FedAvg, and each party's gradient at the shared model."
    needs = frozenset({"plain SGD"})

    class Settings(fedfair.Settings):
        beta: float = Field(0.9, ge=0, lt=1)
        """The share of the server's momentum that carries over from one round to the next. Every
        local step uses that momentum.
        """

        variance_reduction: float = Field(1.0, ge=0, le=1)
        """How much of the correction toward the federation's gradient each local step gets. 1 is
        Mime, and 0 is MimeLite.
        """

    def begin(self, model: Array) -> State:
        return State(model, {"m": np.zeros(len(model), np.float32)})

    def query(self, state: State, round_: int) -> Query | None:
        """A gradient is as costly as training, so it is asked only of those who will train."""
        more = round_ < self.consortium.experiment.rounds
        return Query("gradient", trainers_only=True) if more else None

    def receive(self, state: State, answers: dict[str, Any]) -> State:
        gradients = np.array([each.values for each in answers.values()])
        mean = np.average(gradients, axis=0, weights=[each.weight for each in answers.values()])
        return State(state.model, state.memory | {"c": mean.astype(np.float32)})

    def objective(self, state: State, party: str) -> Objective:
        beta = self.settings.beta
        return Objective(
            control=state.memory["c"],
            control_weight=self.settings.variance_reduction,
            correction=beta / (1 - beta) * state.memory["m"],
            rate_factor=1 - beta,
        )

    def step(self, state: State, mean: dict[str, Array]) -> State:
        beta, memory = self.settings.beta, state.memory
        return State(mean["model"], {"m": (1 - beta) * memory["c"] + beta * memory["m"]})
