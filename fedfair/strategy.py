"""The base of every strategy: a server update that is a pure function of a weighted mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from logging import INFO
from typing import Any, ClassVar

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower
from msgspec import Struct

from fedfair import config
from fedfair.arrays import Array
from fedfair.data.schema import Schema
from fedfair.errors import InputError, RunError
from fedfair.experiments import validated
from fedfair.models.layout import Layout, Tensor
from fedfair.plugins import find_strategy
from fedfair.wire import Introduction, Objective, Update


class State(Struct):
    """All that a strategy carries from round to round. It is checkpointed as it is."""

    model: np.ndarray
    memory: dict[str, np.ndarray] = {}


@dataclass(frozen=True)
class Consortium:
    """What the server knows before the first round."""

    experiment: config.Experiment
    schema: Schema
    layout: Layout
    parties: dict[str, Introduction]
    seed: int


class Strategy(flower.Strategy):
    """Subclasses define `step`, and override the methods before it as they need.

    None of those may change the strategy or the state that it is given: leaving a party
    out calls `step` again with that party's term taken out of the mean.
    """

    Settings: ClassVar[type[config.Settings]] = config.Settings
    consortium: Consortium  # set by the audit before the first round
    layout: Layout

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.Settings(**settings)

    def begin(self, model: Array) -> State:
        return State(model)

    def objective(self, state: State, party: str) -> Objective:
        """What this party should minimise in the coming round."""
        return Objective()

    def weights(self, state: State, updates: Sequence[Update]) -> Array:
        """Each update's weight in the mean; they need not sum to 1."""
        return np.array([update.rows for update in updates], float)

    def terms(self, state: State, update: Update) -> dict[str, Any]:
        """Arrays or numbers to average beside the model."""
        return {}

    def step(self, state: State, mean: dict[str, Array]) -> State:
        """The next state, from the weighted mean of "model" and of each of the terms."""
        raise NotImplementedError(f"{type(self).__name__} must define step(state, mean).")

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        weights, terms = self._weighted_terms(state, updates)
        return self._advance(state, {k: v.sum(axis=0) / weights.sum() for k, v in terms.items()})

    def leave_one_out(self, state: State, updates: Sequence[Update]) -> Array:
        """The model that `aggregate` would give without each update, shaped (update, model)."""
        weights, terms = self._weighted_terms(state, updates)
        totals = {name: values.sum(axis=0) for name, values in terms.items()}
        models = np.empty((len(updates), len(state.model)), np.float32)
        for out, rest in enumerate(weights.sum() - weights):
            if rest > 0:
                mean = {name: (totals[name] - terms[name][out]) / rest for name in terms}
                models[out] = self._advance(state, mean).model
            else:  # nobody else took part, so the round would not have happened
                models[out] = state.model
        return models

    def _weighted_terms(
        self, state: State, updates: Sequence[Update]
    ) -> tuple[Array, dict[str, Array]]:
        weights = np.asarray(self.weights(state, updates), float)
        each = [{"model": update.model, **self.terms(state, update)} for update in updates]
        stacks = {name: np.array([terms[name] for terms in each], float) for name in each[0]}
        return weights, {name: (stack.T * weights).T for name, stack in stacks.items()}

    def _advance(self, state: State, mean: dict[str, Array]) -> State:
        stepped = self.step(state, mean)
        model = stepped.model.astype(np.float32)
        buffers = slice(self.layout.trainable.stop, None)
        model[buffers] = mean["model"][buffers]  # statistics are averaged, never optimised
        return State(model, stepped.memory)

    # Flower's own interface, so that `start` drives ordinary Flower clients with the same
    # rule. The audit calls the methods above instead, since its messages carry many jobs.

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if server_round == 1:
            tensors = (Tensor(name, array.shape, "encoder") for name, array in arrays.items())
            self.layout = Layout(tuple(tensors))
            self._state = self.begin(self._flatten(arrays))
        return _broadcast("train", server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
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
        return _broadcast("evaluate", server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        contents = list(_contents(replies).values())
        return flower.strategy_utils.aggregate_metricrecords(contents, "num-examples")

    def summary(self) -> None:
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


def make_strategy(name: str, experiment: config.Experiment) -> Strategy:
    kind = find_strategy(name)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise InputError(f"'{name}' is not a subclass of fedfair.Strategy.")
    settings = validated(kind.Settings, experiment.settings.get(name, {}), f"settings.{name}")
    return kind(**dict(settings))
