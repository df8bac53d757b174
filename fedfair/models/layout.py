"""Where each of a model's tensors lies in its one flat float32 array."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from fedfair.base.arrays import Array

Role = Literal["encoder", "head", "buffers"]


class Tensor(Struct, frozen=True):
    """One named tensor of a model.

    Its role is "head" in a layer that is called `head`, "buffers" if it is not trained, and
    otherwise "encoder".
    """

    name: str
    shape: tuple[int, ...]
    role: Role


class Layout(Struct, frozen=True):
    """Tensors in array order. Buffers, which no optimiser may touch, come last."""

    tensors: tuple[Tensor, ...]

    def spans(self) -> Iterator[tuple[Tensor, slice]]:
        """Yield each tensor with its slice of the flat array."""
        start = 0
        for tensor in self.tensors:
            stop = start + math.prod(tensor.shape)
            yield tensor, slice(start, stop)
            start = stop

    @property
    def size(self) -> int:
        """The length of the flat array, including buffers."""
        return sum(math.prod(tensor.shape) for tensor in self.tensors)

    @property
    def trainable(self) -> slice:
        """The slice of the flat array that training may change: all that precedes the buffers."""
        return slice(0, sum(math.prod(t.shape) for t in self.tensors if t.role != "buffers"))

    def unflatten(self, model: Array) -> dict[str, Array]:
        """Return each tensor by name, in its own shape. They are views of `model`, not copies."""
        return {tensor.name: model[span].reshape(tensor.shape) for tensor, span in self.spans()}
