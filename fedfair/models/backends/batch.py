"""One step's rows, as a loss of the user's own sees them."""

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.models.backends.network import Network
from fedfair.models.base import TrainingPlan


class Batch:
    """All are tensors on the model's device, with a row for each row of the batch."""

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
        """The probability of the positive label."""
        return self.logits.softmax(dim=1)[:, 1]
