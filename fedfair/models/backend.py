"""What the audit needs of a model, and the choice between the kernel and PyTorch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fedfair.arrays import Array
from fedfair.config import Model
from fedfair.models.layout import Layout

CLASSES = 2

# From features: the model's margins, and the (variant, row) pairs decided the other way.
Comparer = Callable[[Array], tuple[Array, Array, Array]]


class Descent(NamedTuple):
    """One spell of SGD, with the step that `wire.Objective` sets out."""

    features: Array
    targets: Array  # the probability of the favourable label: 0, 1, or between to distil
    row_weights: Array
    order: Array  # row indices, batch after batch
    bounds: Array  # batch b is order[bounds[b]:bounds[b + 1]]
    learning_rate: float
    clip_norm: float
    proximal: float
    anchor: Array
    control: Array
    control_weight: float
    correction: Array
    noise_seed: int  # for dropout and the like


class Backend(Protocol):
    layout: Layout

    def initial(self, seed: int) -> Array: ...

    def train(self, model: Array, descent: Descent) -> Array: ...

    def margins(self, model: Array, features: Array) -> Array:
        """The favourable class's logit minus the other's. Above 0 predicts favourable."""

    def comparer(self, model: Array, variants: Array) -> Comparer:
        """Ready to compare the model with its variants on any party's rows."""

    def margin_gradients(self, model: Array, features: Array, slopes: Array) -> Array:
        """For each row of `slopes`, the gradient of sum(slopes * margins) in the weights."""


def build_backend(settings: Model, inputs: int) -> Backend:
    # Imported here because each takes seconds, and a run needs only one.
    if settings.factory is None and settings.backend == "auto" and settings.device == "cpu":
        from fedfair.models.kernel import KernelBackend

        return KernelBackend(inputs, settings.hidden)
    from fedfair.models.pytorch import TorchBackend

    return TorchBackend(settings, inputs)
