"""A user's own strategy, audited as it runs."""

import copy
import inspect
import threading
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from logging import ERROR
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import FitIns, FitRes, Parameters, log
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
from .replays import HOOKS, aggregated_by_a_copy
from .replies import ReplyKind

TIMEOUT = 3600.0  # Flower's own, for one round
UNKNOWN_ROUNDS = 1_000_000  # stands for them until the last has been seen
NEVER_ENDED = (
    "fedfair wrote no report, since it never saw the app's last round. Under a workflow, give "
    "Audited the number of rounds, as in rounds=20."
)
OVERRAN = "Audited was given rounds=%s, so its report is of that round, and not of the final model."
SETTINGS = "name description metric metrics threshold measure_every silos groups data"


class Audited:
    """Wrap a Flower strategy, so that the app trains as before and is audited as it runs.

    The app's ClientApp must be wrapped too, with `audited`. The run folder is written once the
    last round is done.

    Args:
        strategy: A strategy of the Message API, or a legacy one, such as `FedAvg()`.
        out: A new or empty folder for the run. Give an absolute path, since Flower chooses the
            working directory.
        threshold: Where a score becomes a positive decision, as in `fedfair.audit`.
        metric: The gap that leads the report. Naming one makes a narrow gap the goal.
        influence: Whether each party also scores the model without each other party, in every
            round. By default it is on in a simulation, and off across real sites.
        baseline: Whether each party at the end trains alone for as many rounds, with the app's own
            train handler.
        replies_are_models: Say that each reply is a whole model, where fedfair cannot tell.
        rounds: The number of rounds, for a legacy strategy under a workflow such as
            `DefaultWorkflow`, which never tells a strategy that it has ended.
        set: More settings by their dotted keys, such as `{"data.adverse": 1}`.

    Attributes:
        strategy: The strategy that is wrapped.
        result: The audit's tables and report, once the last round is done.

    Raises:
        InputError: If a setting is unknown or cannot be honoured.

    Example:
        >>> from flwr.serverapp.strategy import FedAvg
        >>> strategy = Audited(FedAvg(), out="runs/mine", threshold=0.2)
        >>> strategy.result is None  # until `strategy.start(...)` has run its last round
        True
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
        replies_are_models: bool = False,
        rounds: int | None = None,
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
            raise InputError("threshold: give a risk between 0 and 1, as in 0.2 or 20%.")
        self._out, self._influence = Path(out).expanduser().absolute(), influence
        if rounds is not None and not isinstance(strategy, legacy.Strategy):
            raise InputError("rounds is for a legacy strategy. Give start() its num_rounds.")
        if rounds is not None:
            resolve(self._experiment, {"rounds": rounds})  # refused now, and not in the first round
        self._rounds, self._replies = rounds, ReplyKind(strategy, replies_are_models)
        self.strategy = strategy
        self.result: Result | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("strategy"), name)

    def _begin(self, rounds: int, timeout: float | None) -> None:
        experiment = resolve(self._experiment, {"rounds": max(rounds, 1)})
        self._audit = AppAudit(
            self.strategy, experiment, self._out, self._influence, timeout or TIMEOUT, self._replies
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
        self._sent = copy.deepcopy(arrays)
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

        def again(strategy: Any, kept: list[Message]) -> ArrayRecord | None:
            return aggregate(strategy, server_round, kept)[0]

        def echo() -> ArrayRecord | None:
            echoes = copy.deepcopy(list(valid.values()))
            for each in echoes:
                for key in list(each.content.array_records)[:1]:
                    each.content[key] = self._sent
            return aggregated_by_a_copy(self.strategy, echoes, again, [self._grid])

        self._replies.settle(self._sent, replied, echo)
        without = self._audit.replay(server_round, valid, again, [self._grid])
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
            self._begin(self._rounds or UNKNOWN_ROUNDS, None)
            self._ending = threading.Lock()
            self._unended = weakref.finalize(self, log, ERROR, NEVER_ENDED)
        if self._rounds and server_round > self._rounds:
            log(ERROR, OVERRAN, self._rounds)
            return self.strategy.configure_fit(server_round, parameters, client_manager)
        self._round, self._sent = server_round, parameters
        for proxy in client_manager.all().values():
            self._end_on_disconnection(proxy)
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
        if not self._unended.alive:
            return self.strategy.aggregate_fit(server_round, results, failures)

        def again(strategy: Any, kept: list[Any]) -> ArrayRecord | None:
            parameters = strategy.aggregate_fit(server_round, kept, failures)[0]
            return parameters and _record(parameters)

        def echo() -> ArrayRecord | None:
            echoes = [(proxy, replace(each, parameters=self._sent)) for proxy, each in results]
            return aggregated_by_a_copy(self.strategy, echoes, again, self._shared)

        replied = [_record(each.parameters) for _, each in results]
        self._replies.settle(_record(self._sent), replied, echo)
        without = self._audit.replay(
            server_round, {each[0].node_id: each for each in results}, again, self._shared
        )
        found = self.strategy.aggregate_fit(server_round, results, failures)
        self._audit.after(server_round, found[0] and _record(found[0]), replied, without)
        if server_round == self._rounds:
            self._end()
        return found

    def _end_on_disconnection(self, proxy: Any) -> None:
        """Flower tells each client that the run is over, but never a legacy strategy."""

        def reconnect(*arguments: Any, **options: Any) -> Any:
            self._end()
            return type(proxy).reconnect(proxy, *arguments, **options)

        vars(proxy)["reconnect"] = reconnect

    def _end(self) -> None:
        """Only once, though clients are disconnected in threads of their own."""
        with self._ending:
            if self._unended.detach():
                self.result = self._audit.conclude(self._round)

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
