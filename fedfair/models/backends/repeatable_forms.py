"""Forms of dropout and adaptive pooling for a GPU, which give what PyTorch's own give on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class RepeatableForms(TorchFunctionMode):
    """A context in which each function of `FORMS` is replaced by its form here."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        return FORMS.get(function, function)(*given, **(named or {}))


def _dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """It draws on the CPU, as stacked training does. A GPU's generator gives other numbers."""
    if not (training and 0 < p < 1):
        return functional.dropout(input, p, training, inplace)
    kept = functional.dropout(torch.ones_like(input, device="cpu"), p).to(input.device)
    return input.mul_(kept) if inplace else input * kept


def _pooled(
    axes: int,
    reduce: Callable[[Tensor, int], Tensor],
    input: Tensor,
    output_size: int | Sequence[int | None],
    return_indices: bool = False,  # PyTorch sends a call that wants them to another function
) -> Tensor:
    """Adaptive pooling, one axis at a time. PyTorch's own adds its gradients up in any order.

    The last axis goes first, so that of equal maxima the same one gets the gradient as in PyTorch.
    """
    sizes = output_size if isinstance(output_size, Sequence) else [output_size] * axes
    for axis in range(-1, -axes - 1, -1):
        length, count = input.shape[axis], sizes[axis]
        if count is not None and count != length:
            spans = [(at * length // count, -(-(at + 1) * length // count)) for at in range(count)]
            windows = (input.narrow(axis, start, stop - start) for start, stop in spans)
            input = torch.stack([reduce(window, axis) for window in windows], axis)
    return input


def _largest(window: Tensor, axis: int) -> Tensor:
    return window.max(axis).values  # `amax` would share the gradient among equal values


# Their arguments have PyTorch's names, since a caller may give them by name.
FORMS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.dropout: _dropout,
    **{
        getattr(functional, f"adaptive_{kind}_pool{axes}d"): partial(_pooled, axes, reduce)
        for kind, reduce in (("avg", torch.mean), ("max", _largest))
        for axes in (1, 2, 3)
    },
}
