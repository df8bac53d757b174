"""What a strategy works with in a round: its own state, and the parties' updates."""

from typing import Any

import numpy as np
from msgspec import Struct


class State(Struct):
    """Everything that a strategy carries from one round to the next. Checkpoints store it.

    Return a new state from each of a strategy's methods, and change no array in place.

    Attributes:
        model: The shared model's weights, as one flat `float32` array.
        memory: Any other arrays that the strategy keeps, by name, such as its momentum.

    Example:
        >>> import numpy as np
        >>> import fedfair
        >>> state = fedfair.State(np.zeros(2), {"momentum": np.ones(2)})
        >>> after = fedfair.State(state.model + state.memory["momentum"], state.memory)
        >>> after.model.tolist()
        [1.0, 1.0]
    """

    model: np.ndarray
    memory: dict[str, np.ndarray] = {}


class Update(Struct):
    """What one party sends back from a round of training, as a strategy sees it.

    Attributes:
        party: The party's name.
        model: The weights after its training, as a flat array. Subtract `state.model` to get the
            change.
        rows: How many rows it trained on. If rows have sampling weights, the sum of those.
        steps: How many gradient steps it took.
        learning_rate: The learning rate of those steps.
        statistics: What `LocalRule.reply` returned, by name.
        people: If rows have sampling weights, how many rows there were. Otherwise None.
    """

    party: str
    model: np.ndarray
    rows: float
    steps: int
    learning_rate: float = 0.0
    statistics: dict[str, Any] = {}
    people: int | None = None

    @property
    def loss(self) -> float:
        """The mean loss, on the party's training rows, of the model that it received.

        Raises:
            ValueError: The strategy does not have `"losses"` among its `needs`.
        """
        if "loss" not in self.statistics:
            raise ValueError('to be sent losses, give the strategy needs = {"losses"}')
        return self.statistics["loss"].value


class Best(Struct):
    """The round whose model has done best on validation rows so far."""

    round: int
    cost: float
    state: State

    def or_better(self, earlier: "Best | None") -> "Best | None":
        """This round if it beats the `earlier` best, and otherwise that one.

        The untrained model of round 0, and one whose cost is unknown, is never the best.
        """
        if earlier and not self.cost < earlier.cost:
            return earlier
        return self if self.round and np.isfinite(self.cost) else None

    def is_stale(self, round_: int, patience: int | None) -> bool:
        """Whether `patience` rounds have passed with no better model, so that training may stop."""
        return patience is not None and round_ - self.round >= patience
