"""What the server holds of a round."""

from typing import Any

import numpy as np
from msgspec import Struct


class State(Struct):
    """All that a strategy carries from round to round. It is checkpointed as it is."""

    model: np.ndarray
    memory: dict[str, np.ndarray] = {}


class Update(Struct):
    """One party's part in a round."""

    party: str
    model: np.ndarray
    rows: float  # how many it trained on or, if they have weights, the sum of those
    steps: int
    learning_rate: float = 0.0
    statistics: dict[str, Any] = {}  # those that the strategy's LocalRule replied
    people: int | None = None  # behind those rows, if they have weights

    @property
    def loss(self) -> float:
        """On the party's training rows, of the model that it received."""
        if "loss" not in self.statistics:
            raise ValueError('to be sent losses, give the strategy needs = {"losses"}')
        return self.statistics["loss"].value


class Best(Struct):
    """The round whose model has done best on validation rows so far."""

    round: int
    cost: float
    state: State

    def or_better(self, earlier: "Best | None") -> "Best | None":
        if earlier and not self.cost < earlier.cost:
            return earlier
        return self if self.round and np.isfinite(self.cost) else None

    def is_stale(self, round_: int, patience: int | None) -> bool:
        return patience is not None and round_ - self.round >= patience
