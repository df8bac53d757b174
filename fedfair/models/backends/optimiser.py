"""Momentum, Adam and weight decay for the compiled backends, as `torch.optim` defines them."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled
from fedfair.models.base import ADAM, TrainingPlan

Optimiser = tuple[float, float, float, bool]  # learning rate, momentum, weight decay, and if Adam


def optimiser_of(plan: TrainingPlan) -> Optimiser:
    """Gather a plan's optimiser settings into a tuple that compiled code can take."""
    return float(plan.learning_rate), float(plan.momentum), float(plan.weight_decay), plan.adam


@compiled
def is_plain(optimiser: Optimiser) -> bool:
    """Whether it is plain SGD, with no momentum, weight decay or Adam."""
    _, momentum, weight_decay, adam = optimiser
    return not adam and momentum == 0 and weight_decay == 0


@compiled
def optimise(
    weights: Array, gradient: Array, moments: Array, step: int, optimiser: Optimiser
) -> None:
    """Take one step, changing `weights` and `moments` in place.

    `step` counts from 1. `moments` is shaped (2, weight), and starts at 0.
    """
    learning_rate, kept, weight_decay, adam = optimiser
    first, second, decay = moments[0], moments[1], np.float32(weight_decay)
    if not adam:
        rate, momentum = np.float32(learning_rate), np.float32(kept)
        for at in range(len(weights)):
            first[at] = momentum * first[at] + gradient[at] + decay * weights[at]
            weights[at] -= rate * first[at]
        return
    rate = np.float32(learning_rate / (1 - ADAM[0] ** step))
    unbias, epsilon = np.float32(1 / np.sqrt(1 - ADAM[1] ** step)), np.float32(ADAM[2])
    fast, slow = np.float32(1 - ADAM[0]), np.float32(1 - ADAM[1])
    for at in range(len(weights)):
        slope = np.float32(gradient[at] + decay * weights[at])
        first[at] += fast * (slope - first[at])
        second[at] += slow * (slope * slope - second[at])
        weights[at] -= rate * first[at] / (np.sqrt(second[at]) * unbias + epsilon)
