"""One step's rows, as a loss of the user's own sees them."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.models.base import TrainingPlan

if TYPE_CHECKING:
    from fedfair.models.backends.pytorch import TorchBackend


class Batch:
    """All are tensors on the model's device, with a row for each row of the batch."""

    def __init__(
        self, backend: "TorchBackend", plan: TrainingPlan, rows: Array, extra: torch.Tensor | None
    ) -> None:
        self.module, self.extra, features = backend.module, extra, plan.features[rows]
        assert plan.loss
        self.representation, self.logits = backend.represent(features)
        self.labels = backend.tensor(plan.targets[rows].astype(np.int64))
        self.groups = backend.tensor(plan.loss.groups[rows].astype(np.int64))
        self.weights = backend.tensor(plan.row_weights[rows] / len(rows))
        self.losses = backend.losses(self.logits, plan.targets[rows])
        self.loss = self.losses @ self.weights

    @property
    def scores(self) -> torch.Tensor:
        """The probability of the positive label."""
        return self.logits.softmax(dim=1)[:, 1]
