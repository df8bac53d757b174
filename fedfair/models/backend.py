"""What the audit needs of a model, and the choice between the kernel and PyTorch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from fedfair.arrays import Array
from fedfair.config import Model
from fedfair.data.schema import Schema
from fedfair.models.layout import Layout

# From features and labels: the model's margins, and the (variant, row) pairs decided the other way.
Comparer = Callable[[Array, Array], tuple[Array, Array, Array]]


class Descent(NamedTuple):
    """One spell of SGD, with the step that `wire.Objective` sets out."""

    features: Array
    targets: Array  # labels; of two classes, also a probability between them, to distil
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

    def logits(self, model: Array, inputs: Array) -> Array:
        """Up to a constant a row, for encoded rows or decoded images."""

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        """The favourable class's logit minus the other's, so that above 0 predicts favourable.

        With more classes it is the label's logit minus the best other's: above 0 is correct.
        """

    def comparer(self, model: Array, variants: Array) -> Comparer:
        """Ready to compare the model with its variants on any party's rows."""

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        """For each row of `slopes`, the gradient of sum(slopes * margins) in the weights."""

    def loss_gradient(self, model: Array, features: Array, labels: Array) -> Array:
        """Of the mean cross-entropy over all the rows."""


def build_backend(settings: Model, schema: Schema) -> Backend:
    # Imported here because each takes seconds, and a run needs only one.
    built_in = settings.factory is None and not (schema.classes or schema.images)
    if built_in and settings.backend == "auto" and settings.device in ("auto", "cpu"):
        from fedfair.models.kernel import KernelBackend

        return KernelBackend(schema.width, settings.hidden)
    from fedfair.models.pytorch import TorchBackend

    return TorchBackend(settings, schema)
