"""The built-in network, one hidden ReLU layer, as both backends lay it out and start it."""

import math

import numpy as np

from fedfair.base.arrays import Array, stream
from fedfair.models.layout import Layout, Tensor


def layout(inputs: int, hidden: int, classes: int = 2) -> Layout:
    return Layout(
        (
            Tensor("encoder.weight", (hidden, inputs), "encoder"),
            Tensor("encoder.bias", (hidden,), "encoder"),
            Tensor("head.weight", (classes, hidden), "head"),
            Tensor("head.bias", (classes,), "head"),
        )
    )


def initial(inputs: int, hidden: int, seed: int, classes: int = 2) -> Array:
    """PyTorch's default for linear layers: uniform within 1 / sqrt(fan-in)."""
    limits = np.repeat(
        [1 / math.sqrt(inputs), 1 / math.sqrt(hidden)],
        [hidden * (inputs + 1), classes * (hidden + 1)],
    )
    return stream("initial", seed).uniform(-limits, limits).astype(np.float32)
