"""Compares a PyTorch model with several that are close to it, for exact influence."""

import logging

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.models.backends.batched import Stack
from fedfair.models.backends.bounds import Bounds, NoBoundError
from fedfair.models.backends.network import Network

LOG = logging.getLogger(__name__)
ROUNDING = 1e-4  # slack on the bound, for float32 error
MOST_BOUNDED = 2**26  # weights of all the others, which a bound needs on the device at once


class TorchComparer:
    """A `Comparer` for PyTorch.

    If the module has no bound, any row may be near the threshold, so every model scores them all.
    """

    def __init__(self, network: Network, stack: Stack, model: Array, others: Array) -> None:
        self._network, self._model, self._others = network, model, stack.scorer(others)
        self._bounds: Bounds | None = None
        if not network.schema.pixels and others.size <= MOST_BOUNDED:
            self._bounds = Bounds(network.module, stack.tensors(network.tensor(others)))
        self._tried = False

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        if self._bounds:
            try:
                margins, slack = self._bounded(self._bounds, features, labels)
                if self._scores_rows_singly(features, labels, margins):
                    return margins, slack
            except (NoBoundError, RuntimeError) as error:  # the module's own is raised again below
                LOG.debug("Exact influence scores every row, for want of a bound: %r", error)
            self._bounds = None
        return self._network.margins(self._model, features, labels), np.full(len(labels), np.inf)

    def others(self, features: Array, labels: Array, rows: Array) -> Array:
        return self._others(features.take(rows, axis=0), labels[rows])

    def _bounded(self, bounds: Bounds, features: Array, labels: Array) -> tuple[Array, Array]:
        (network := self._network).load(self._model)
        with torch.no_grad(), network.computing():
            parts = [bounds.of(network.inputs(features[at])) for at in network.batches(features)]
            logits, moved = map(torch.cat, zip(*parts, strict=True))
            margins = network.margins_of(logits, labels)
            # A margin is one logit less another.
            slack = 2 * moved.amax(dim=-1) if network.schema.classes else moved[:, 0] + moved[:, 1]
            return margins.cpu().numpy(), (slack * (1 + ROUNDING) + ROUNDING).cpu().numpy()

    def _scores_rows_singly(self, features: Array, labels: Array, margins: Array) -> bool:
        """If a row's score depends on its batch, a few rows cannot be scored apart."""
        if self._tried or len(labels) < 3:
            return True
        self._tried, few = True, self._network.margins(self._model, features[:2], labels[:2])
        return np.allclose(few, margins[:2], ROUNDING, ROUNDING)
