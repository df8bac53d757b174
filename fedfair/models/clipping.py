"""Sums the rows' gradients for private training, clipping each so that no row adds too much.

A row's gradient is its error times a direction, and it is the direction that is clipped. That
depends on the inputs alone, so rows with a rare outcome lose no more than others, and the model's
outputs remain calibrated risks.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.models.base import Backend, TrainingPlan
from fedfair.models.row_by_row import apart

if TYPE_CHECKING:
    from fedfair.models.backends.pytorch import TorchBackend

MOST_NUMBERS = 2**24  # in the gradients of one batch of rows


def clipped_sum(backend: Backend, model: Array, plan: TrainingPlan) -> Array:
    """Sum the gradients of all the plan's rows, each no longer than `plan.clip_norm`.

    The result covers the trainable weights. A row whose gradient fails, or is not finite, adds
    nothing.
    """
    with np.errstate(all="ignore"):
        if hasattr(backend, "module"):
            return _of_a_module(cast("TorchBackend", backend), model, plan)
        return _of_the_kernel(backend.layout.unflatten(model.astype(float)), plan)


def _shares(lengths: Array, errors: Array, weights: Array, clip_norm: float) -> Array:
    """How much of each row's gradient counts, given its direction's length and its error's size."""
    longest = lengths * np.maximum(1, errors * np.abs(weights))
    shares = weights * clip_norm / np.maximum(longest, clip_norm)
    return np.where(np.isfinite(shares * longest), shares, 0)


def _of_the_kernel(tensors: dict[str, Array], plan: TrainingPlan) -> Array:
    inputs = read = plan.features.astype(float)
    head, bias = (np.diff(tensors[f"head.{name}"], axis=0)[0] for name in ("weight", "bias"))
    squares = np.zeros(len(inputs))
    if layered := "encoder.weight" in tensors:
        read = (inputs @ tensors["encoder.weight"].T + tensors["encoder.bias"]).clip(0)
        squares = (read > 0) @ head**2 * (_squares(inputs) + 1)
    errors = expit(read @ head + bias) - plan.targets
    lengths = np.sqrt(squares + 2 * (_squares(read) + 1))
    shares = _shares(lengths, np.abs(errors), plan.row_weights, plan.clip_norm)
    if not (kept := shares != 0).all():  # since 0 times infinity is not 0
        inputs, read, errors, shares = (each[kept] for each in (inputs, read, errors, shares))
    errors = errors * shares
    weights, shift = errors @ read, errors.sum()
    parts = [-weights, weights, [-shift, shift]]
    if layered:
        back = np.where(read > 0, errors[:, None] * head, 0)
        parts = [(back.T @ inputs).ravel(), back.sum(axis=0), *parts]
    return np.concatenate(parts)


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _of_a_module(backend: "TorchBackend", model: Array, plan: TrainingPlan) -> Array:
    """In eval mode and one row at a time, so that BatchNorm neither mixes rows nor records them."""
    import torch
    from torch.func import functional_call, grad, vmap

    module = backend.load(model)
    weights = {
        name: each.detach() for name, each in module.named_parameters() if each.requires_grad
    }
    one_hot = np.eye(backend.schema.logits, dtype=np.float32)

    def loss(weights: dict[str, Any], row: torch.Tensor, wanted: torch.Tensor) -> Any:
        log_chances = functional_call(module, weights, row[None])[0].log_softmax(0)
        error = ((log_chances.exp() - wanted).square().sum() / 2).sqrt()
        return -(log_chances * wanted).sum(), error.detach()

    def summed(features: Array, targets: Array, row_weights: Array) -> Array:
        given = backend.inputs(features), backend.tensor(one_hot[targets.astype(int)])
        by_name, sizes = vmap(grad(loss, has_aux=True), (None, 0, 0))(weights, *given)
        each = torch.cat([part.reshape(len(part), -1) for part in by_name.values()], 1).double()
        gradients, errors = each.cpu().numpy(), sizes.cpu().numpy().astype(float)
        lengths = np.sqrt(_squares(gradients)) / errors
        shares = _shares(lengths, errors, row_weights, plan.clip_norm)
        return shares[shares != 0] @ gradients[shares != 0]

    total = np.zeros(size := len(backend.vector))
    at_once = min(max(MOST_NUMBERS // size, 1), backend.scoring_rows)
    with backend.repeatable(0):
        for start in range(0, max(len(plan.targets), 1), at_once):
            arrays = plan.features, plan.targets, plan.row_weights
            for _, part in apart(summed, *(each[start : start + at_once] for each in arrays)):
                total += part
    return total
