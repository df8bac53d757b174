"""Lets a fedfair strategy serve as a strategy of Flower's own, with ordinary Flower clients."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from logging import INFO
from typing import Any

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower

from fedfair.base.arrays import Array
from fedfair.base.flower_api import weighted_metrics
from fedfair.errors import RunError
from fedfair.models.layout import Layout, Tensor
from fedfair.protocol.rounds import State, Update


class FlowerInterface(flower.Strategy):
    """Lets `start` drive ordinary Flower clients with a strategy's server rule.

    The audit calls `begin` and `aggregate` itself, since its messages carry many jobs.
    """

    layout: Layout
    settings: Any

    @property
    @abstractmethod
    def instructs_parties(self) -> bool:
        """Whether it asks more of a party than training, which an ordinary client cannot give."""

    @abstractmethod
    def begin(self, model: Array) -> State:
        """Make the first state from the initial weights."""

    @abstractmethod
    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        """Combine a round's updates into the next state."""

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Flower's hook: send the model to every node to train. An audit never calls it.

        Raises:
            RunError: The strategy asks more of a party than an ordinary Flower client can do.
        """
        if self.instructs_parties:
            raise RunError(f"{type(self).__name__} needs fedfair's parties. Use fedfair.audit.")
        if server_round == 1:
            tensors = (Tensor(name, array.shape, "encoder") for name, array in arrays.items())
            self.layout = Layout(tuple(tensors))
            self._state = self.begin(self._flatten(arrays))
        return _broadcast("train", server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Flower's hook: turn the replies into updates, and `aggregate`. An audit never calls it.

        Raises:
            RunError: A node replied with an error.
        """
        updates = []
        for node, content in _contents(replies).items():
            (arrays,), (metrics,) = content.array_records.values(), content.metric_records.values()
            counts: dict[str, Any] = dict(metrics)
            rows, steps = int(counts["num-examples"]), int(counts.get("num-steps", 1))
            updates.append(Update(str(node), self._flatten(arrays), rows, steps))
        self._state = self.aggregate(self._state, updates)
        tensors = self.layout.unflatten(self._state.model)
        return ArrayRecord({name: FlowerArray(tensor) for name, tensor in tensors.items()}), None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Flower's hook: send the model to every node to evaluate. An audit never calls it."""
        return _broadcast("evaluate", server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Flower's hook: average the nodes' metrics by `num-examples`. An audit never calls it."""
        contents = list(_contents(replies).values())
        return weighted_metrics(contents, "num-examples")

    def summary(self) -> None:
        """Flower's hook: write the strategy's settings to Flower's log."""
        log(INFO, "\t└──> %r", self.settings)

    def _flatten(self, arrays: ArrayRecord) -> Array:
        parts = [arrays[tensor.name].numpy().ravel() for tensor in self.layout.tensors]
        return np.concatenate(parts).astype(np.float32)


def _broadcast(
    kind: str, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
) -> list[Message]:
    config["server-round"] = server_round
    content = RecordDict({"arrays": arrays, "config": config})
    return [Message(content, node, kind) for node in grid.get_node_ids()]


def _contents(replies: Iterable[Message]) -> dict[int, RecordDict]:
    contents = {}
    for reply in sorted(replies, key=lambda reply: reply.metadata.src_node_id):
        if reply.has_error():
            raise RunError(f"Node {reply.metadata.src_node_id} failed: {reply.error.reason}")
        contents[reply.metadata.src_node_id] = reply.content
    return contents
