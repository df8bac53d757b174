"""FedOpt (Reddi et al. 2021): the server's optimiser takes the mean update for a gradient.

The adaptive forms are the paper's Algorithm 2, without bias correction and from v = 0.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

import fedfair
from fedfair.base.arrays import Array
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class FedOpt(FedAvg):
    """Run Adam, Yogi, Adagrad or momentum on the server."""

    class Settings(fedfair.Settings):
        optimizer: Literal["adam", "yogi", "adagrad", "momentum"] = "adam"
        learning_rate: PositiveFloat | None = None  # 1 for momentum, otherwise 0.01
        beta_1: float = Field(0.9, ge=0, lt=1)
        beta_2: float = Field(0.99, ge=0, lt=1)
        tau: PositiveFloat = 1e-3

    def begin(self, model: Array) -> State:
        return State(model, {"m": np.zeros(len(model)), "v": np.zeros(len(model))})

    def step(self, state: State, mean: dict[str, Array]) -> State:
        settings, m, v = self.settings, state.memory["m"], state.memory["v"]
        delta = mean["model"] - state.model
        if settings.optimizer == "momentum":
            m = settings.beta_1 * m + delta
            return State(state.model + (settings.learning_rate or 1.0) * m, {"m": m, "v": v})

        m, squared = settings.beta_1 * m + (1 - settings.beta_1) * delta, delta**2
        match settings.optimizer:
            case "adagrad":
                v = v + squared
            case "yogi":
                v = v - (1 - settings.beta_2) * squared * np.sign(v - squared)
            case "adam":
                v = settings.beta_2 * v + (1 - settings.beta_2) * squared
        stride = (settings.learning_rate or 0.01) * m / (np.sqrt(v) + settings.tau)
        return State(state.model + stride, {"m": m, "v": v})
