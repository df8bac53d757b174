"""Train one party's model by itself. `batched.py` trains many at once, and must match this."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fedfair.base.arrays import Array
from fedfair.models.backends.batch import Batch
from fedfair.models.backends.network import Network
from fedfair.models.backends.steps import Steps, clipped, loss_slopes
from fedfair.models.base import Trained, TrainingPlan

Gradient = Callable[[], torch.Tensor]  # of one batch's loss, at the weights that are loaded


def train_serially(network: Network, model: Array, plan: TrainingPlan) -> Trained:
    """The model after following the plan, one batch at a time. Any module and loss can do this."""
    network.load(model, training=True)
    anchor, control = _trainable(network, plan.anchor), _trainable(network, plan.control)
    correction = _trainable(network, plan.correction) if plan.correction.any() else None
    own, extra, steps = plan.loss, None, Steps(network.vector, plan)
    if own and own.extra is not None:
        extra = network.tensor(own.extra.astype(np.float32)).requires_grad_()
    size = len(network.vector)
    with network.repeatable(plan.noise_seed), _sparing_single_rows(network.module, plan):
        for gradient_of in _gradients(network, plan, extra):
            at_anchor = _gradient_at(network, anchor, gradient_of) if plan.control_weight else None
            gradient = gradient_of()
            if own and extra is not None:
                gradient, step = gradient[:size], clipped(gradient[size:], plan.clip_norm)
                extra.detach().sub_(step.view_as(extra), alpha=own.extra_rate * plan.learning_rate)
            if at_anchor is not None:
                gradient += plan.control_weight * (control - at_anchor[:size])
            if plan.proximal:
                gradient += plan.proximal * (network.vector - anchor)
            gradient = clipped(gradient, plan.clip_norm)
            steps.take(
                network.vector, gradient if correction is None else gradient.add_(correction)
            )
    return Trained(network.weights(), None if extra is None else extra.detach().cpu().numpy())


def _trainable(network: Network, model: Array) -> torch.Tensor:
    return network.tensor(model[: len(network.vector)])


def _gradients(
    network: Network, plan: TrainingPlan, extra: torch.Tensor | None
) -> Iterator[Gradient]:
    """For each batch: in the weights, and then in any extra numbers."""
    batches = (plan.order[start:stop] for start, stop in pairwise(plan.bounds))
    if plan.loss:
        return (partial(_own_gradient, network, plan, rows, extra) for rows in batches)
    sizes, rows = np.diff(plan.bounds), plan.order[: plan.bounds[-1]]
    aims = network.aims(plan.targets[rows], plan.row_weights[rows] / sizes.repeat(sizes))
    by_batch = zip(batches, *(each.split(sizes.tolist()) for each in aims), strict=True)
    return (partial(_plain_gradient, network, plan.features[at], *aim) for at, *aim in by_batch)


def _plain_gradient(network: Network, features: Array, *aims: torch.Tensor) -> torch.Tensor:
    logits = network.module(network.inputs(features))
    return network.gradient(logits, slopes=loss_slopes(logits, *aims))


def _own_gradient(
    network: Network, plan: TrainingPlan, rows: Array, extra: torch.Tensor | None
) -> torch.Tensor:
    assert plan.loss
    loss = plan.loss.function(Batch(network, plan, rows, extra))
    if not (isinstance(loss, torch.Tensor) and loss.requires_grad and loss.numel() == 1):
        raise ValueError(
            "a loss must be one number, worked out in PyTorch from the batch. Is it returned?"
        )
    return network.gradient(loss, extra=extra)


def _gradient_at(network: Network, point: torch.Tensor, gradient_of: Gradient) -> torch.Tensor:
    """At other weights, leaving the module, its buffers and its dropout draws as they were."""
    before = network.weights()
    network.vector.copy_(point)
    with torch.random.fork_rng(network.gpus):
        gradient = gradient_of()
    network.load(before, training=True)
    return gradient


@contextmanager
def _sparing_single_rows(module: nn.Module, plan: TrainingPlan) -> Iterator[None]:
    """One value has no variance, so BatchNorm scales it by its running statistics instead."""

    def look(layer: nn.Module, given: tuple[torch.Tensor, ...]) -> None:
        layer.train(given[0].numel() > given[0].shape[1])

    with ExitStack() as hooks:
        for layer in module.modules() if np.any(np.diff(plan.bounds) == 1) else ():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
                hooks.callback(layer.train)
                hooks.enter_context(layer.register_forward_pre_hook(look))
        yield
