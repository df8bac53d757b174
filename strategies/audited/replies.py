"""Is an app's reply a whole model? Only then can a party train alone from its own replies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord
from flwr.serverapp.strategy import FedXgbBagging

from fedfair.protocol.apps import Joining

from .replays import UnreplayableError, layers

IF_THEY_ARE = "If they are whole models, give Audited replies_are_models=True."
NO_MODELS = (
    "No party trained alone, since the strategy does not treat replies as whole models: when each "
    f"party returned the model that it was sent, the result was another model. {IF_THEY_ARE}"
)
UNKNOWN = (
    f"No party trained alone, since fedfair could not tell what its replies are. {IF_THEY_ARE}"
)


class ReplyKind:
    """Settled by the user's word, by Flower's own strategies, or else by one trial.

    In the trial, every party returns the model that it was sent, to a copy of the strategy. One
    that reads replies as models then keeps its model. One that reads them as gradients or as steps
    moves it.
    """

    def __init__(self, strategy: Any, are_models: bool) -> None:
        self.joining: Joining | None = None  # how a party's own model follows from its reply
        self.why_not, self._settled = UNKNOWN, True
        hook = "aggregate_train" if hasattr(strategy, "aggregate_train") else "aggregate_fit"
        homes = (getattr(type(each), hook).__module__ for each in layers(strategy))
        if any(isinstance(each, FedXgbBagging) for each in layers(strategy)):
            self.joining = "bagging"
        elif are_models or all(home.startswith("flwr.") for home in homes):
            self.joining = "replace"
        else:
            self._settled = False

    def settle(
        self, sent: ArrayRecord, replied: list[ArrayRecord], echo: Callable[[], ArrayRecord | None]
    ) -> None:
        """Ahead of a round's aggregation. `echo` runs the trial, if this round can decide it."""
        if not replied:
            return
        # Both kinds of strategy keep a model of zeros, so that tells nothing.
        if not self._settled and any(each.numpy().any() for each in sent.values()):
            self._settled = True
            try:
                kept = _shapes(replied[0]) == _shapes(sent) and _is_near(echo(), sent)
            except UnreplayableError as error:
                self.why_not = f"{error} {UNKNOWN}"
            else:
                self.joining, self.why_not = "replace" if kept else None, NO_MODELS


def _shapes(record: ArrayRecord) -> list[tuple[int, ...]]:
    return [tuple(each.shape) for each in record.values()]


def _is_near(found: ArrayRecord | None, sent: ArrayRecord) -> bool:
    """Up to the rounding of a weighted mean."""
    if found is None or _shapes(found) != _shapes(sent):
        return False
    pairs = zip(found.to_numpy_ndarrays(), sent.to_numpy_ndarrays(), strict=True)
    return all(np.allclose(one, other, rtol=1e-5, atol=1e-12) for one, other in pairs)
