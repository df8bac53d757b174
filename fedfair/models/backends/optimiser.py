"""Momentum, Adam and weight decay for the compiled backends, as `torch.optim` defines them."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.models.backends.lanes import compiled
from fedfair.models.base import ADAM, TrainingPlan


@compiled
def is_plain(plan: TrainingPlan) -> bool:
    return not plan.adam and plan.momentum == 0 and plan.weight_decay == 0


@compiled
def optimise(
    weights: Array, gradient: Array, moments: Array, step: int, plan: TrainingPlan
) -> None:
    """Take the step of that number, from 1. `moments` has two rows, which start at 0."""
    first, second, decay = moments[0], moments[1], np.float32(plan.weight_decay)
    if not plan.adam:
        rate, momentum = np.float32(plan.learning_rate), np.float32(plan.momentum)
        for at in range(len(weights)):
            first[at] = momentum * first[at] + gradient[at] + decay * weights[at]
            weights[at] -= rate * first[at]
        return
    rate = np.float32(plan.learning_rate / (1 - ADAM[0] ** step))
    unbias, epsilon = np.float32(1 / np.sqrt(1 - ADAM[1] ** step)), np.float32(ADAM[2])
    fast, slow = np.float32(1 - ADAM[0]), np.float32(1 - ADAM[1])
    for at in range(len(weights)):
        slope = np.float32(gradient[at] + decay * weights[at])
        first[at] += fast * (slope - first[at])
        second[at] += slow * (slope * slope - second[at])
        weights[at] -= rate * first[at] / (np.sqrt(second[at]) * unbias + epsilon)
