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
        """The optimiser that the server runs. It treats the parties' mean update as a gradient."""

        learning_rate: PositiveFloat | None = None
        """The server's learning rate. Unless you set it, it is 1 for `momentum` and 0.01 for the
        other optimisers.
        """

        beta_1: float = Field(0.9, ge=0, lt=1)
        """The share of the server's momentum that carries over from one round to the next."""

        beta_2: float = Field(0.99, ge=0, lt=1)
        """The share of the running mean of squared updates that carries over from one round to the
        next, in `adam` and `yogi`.
        """

        tau: PositiveFloat = 1e-3
        """A small number that is added to the denominator of each adaptive step, so that no step
        grows too long. `momentum` does not use it.
        """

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
