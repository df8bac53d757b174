"""A round of any strategy as it would have gone without each party, from copies of it."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from flwr.app import ArrayRecord

from fedfair.base.arrays import undrawn
from fedfair.flower.quiet import quiet

HOOKS = "configure_train", "aggregate_train"
Aggregate = Callable[[Any, list[Any]], ArrayRecord | None]  # from a strategy and its replies


class UnreplayableError(Exception):
    """Its message says why influence cannot be measured."""


def layers(strategy: Any) -> Iterator[Any]:
    """The strategy, and those that it wraps."""
    while hasattr(strategy, "aggregate_train") or hasattr(strategy, "aggregate_fit"):
        yield strategy
        strategy = vars(strategy).get("strategy")


def replayed(
    strategy: Any,
    replies: dict[int, Any],
    aggregate: Aggregate,
    shared: list[Any],
) -> dict[int | None, ArrayRecord]:
    """By the node left out, and under None with all. What is `shared` is not copied."""
    found = {
        out: aggregated_by_a_copy(
            strategy, [reply for node, reply in replies.items() if node != out], aggregate, shared
        )
        for out in (*replies, None)
    }
    models = {node: model for node, model in found.items() if model is not None}
    if len(models) < len(found):
        raise UnreplayableError("The strategy gives no model when a party is left out.")
    return models


def aggregated_by_a_copy(
    strategy: Any, replies: list[Any], aggregate: Aggregate, shared: list[Any]
) -> ArrayRecord | None:
    """What the strategy would make of these replies. Neither it nor they are changed."""
    kinds = (kind.__name__ for each in layers(strategy) for kind in type(each).__mro__)
    if any(name.startswith(("DifferentialPrivacy", "DPFedAvg")) for name in kinds):
        raise UnreplayableError(
            "Each replay of a private round would draw new noise, and spend budget."
        )
    try:
        plain = copy.copy(strategy)
        for hook in HOOKS:
            vars(plain).pop(hook, None)
        own, kept = copy.deepcopy((plain, replies), {id(each): each for each in shared})
        with undrawn(), quiet():
            return aggregate(own, kept)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UnreplayableError(
            f"A copy of the strategy could not aggregate again ({cause})."
        ) from error


def same(one: ArrayRecord, other: ArrayRecord) -> bool:
    """Whether two models are equal, bit for bit."""
    return [each.data for each in one.values()] == [each.data for each in other.values()]
