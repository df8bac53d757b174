"""Networks and losses for the tests of devices, on the mock card and on a real one."""

import numpy as np
import torch
from torch import nn

import fedfair


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(rows)


class Attending(nn.Module):
    """A transformer whose tokens are a row's inputs."""

    def __init__(self, inputs, classes):
        super().__init__()
        self.tokens, self.head = nn.Parameter(torch.randn(inputs, 4)), nn.Linear(4, classes)
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True)

    def forward(self, rows):
        return self.head(self.layer(rows[..., None] * self.tokens).mean(dim=1))


def pooling(inputs, classes):
    """For images. Its windows overlap, which is when CUDA's own gradients vary."""
    layers = nn.Conv2d(inputs[0], 4, 3), nn.AdaptiveMaxPool2d(5), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, classes))


def _around(function, inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 8), Applying(function), nn.Linear(8, classes))


def misplacing(inputs, classes):
    """Its ones stay on the CPU."""
    return _around(lambda rows: rows * torch.ones(8), inputs, classes)


def unrepeatable(inputs, classes):
    """On CUDA, this pooling has no deterministic gradient."""
    pool = nn.AvgPool3d(1)
    return _around(lambda rows: pool(rows.view(-1, 1, 2, 2, 2)).flatten(1), inputs, classes)


class _Parity(fedfair.LocalRule):
    def loss(self, batch, objective):
        sides = 2.0 * batch.groups[:, objective.attribute] - 1
        spread = batch.representation.square().mean() + (batch.losses * batch.labels).mean()
        return batch.loss + ((batch.scores * sides) @ batch.weights).square() + spread / 100


class OwnLoss(fedfair.Strategy):
    """A loss that reads every tensor of its batch."""

    local = _Parity

    def step(self, state, mean):
        return fedfair.State(mean["model"])


class _Misplaced(fedfair.LocalRule):
    def loss(self, batch, objective):
        return (batch.losses * torch.from_numpy(np.ones(len(batch.losses), np.float32))).mean()


class MisplacedLoss(OwnLoss):
    """A loss whose weights stay on the CPU."""

    local = _Misplaced


class _Sampling(fedfair.LocalRule):
    def loss(self, batch, objective):
        return batch.loss + nn.functional.avg_pool3d(batch.logits[None, None], 1).mean()


class UnrepeatableLoss(OwnLoss):
    """A loss with no deterministic gradient on CUDA."""

    local = _Sampling
