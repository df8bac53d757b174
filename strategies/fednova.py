"""FedNova (Wang et al. 2020), for plain SGD: x <- x - mean(steps) * mean((x - y) / steps)."""

from typing import Any

from fedfair.base.arrays import Array
from fedfair.protocol.rounds import State, Update

from .fedavg import FedAvg


class FedNova(FedAvg):
    """Average progress per step, so that parties that take more steps do not dominate."""

    needs = frozenset({"plain SGD"})
    leave_one_out = FedAvg.leave_one_out  # each update's terms are its own
    summable = True

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        return {"direction": (state.model - update.model) / update.steps, "steps": update.steps}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        return State(state.model - mean["steps"] * mean["direction"])
