"""Audit a stock Flower strategy unchanged. Its parties do as Flower's example clients would."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.base.settings import typed
from fedfair.errors import InputError
from fedfair.flower.quiet import quiet
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import overrides
from fedfair.methods.strategy import Strategy
from fedfair.models.base import Trained, TrainingPlan
from fedfair.party.context import PartyContext
from fedfair.protocol.messages import Objective
from fedfair.protocol.rounds import State, Update
from fedfair.protocol.statistics import Mean, Statistic

# The keys of a training message's config that parties honour.
RATE_KEYS = "lr", "learning-rate", "learning_rate"
KEYS = *RATE_KEYS, "proximal-mu", "clipping_norm", "server-round"


class StockClient(LocalRule):
    """The local rule for a Flower strategy: it obeys the config that the strategy sends."""

    def plan(self, party: PartyContext, model: Array, objective: Objective) -> TrainingPlan:
        config = objective.extra
        plan = super().plan(party, model, replace(objective, proximal=config.get("proximal-mu", 0)))
        rate = next((config[key] for key in RATE_KEYS if key in config), plan.learning_rate)
        return plan._replace(learning_rate=float(rate))

    def reply(
        self, party: PartyContext, model: Array, objective: Objective, trained: Trained
    ) -> dict[str, Statistic]:
        """Clip the update if the config has a `clipping_norm`, as Flower's clipping mods do."""
        if (most := objective.extra.get("clipping_norm")) is None:
            return {}
        trainable = party.study.backend.layout.trainable
        change = trained.model[trainable] - model[trainable]
        if clipped := (norm := np.linalg.norm(change)) > most:
            trained.model[trainable] = model[trainable] + change * (most / norm)
        return {"norm_bit": Mean(float(clipped), len(party.training_sample()))}


class Stock(Strategy):
    """Adapts a strategy of Flower's Message API to fedfair's `Strategy`.

    The wrapped strategy sees each party as a node, numbered from 1 in the order of the parties.
    """

    costs = "A stock Flower strategy: influence aggregates again for each party, which is slow."
    discloses = "Each party's update and its number of rows."
    local = StockClient

    def __init__(self, kind: type[flower.Strategy], settings: Mapping[str, Any]) -> None:
        super().__init__()
        if "fraction_train" in settings:
            raise InputError("Use training.parties_per_round in place of fraction_train.")
        try:
            self._inner = kind(**typed(settings))
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot make {kind.__name__} from its settings: {error}") from error
        if overrides(self._inner, flower.Strategy, "start"):
            raise InputError(
                f"{kind.__name__} overrides start, which an audit never calls. Put what it does "
                "in configure_train and aggregate_train."
            )
        # Flower's own say when they read the loss. What a user's class reads cannot be known.
        if any(
            hasattr(each, "train_loss_key") or not type(each).__module__.startswith("flwr.")
            for each in self._layers
        ):
            self.needs = {"losses"}
            self.discloses = "Each party's update, its number of rows and its loss."
        self.__doc__ = kind.__doc__
        self._round = 0
        self._configs: dict[int, dict[str, Any]] = {}

    def choose(self, state: State, queue: Sequence[str], count: int) -> list[str]:
        """Call the strategy's `configure_train`, and pick the parties that it addresses.

        That is called once a round, as Flower would, since some strategies note the current model
        there.
        """
        self._round += 1
        # Enough nodes that no strategy waits for more.
        nodes = max(len(queue), *(self._setting(name, 0) for name in _MINIMA))
        grid: Any = SimpleNamespace(get_node_ids=lambda: list(range(1, nodes + 1)))
        sent, self._configs = self._record(state.model), {}
        expected = [array.data for array in sent.values()]
        with quiet():
            messages = list(self._inner.configure_train(self._round, sent, ConfigRecord(), grid))
        for message in messages:
            records = message.content.array_records.values()
            if [array.data for record in records for array in record.values()] != expected:
                raise ValueError("parties can be sent the shared model alone, and unchanged")
            config = {k: v for c in message.content.config_records.values() for k, v in c.items()}
            for key in config.keys() - KEYS:
                raise ValueError(f"parties cannot honour config['{key}'], only {', '.join(KEYS)}")
            self._configs[message.metadata.dst_node_id] = config
        return [name for name in queue if self._node(name) in self._configs][:count]

    def objective(self, state: State, party: str) -> Objective:
        return Objective(extra=self._configs[self._node(party)])

    def aggregate(self, state: State, updates: Sequence[Update]) -> State:
        model, trainable = state.model.copy(), self.layout.trainable
        with quiet():
            arrays, _ = self._inner.aggregate_train(self._round, [self._reply(u) for u in updates])
        if arrays is None:
            raise ValueError(
                f"{type(self._inner).__name__}.aggregate_train returned no model for "
                f"{len(updates)} replies. If it needs them all, use --influence off"
            )
        tensors = self.layout.unflatten(model)
        for name, array in arrays.items():
            tensors[name][...] = array.numpy()
        buffers = [update.model[trainable.stop :] for update in updates]
        model[trainable.stop :] = np.average(buffers, axis=0, weights=self.weights(state, updates))
        return State(model)

    def _reply(self, update: Update) -> Message:
        names = {"loss": self._setting("train_loss_key", "train_loss")}
        metrics = {names.get(name, name): mean.value for name, mean in update.statistics.items()}
        metrics[self._setting("weighted_by_key", "num-examples")] = update.rows
        arrays = {self._setting("arrayrecord_key", "arrays"): self._record(update.model)}
        request = Message(RecordDict(), self._node(update.party), "train")
        return Message(RecordDict({**arrays, "metrics": MetricRecord(metrics)}), reply_to=request)

    def _record(self, model: Array) -> ArrayRecord:
        """The trainable tensors. Buffers are kept from the strategy, and averaged here."""
        tensors = self.layout.unflatten(model)
        names = (tensor.name for tensor in self.layout.tensors if tensor.role != "buffers")
        return ArrayRecord({name: FlowerArray(tensors[name]) for name in names})

    def _node(self, party: str) -> int:
        return self.consortium.index[party] + 1

    @property
    def _layers(self) -> list[Any]:
        """The strategy, and those that it wraps."""
        layers: list[Any] = [self._inner]
        while isinstance(wrapped := getattr(layers[-1], "strategy", None), flower.Strategy):
            layers.append(wrapped)
        return layers

    def _setting(self, name: str, default: Any) -> Any:
        return next((getattr(each, name) for each in self._layers if hasattr(each, name)), default)


_MINIMA = ("min_train_nodes", "min_available_nodes")
