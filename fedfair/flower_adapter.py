"""Audit a stock Flower strategy unchanged, by replaying each round to copies of it."""

import contextlib
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower

from fedfair.arrays import Array
from fedfair.errors import InputError
from fedfair.settings import typed
from fedfair.strategy import State, Strategy
from fedfair.wire import Objective, Update


class FlowerAdapter(Strategy):
    """The audit picks each round's parties, so the strategy's own sampling is not used."""

    costs = "A stock Flower strategy: influence aggregates again for each party, which is slow."
    discloses = "Each party's update and its number of rows."
    resumable = False  # its state is inside an object that cannot be stored without pickling

    def __init__(self, kind: type[flower.Strategy], settings: Mapping[str, Any]) -> None:
        super().__init__()
        if "fraction_train" in settings:
            raise InputError("Use training.parties_per_round in place of fraction_train.")
        try:
            self._inner = kind(**typed(settings))
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot make {kind.__name__} from its settings: {error}") from error
        self._round, self._config = 0, ConfigRecord()

    def objective(self, state: State, party: str) -> Objective:
        self._configure(state)
        mu: Any = self._config.get("proximal-mu", 0.0)
        return Objective(proximal=float(mu))

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        model = self._replay(self._inner, state, updates)
        return State(model, {"rounds": np.array(self._round)})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        others = ([other for other in updates if other is not update] for update in updates)
        return np.stack([self._replay(copy.deepcopy(self._inner), state, rest) for rest in others])

    def _configure(self, state: State) -> None:
        """Once a round, as Flower would: some strategies note the current model here."""
        if self._round > state.memory.get("rounds", 0):
            return
        self._round += 1
        # Enough nodes that no strategy waits for more.
        nodes = max(
            len(self.consortium.parties), *(getattr(self._inner, name, 0) for name in _MINIMA)
        )
        grid: Any = SimpleNamespace(get_node_ids=lambda: list(range(1, nodes + 1)))
        with _quiet():
            messages = self._inner.configure_train(
                self._round, self._record(state.model), ConfigRecord(), grid
            )
        self._request = next(iter(messages))
        self._config = next(iter(self._request.content.config_records.values()), ConfigRecord())

    def _replay(self, inner: flower.Strategy, state: State, updates: Sequence[Update]) -> Array:
        model, trainable = state.model.copy(), self.layout.trainable
        if not updates:
            return model
        weight_key = getattr(inner, "weighted_by_key", "num-examples")
        array_key = getattr(inner, "arrayrecord_key", "arrays")
        contents = (
            RecordDict(
                {array_key: self._record(u.model), "metrics": MetricRecord({weight_key: u.rows})}
            )
            for u in updates
        )
        with _quiet():
            replies = [Message(content, reply_to=self._request) for content in contents]
            arrays, _ = inner.aggregate_train(self._round, replies)
        if arrays is None:
            raise ValueError(f"{type(inner).__name__}.aggregate_train returned no model")
        tensors = self.layout.unflatten(model)
        for name, array in arrays.items():
            tensors[name][...] = array.numpy()
        buffers = [update.model[trainable.stop :] for update in updates]
        model[trainable.stop :] = np.average(buffers, axis=0, weights=self.weights(state, updates))
        return model

    def _record(self, model: Array) -> ArrayRecord:
        """The trainable tensors. Buffers are kept from the strategy, and averaged here."""
        tensors = self.layout.unflatten(model)
        names = (tensor.name for tensor in self.layout.tensors if tensor.role != "buffers")
        return ArrayRecord({name: FlowerArray(tensors[name]) for name in names})


_MINIMA = ("min_train_nodes", "min_available_nodes")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("flwr")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
