"""A user's own strategy, audited as it runs."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import FitIns, FitRes, Parameters
from flwr.server import strategy as legacy
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower

from fedfair.base.flower_api import legacy_arrays, legacy_order
from fedfair.config.data import OF_THE_OUTCOME
from fedfair.config.loading import resolve, with_given
from fedfair.config.threshold import Threshold
from fedfair.errors import InputError
from fedfair.protocol.apps import LABEL
from fedfair.protocol.jobs import STANDALONE
from fedfair.workflow.result import Result

from .audit import AppAudit
from .replays import HOOKS

TIMEOUT = 3600.0  # Flower's own, for one round
SETTINGS = "name description metric metrics threshold measure_every silos groups data"


class Audited:
    """Wraps a strategy of the Message API or a legacy one, and stands in for it.

    The run folder `out` is written once the last round is done, and `result` then opens it.
    `influence` is on in a simulation and off across real sites, unless it is given. With
    `baseline`, each party at the end trains alone for as many rounds, by the app's own handler.
    `set` takes settings by their dotted keys, as `fedfair.audit` does.
    """

    def __new__(cls, strategy: Any, *arguments: Any, **options: Any) -> "Audited":
        if not isinstance(strategy, flower.Strategy | legacy.Strategy):
            raise InputError("Audited takes a Flower strategy that is made, as in FedAvg().")
        return super().__new__(_Legacy if isinstance(strategy, legacy.Strategy) else _Messages)

    def __init__(
        self,
        strategy: Any,
        out: str | Path,
        *,
        threshold: str | float | None = None,
        metric: str | None = None,
        influence: bool | None = None,
        baseline: bool = True,
        set: Mapping[str, Any] | None = None,
    ) -> None:
        given = with_given(set or {}, {"threshold": threshold, "metric": metric})
        for key in (key for key in given if key.partition(".")[0] not in SETTINGS.split()):
            raise InputError(
                f"Audited has no setting '{key}'. It takes: {SETTINGS.replace(' ', ', ')}."
            )
        for key in (key for key in given if key.startswith(("data.rises_with", "data.features"))):
            raise InputError(f"Audited has no setting '{key}'. `measure` gives the score as it is.")
        for key in (key for key in given if key.removeprefix("data.") in OF_THE_OUTCOME):
            raise InputError(
                f"Audited has no setting '{key}'. Save the scores as a table, and audit that."
            )
        own: dict[str, Any] = {"score": [type(strategy).__name__.lower()], "data.label": LABEL}
        own |= {"goal": "parity" if "metric" in given else "service"}
        own |= {"influence": "off" if influence is False else "sources"}
        self._experiment = resolve(
            None, given | own | {"baseline": STANDALONE if baseline else None}
        )
        if Threshold.read(self._experiment.threshold).kind == "points":
            raise InputError("threshold: a risk is cut between 0 and 1, as in 0.2 or 20%.")
        self._out, self._influence = Path(out).expanduser().absolute(), influence
        self.strategy = strategy
        self.result: Result | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("strategy"), name)

    def _begin(self, rounds: int, timeout: float | None) -> None:
        experiment = resolve(self._experiment, {"rounds": max(rounds, 1)})
        self._audit = AppAudit(
            self.strategy, experiment, self._out, self._influence, timeout or TIMEOUT
        )


class _Messages(Audited, flower.Strategy):
    def start(self, *arguments: Any, **options: Any) -> Any:
        """The strategy's own `start`, with two of its methods watched."""
        given = inspect.signature(self.strategy.start).bind(*arguments, **options)
        given.apply_defaults()
        named = given.arguments | options
        self._begin(
            named.get("num_rounds", arguments[2] if len(arguments) > 2 else 1), named.get("timeout")
        )
        vars(self.strategy).update({hook: getattr(self, hook) for hook in HOOKS})
        try:
            result = self.strategy.start(*arguments, **options)
        finally:
            for hook in HOOKS:
                del vars(self.strategy)[hook]
        self.result = self._audit.conclude()
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if "_audit" not in vars(self):
            raise InputError("An audited strategy is run by its start().")
        sent = list(
            type(self.strategy).configure_train(self.strategy, server_round, arrays, config, grid)
        )
        kind, self._grid = sent[0].metadata.message_type if sent else "", grid
        self._audit.before(
            server_round, arrays, {m.metadata.dst_node_id: m.content for m in sent}, kind, grid
        )
        return sent

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies, aggregate = list(replies), type(self.strategy).aggregate_train
        valid = {each.metadata.src_node_id: each for each in replies if each.has_content()}
        firsts = (list(each.content.array_records.values())[:1] for each in valid.values())
        replied = copy.deepcopy([record for first in firsts for record in first])
        without = self._audit.replay(
            server_round,
            valid,
            lambda own, kept: aggregate(own, server_round, kept)[0],
            [self._grid],
        )
        found = aggregate(self.strategy, server_round, replies)
        self._audit.after(server_round, found[0], replied, without)
        return found

    def configure_evaluate(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.configure_evaluate(*arguments, **options)

    def aggregate_evaluate(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.aggregate_evaluate(*arguments, **options)

    def summary(self) -> None:
        self.strategy.summary()


class _Legacy(Audited, legacy.Strategy):
    def configure_fit(self, server_round: int, parameters: Parameters, client_manager: Any) -> Any:
        if "_audit" not in vars(self):
            self._rounds = _rounds_to_come()
            self._begin(self._rounds, None)
        orders: list[tuple[Any, FitIns]] = self.strategy.configure_fit(
            server_round, parameters, client_manager
        )
        if orders and not hasattr(orders[0][0], "grid"):
            raise InputError(
                "A legacy strategy is audited in a ServerApp, and not by start_server."
            )
        if orders:
            sent = {proxy.node_id: legacy_order(each) for proxy, each in orders}
            self._shared = [client_manager, *client_manager.all().values(), orders[0][0].grid]
            self._audit.before(server_round, _record(parameters), sent, "train", orders[0][0].grid)
        return orders

    def aggregate_fit(
        self, server_round: int, results: list[tuple[Any, FitRes]], failures: Any
    ) -> Any:
        def again(strategy: Any, kept: list[Any]) -> ArrayRecord | None:
            parameters = strategy.aggregate_fit(server_round, kept, failures)[0]
            return parameters and _record(parameters)

        replied = [_record(each.parameters) for _, each in results]
        without = self._audit.replay(
            server_round, {each[0].node_id: each for each in results}, again, self._shared
        )
        found = self.strategy.aggregate_fit(server_round, results, failures)
        self._audit.after(server_round, found[0] and _record(found[0]), replied, without)
        if server_round == self._rounds:
            self.result = self._audit.conclude()
        return found

    def initialize_parameters(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.initialize_parameters(*arguments, **options)

    def configure_evaluate(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.configure_evaluate(*arguments, **options)

    def aggregate_evaluate(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.aggregate_evaluate(*arguments, **options)

    def evaluate(self, *arguments: Any, **options: Any) -> Any:
        return self.strategy.evaluate(*arguments, **options)


def _record(parameters: Parameters) -> ArrayRecord:
    return legacy_arrays(parameters)


def _rounds_to_come() -> int:
    """Flower never tells a legacy strategy which round is its last, but its caller knows."""
    for caller in inspect.stack(0):
        known = caller.frame.f_locals
        config = getattr(known.get("context"), "config", None)
        if rounds := known.get("num_rounds") or getattr(config, "num_rounds", None):
            return rounds
    raise InputError("A legacy strategy is audited under Flower's Server or DefaultWorkflow.")
