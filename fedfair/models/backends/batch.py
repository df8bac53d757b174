"""One step's rows, as a loss of the user's own sees them."""

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.models.backends.network import Network
from fedfair.models.base import TrainingPlan


class Batch:
    """The rows of one training step, with the model's outputs, for a loss of your own.

    The tensors are on the model's device, and those that come from the model carry gradients.

    Attributes:
        module: The `torch.nn.Module` that is being trained.
        logits: Its outputs, shaped (row, class).
        representation: The input of its last linear layer, or None if no trained layer feeds that.
        labels: Each row's label: 1 if it has the outcome and 0 if not, or its class. -1 if unknown.
        groups: Each row's groups, shaped (row, attribute). An unknown group is -1.
        weights: Each row's weight divided by the number of rows in the batch.
        losses: Each row's cross-entropy, or 0 if its label is unknown.
        loss: `losses @ weights`, which is the loss that training would otherwise use.
        extra: Any further numbers that are trained beside the model, or None.
    """

    def __init__(
        self, network: Network, plan: TrainingPlan, rows: Array, extra: torch.Tensor | None
    ) -> None:
        self.module, self.extra, features = network.module, extra, plan.features[rows]
        assert plan.loss
        self.representation, self.logits = network.represent(features)
        self.labels = network.tensor(plan.targets[rows].astype(np.int64))
        self.groups = network.tensor(plan.loss.groups[rows].astype(np.int64))
        self.weights = network.tensor(plan.row_weights[rows] / len(rows))
        self.losses = network.losses(self.logits, plan.targets[rows])
        self.loss = self.losses @ self.weights

    @property
    def scores(self) -> torch.Tensor:
        """Each row's predicted probability of the outcome, for a label of two values."""
        return self.logits.softmax(dim=1)[:, 1]
