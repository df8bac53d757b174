"""FedNova (Wang et al. 2020), for plain SGD: x <- x - mean(steps) * mean((x - y) / steps)."""

from typing import Any

from fedfair.arrays import Array
from fedfair.strategy import State
from fedfair.wire import Update

from .fedavg import FedAvg


class FedNova(FedAvg):
    """Average progress per step, so that parties that take more steps do not dominate."""

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        return {"direction": (state.model - update.model) / update.steps, "steps": update.steps}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        return State(state.model - mean["steps"] * mean["direction"])
