"""A party's side of FADE: train against a discriminator that tries to tell the groups apart."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fedfair.arrays import Array
from fedfair.models.backend import Descent
from fedfair.models.pytorch import TorchBackend, clipped, one_thread
from fedfair.wire import Adversary


def represent(backend: TorchBackend, features: Array) -> tuple[torch.Tensor, torch.Tensor]:
    """The representation, which is what the module's last linear layer reads, and the logits."""
    seen: list[torch.Tensor] = []
    with backend.head.register_forward_pre_hook(lambda _, given: seen.extend(given)):
        logits = backend.module(backend.inputs(features))
    return seen[-1], logits


def representations(backend: TorchBackend, model: Array, features: Array) -> tuple[Array, Array]:
    """Each row's representation, and its predicted class."""
    backend.load(model)
    with torch.no_grad(), one_thread():
        parts = [represent(backend, features[rows]) for rows in backend.batches(features)]
    found, logits = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
    return found, logits.argmax(axis=1)


def train_against(
    backend: TorchBackend, model: Array, descent: Descent, groups: Array, adversary: Adversary
) -> tuple[Array, Array]:
    """The trained model and discriminator.

    The discriminator descends its cross-entropy on the party's own rows, which for a party
    of one group is one side of the adversarial loss. The encoder gets that gradient
    reversed, and multiplied by the strength.
    """
    backend.load(model, training=True)
    discriminator = backend.tensor(adversary.weights.copy()).requires_grad_()
    with backend.repeatable(descent.noise_seed):
        for start, stop in pairwise(descent.bounds):
            rows = descent.order[start:stop]
            shares = backend.tensor(descent.row_weights[rows] / len(rows))
            found, logits = represent(backend, descent.features[rows])
            reversed_ = found.view_as(found)
            reversed_.register_hook(lambda gradient: -adversary.strength * gradient)
            if adversary.condition != "none":
                classes = logits.detach().softmax(dim=1)
                if adversary.condition == "labels":
                    classes = backend.tensor(
                        descent.targets[rows, None] == np.arange(logits.shape[1])
                    )
                reversed_ = (classes[..., None] * reversed_[:, None]).flatten(1)
            guesses = discriminate(discriminator, reversed_, adversary.hidden)
            truth = backend.tensor(groups[rows].astype(np.int64))
            loss = (
                nn.functional.cross_entropy(guesses, truth, reduction="none", ignore_index=-1)
                @ shares
            )
            loss = loss**2 / 2 if adversary.squared else loss
            total = backend.losses(logits, descent.targets[rows]) @ shares + loss
            *own, theirs = torch.autograd.grad(
                total, [*backend.parameters, discriminator], materialize_grads=True
            )
            gradient = torch.cat([part.reshape(-1) for part in own])
            backend.vector.sub_(clipped(gradient, descent.clip_norm), alpha=descent.learning_rate)
            rate = adversary.rate_factor * descent.learning_rate
            discriminator.detach().sub_(clipped(theirs, descent.clip_norm), alpha=rate)
    return backend.weights(), discriminator.detach().cpu().numpy()


def discriminate(flat: torch.Tensor, inputs: torch.Tensor, hidden: int) -> torch.Tensor:
    """One hidden ReLU layer, laid out as `mlp.layout` has it."""
    width = inputs.shape[1]
    groups = (len(flat) - hidden * (width + 1)) // (hidden + 1)
    weight, bias, head, head_bias = flat.split([hidden * width, hidden, groups * hidden, groups])
    units = nn.functional.linear(inputs, weight.view(hidden, width), bias).relu()
    return nn.functional.linear(units, head.view(groups, hidden), head_bias)
