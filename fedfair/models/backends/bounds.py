"""How far a network's outputs can move when its weights become any of some others.

A bound follows each tensor through the forward pass, so it holds however the module is written.
An operation that has no rule here leaves the module without a bound.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

STEEPEST = {  # slope of each activation, rounded up
    **dict.fromkeys(("tanh", "softplus", "relu6"), 1.0),
    **{"sigmoid": 0.25, "silu": 1.1, "gelu": 1.13, "selu": 1.76},
}
SLOPE_ARGUMENTS = {"leaky_relu": "negative_slope", "elu": "alpha"}
MOVING = {"reshape", "view", "flatten", "squeeze", "unsqueeze", "contiguous", "__getitem__"}
DESCRIBING = {"size", "dim", "shape", "ndim", "dtype", "device", "__len__"}


class NoBoundError(Exception):
    """The module uses an operation for which there is no rule to bound its change."""

    pass


class Bounds(TorchFunctionMode):
    """Runs a module while tracking how much each tensor could differ under other weights.

    `others` has each of the module's tensors by name, stacked over the other models.
    """

    def __init__(self, module: nn.Module, others: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._module, self._others = module, others
        self._names: dict[int, str] = {}
        # By id: each tensor of this pass, and its bound unless it is the same in every model.
        self._seen: dict[int, tuple[Tensor, Tensor | None]] = {}
        self._of_weights = cache(self._weight_bounds)

    def of(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the module's outputs, and the most that each could differ under another model.

        The module must already hold its own weights.

        Raises:
            NoBoundError: If no such bound can be found.
        """
        named = *self._module.named_parameters(), *self._module.named_buffers()
        self._names = {id(tensor): name for name, tensor in named}
        self._seen = {id(inputs): (inputs, None)}
        try:
            with self:
                outputs = self._module(inputs)
            return outputs, self._bound(outputs)
        finally:
            self._seen.clear()

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named, name = named or {}, function.__name__
        name = function.__self__.__name__ if name == "__get__" else name
        varies = name not in DESCRIBING and self._varies([*given, *named.values()])
        # The bound comes first, since some operations work in place.
        bound = self._after(name, function, given, named) if varies else None
        if torch.is_tensor(result := function(*given, **named)):
            self._seen[id(result)] = result, bound
        return result

    def _after(self, name: str, function: Callable[..., Tensor], given: Any, named: Any) -> Tensor:
        if not given or (name == "dropout" and named.get("training", True)):
            raise NoBoundError(name)
        first, *rest = given
        if name == "linear" and not named:
            return self._linear(*given)
        if name == "batch_norm" and first.dim() == 2 and named.get("training") is False:
            return self._normalised(first, [*rest, named["weight"], named["bias"]], named["eps"])
        if name in ("add", "sub") and len(rest) == 1 and torch.is_tensor(rest[0]) and not named:
            return self._bound(first) + self._bound(rest[0])
        if self._varies([*rest, *named.values()]):
            raise NoBoundError(name)
        if name == "cat":
            return function(list(map(self._bound, first)), *rest, **named)
        if name in MOVING or (name == "pad" and len(rest) == 1 and not named.get("value")):
            return function(self._bound(first), *rest, **named)
        if name == "relu":  # a unit that no model switches on moves nothing
            return (first + (bound := self._bound(first))).clamp_(min=0).minimum(bound)
        if name in SLOPE_ARGUMENTS and SLOPE_ARGUMENTS[name] in named:
            return self._bound(first) * max(abs(named[SLOPE_ARGUMENTS[name]]), 1)
        if name == "dropout" or name in STEEPEST:
            return self._bound(first) * STEEPEST.get(name, 1)
        raise NoBoundError(name)

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """|W'x' - Wx| <= |W'||x' - x| + |(W' - W)x|, and Cauchy and Schwarz bound the last."""
        largest, moved, shifted = self._of_weights(self._name(weight), self._name(bias))
        bound = torch.addcmul(shifted, inputs.norm(dim=-1, keepdim=True), moved)
        if self._varies([inputs]):
            bound += functional.linear(self._bound(inputs), largest)
        return bound

    def _weight_bounds(self, weight: str, bias: str | None) -> tuple[Tensor, Tensor, Tensor]:
        own = dict(self._module.named_parameters()) | dict(self._module.named_buffers())
        moved = (self._others[weight] - own[weight]).norm(dim=-1).amax(0)
        shifted = (self._others[bias] - own[bias]).abs().amax(0) if bias else 0 * moved
        return self._others[weight].abs().amax(0), moved, shifted

    def _normalised(self, inputs: Tensor, layer: Sequence[Tensor | None], epsilon: float) -> Tensor:
        """BatchNorm with its running statistics is a line for each column."""
        theirs = [None if name is None else self._others[name] for name in map(self._name, layer)]
        (slope, offset), (slopes, offsets) = _line(layer, epsilon), _line(theirs, epsilon)
        moved = inputs.abs() * (slopes - slope).abs().amax(0) + (offsets - offset).abs().amax(0)
        return moved + self._bound(inputs) * slopes.abs().amax(0)

    def _name(self, weights: Tensor | None) -> str | None:
        if weights is not None and id(weights) not in self._names:
            raise NoBoundError("weights that are worked out")
        return self._names.get(id(weights))

    def _bound(self, tensor: Tensor) -> Tensor:
        if name := self._names.get(id(tensor)):
            return (self._others[name] - tensor).abs().amax(0)
        bound = self._seen[id(tensor)][1] if self._varies([tensor]) else None
        return torch.zeros_like(tensor) if bound is None else bound

    def _varies(self, values: Sequence[Any]) -> bool:
        """Whether any of them may be otherwise in another model."""
        found = False
        for each in values:
            if isinstance(each, list | tuple):
                found |= self._varies(each)
            elif id(each) in self._seen:
                found |= self._seen[id(each)][1] is not None
            elif torch.is_tensor(each):
                if id(each) not in self._names:
                    raise NoBoundError("a tensor that was made out of sight, as by TorchScript")
                found = True
        return found


def _line(layer: Sequence[Any], epsilon: float) -> tuple[Tensor, Tensor]:
    mean, variance, weight, bias = layer
    slope = torch.rsqrt(variance + epsilon) * (1 if weight is None else weight)
    return slope, (0 if bias is None else bias) - mean * slope
