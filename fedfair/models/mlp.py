"""The built-in network, which has one hidden ReLU layer: its layout and its first weights.

Both the compiled backend and PyTorch use these, so that they start from the same model.
"""

import math

import numpy as np

from fedfair.base.arrays import Array, stream
from fedfair.models.layout import Layout, Tensor


def layout(inputs: int, hidden: int, classes: int = 2) -> Layout:
    """Describe the network's four tensors, for that many input features and hidden units."""
    return Layout(
        (
            Tensor("encoder.weight", (hidden, inputs), "encoder"),
            Tensor("encoder.bias", (hidden,), "encoder"),
            Tensor("head.weight", (classes, hidden), "head"),
            Tensor("head.bias", (classes,), "head"),
        )
    )


def initial(inputs: int, hidden: int, seed: int, classes: int = 2) -> Array:
    """Draw the first weights as PyTorch does for linear layers: within 1 / sqrt(fan-in)."""
    limits = np.repeat(
        [1 / math.sqrt(inputs), 1 / math.sqrt(hidden)],
        [hidden * (inputs + 1), classes * (hidden + 1)],
    )
    return stream("initial", seed).uniform(-limits, limits).astype(np.float32)


def linear(logits: Array, hidden: int) -> Array:
    """Return weights with which the network computes a given linear model.

    `logits` has that model's coefficients, shaped (class, inputs + 1), with the intercept last.
    Since z = relu(z) - relu(-z), it takes two hidden units for each class but the first.
    """
    (classes, width), relative = logits.shape, logits[1:] - logits[0]
    shape = layout(width - 1, hidden, classes)
    model, used = np.zeros(shape.size, np.float32), 2 * len(relative)
    tensors, both = shape.unflatten(model), np.vstack([relative, -relative])
    tensors["encoder.weight"][:used], tensors["encoder.bias"][:used] = both[:, :-1], both[:, -1]
    tensors["head.weight"][1:, :used] = np.hstack([np.eye(classes - 1), -np.eye(classes - 1)])
    return model
