"""BatchNorm and dropout for a batch that is padded, and is one of several in a `vmap`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Draw = Callable[
    [torch.Tensor, float], torch.Tensor
]  # dropout's multipliers, for an input and a rate


class Padded(TorchFunctionMode):
    """A context in which BatchNorm ignores padding, and dropout's draws come from `draw`.

    `real` is 1 for each true row and 0 for padding. Afterwards, `was_needed` says whether the
    module used either layer.
    """

    def __init__(self, draw: Draw, real: torch.Tensor | None = None) -> None:
        super().__init__()
        self._draw, self._real, self.was_needed = draw, real, False

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named = named or {}
        if function is functional.dropout and named["training"] and 0 < named["p"] < 1:
            self.was_needed = True
            return given[0] * self._draw(given[0], named["p"])
        if function is functional.batch_norm and named["training"]:
            self.was_needed = True
            if self._real is not None:
                return _normalised(self._real, *given, **named)
        return function(*given, **named)


def dropout_mask(
    shape: tuple[int, ...], rate: float, draws: torch.Generator | None = None
) -> torch.Tensor:
    """Draw what dropout multiplies its input by, exactly as PyTorch's own does on a CPU."""
    return torch.empty(shape).bernoulli_(1 - rate, generator=draws).div_(1 - rate)


def _normalised(
    real: torch.Tensor,
    inputs: torch.Tensor,
    running_mean: torch.Tensor | None,
    running_variance: torch.Tensor | None,
    **named: Any,
) -> torch.Tensor:
    cells = inputs.movedim(1, -1)
    counted = real.reshape(-1, *[1] * (cells.dim() - 1)).expand(*cells.shape[:-1], 1)
    over, count = tuple(range(cells.dim() - 1)), counted.sum()
    mean = (cells * counted).sum(over) / count
    variance = ((cells - mean) ** 2 * counted).sum(over) / count
    for running, seen in ((running_mean, mean), (running_variance, variance * count / (count - 1))):
        if running is not None:
            running.add_(named["momentum"] * (seen.detach() - running))
    cells = (cells - mean) * torch.rsqrt(variance + named["eps"])
    cells = cells if named["weight"] is None else cells * named["weight"]
    return (cells if named["bias"] is None else cells + named["bias"]).movedim(-1, 1)
