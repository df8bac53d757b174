"""The backend that trains and measures any `torch.nn.Module`."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from fedfair.base.arrays import Array
from fedfair.models.backends.batch import Batch
from fedfair.models.backends.batched import Stack
from fedfair.models.backends.comparing import TorchComparer
from fedfair.models.backends.network import Network
from fedfair.models.backends.serial import train_serially
from fedfair.models.base import Comparer, OwnLoss, Trained, TrainingPlan


class TorchBackend(Network):
    """A `Backend` in PyTorch, for every model that the compiled kernel does not cover."""

    def train(self, model: Array, plan: TrainingPlan) -> Trained:
        return train_serially(self, model, plan)

    def rehearse_loss(self, loss: Callable[[Batch], object]) -> None:
        """Take one step with a loss of the user's own, on four rows of zeros, to see if it fails.

        The rows have both labels in each of two groups.
        """
        model, rows, attributes = self.weights(), np.arange(4), len(self.schema.attributes)
        width = 1 if self.schema.pixels else self.schema.width  # an image's row is its index
        plan = TrainingPlan(
            features=np.zeros((4, width), np.float32),
            targets=rows.astype(np.float32) % 2,
            row_weights=np.ones(4, np.float32),
            order=rows,
            bounds=np.array([0, 4]),
            learning_rate=0,
            clip_norm=1,
            proximal=0,
            anchor=model,
            control=model,
            control_weight=0,
            correction=0 * model,
            noise_seed=0,
            loss=OwnLoss(loss, np.repeat(rows[:, None] // 2, attributes, axis=1)),
        )
        self.train(model, plan)

    @cached_property
    def stack(self) -> Stack:
        """What trains and scores many copies of the module in one step."""
        return Stack(self)

    def comparer(self, model: Array, others: Array) -> Comparer:
        return TorchComparer(self, self.stack, model, others)

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        self.load(model)
        gradients = np.zeros((len(slopes), len(model)), np.float32)
        with self.computing():
            for rows in self.batches(features):
                margins = self.margin_tensor(features[rows], labels[rows])
                for gradient, slope in zip(gradients, slopes[:, rows], strict=True):
                    if slope.any():
                        part = self.gradient(margins @ self.tensor(slope), keep_graph=True)
                        gradient[: len(part)] += part.cpu().numpy()
        return gradients

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        self.load(model)
        with torch.no_grad(), self.computing():
            losses = [
                self.losses(self.module(self.inputs(features[rows])), labels[rows])
                for rows in self.batches(features)
            ]
        return torch.cat(losses).double().cpu().numpy()

    def loss_gradient(
        self, model: Array, features: Array, labels: Array, weights: Array | None = None
    ) -> Array:
        self.load(model)
        gradient = np.zeros(len(model), np.float32)
        with self.computing():
            for rows in self.batches(features):
                losses = self.losses(self.module(self.inputs(features[rows])), labels[rows])
                if weights is not None:
                    losses = losses * self.tensor(weights[rows] / weights.mean())
                part = self.gradient(losses.sum() / len(features))
                gradient[: len(part)] += part.cpu().numpy()
        return gradient
