"""The sum of the rows' gradients, each cut to a length, so that no row can add more than that."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.models.base import Backend, TrainingPlan

if TYPE_CHECKING:
    from fedfair.models.backends.pytorch import TorchBackend

MOST_NUMBERS = 2**24  # in the gradients of one batch of rows


def clipped_sum(backend: Backend, model: Array, plan: TrainingPlan) -> Array:
    """Over the trainable weights. A row whose gradient is not finite adds nothing."""
    if hasattr(backend, "module"):
        return _of_a_module(cast("TorchBackend", backend), model, plan)
    tensors = backend.layout.unflatten(model.astype(float))
    inputs = read = np.nan_to_num(plan.features).astype(float)
    head, bias = (np.diff(tensors[f"head.{name}"], axis=0)[0] for name in ("weight", "bias"))
    squares = np.zeros(len(inputs))
    if layered := "encoder.weight" in tensors:
        read = (inputs @ tensors["encoder.weight"].T + tensors["encoder.bias"]).clip(0)
        squares = (read > 0) @ head**2 * (_squares(inputs) + 1)
    errors = (expit(read @ head + bias) - plan.targets) * plan.row_weights
    lengths = np.abs(errors) * np.sqrt(squares + 2 * (_squares(read) + 1))
    errors = np.nan_to_num(errors * plan.clip_norm / np.maximum(lengths, plan.clip_norm))
    weights, shift = errors @ read, errors.sum()
    parts = [-weights, weights, [-shift, shift]]
    if layered:
        back = errors[:, None] * (read > 0) * head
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

    def loss(weights: dict[str, Any], row: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return -(functional_call(module, weights, row[None])[0].log_softmax(0) * wanted).sum()

    total = np.zeros(size := len(backend.vector))
    with backend.repeatable(0):
        classes = module(backend.inputs(plan.features[:1])).shape[1]
        wanted = (
            np.eye(classes, dtype=np.float32)[plan.targets.astype(int)] * plan.row_weights[:, None]
        )
        at_once = min(max(MOST_NUMBERS // size, 1), backend.scoring_rows)
        for rows in (slice(at, at + at_once) for at in range(0, len(wanted), at_once)):
            given = backend.inputs(plan.features[rows]), backend.tensor(wanted[rows])
            by_name = vmap(grad(loss), (None, 0, 0))(weights, *given)
            each = torch.cat([part.reshape(len(part), -1) for part in by_name.values()], 1).double()
            lengths = each.norm(dim=1, keepdim=True).clamp(min=plan.clip_norm)
            total += (each * plan.clip_norm / lengths).nan_to_num().sum(dim=0).cpu().numpy()
    return total
