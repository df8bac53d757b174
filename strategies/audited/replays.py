"""A round of any strategy as it would have gone without each party, from copies of it."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from flwr.app import ArrayRecord
from flwr.serverapp.strategy import FedXgbBagging

from fedfair.base.arrays import undrawn
from fedfair.flower.quiet import quiet
from fedfair.protocol.apps import Joining

HOOKS = "configure_train", "aggregate_train"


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
    aggregate: Callable[[Any, list[Any]], ArrayRecord | None],
    shared: list[Any],
) -> dict[int | None, ArrayRecord]:
    """By the node left out, and under None with all. What is `shared` is not copied."""
    kinds = (kind.__name__ for each in layers(strategy) for kind in type(each).__mro__)
    if any(name.startswith(("DifferentialPrivacy", "DPFedAvg")) for name in kinds):
        raise UnreplayableError(
            "Each replay of a private round would draw new noise, and spend budget."
        )
    plain, found = copy.copy(strategy), {}
    for hook in HOOKS:
        vars(plain).pop(hook, None)
    for out in (*replies, None):
        try:
            kept = [reply for node, reply in replies.items() if node != out]
            own, kept = copy.deepcopy((plain, kept), {id(each): each for each in shared})
            with undrawn(), quiet():
                found[out] = aggregate(own, kept)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UnreplayableError(
                f"A copy of the strategy could not aggregate again ({cause})."
            ) from error
    models = {node: model for node, model in found.items() if model is not None}
    if len(models) < len(found):
        raise UnreplayableError("The strategy gives no model when a party is left out.")
    return models


def same(one: ArrayRecord, other: ArrayRecord) -> bool:
    return [each.data for each in one.values()] == [each.data for each in other.values()]


def joining(strategy: Any, replies: list[ArrayRecord], model: ArrayRecord) -> Joining | None:
    """None if the replies are no models, as when they are gradients."""
    if any(isinstance(each, FedXgbBagging) for each in layers(strategy)):
        return "bagging"
    if any(same(reply, model) for reply in replies):
        return "replace"
    try:
        now, *theirs = (
            np.concatenate([a.numpy().ravel() for a in r.values()]) for r in (model, *replies)
        )
        mean = np.mean(theirs, axis=0)
    except (TypeError, ValueError):
        return None
    hook = "aggregate_train" if hasattr(strategy, "aggregate_train") else "aggregate_fit"
    stock = all(
        getattr(type(each), hook).__module__.startswith("flwr.") for each in layers(strategy)
    )
    near = mean.shape == now.shape and (
        stock or np.linalg.norm(now - mean) < np.linalg.norm(now) / 2
    )
    return "replace" if near else None
