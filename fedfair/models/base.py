"""What the audit needs of a model: scores to measure it, and a backend to train it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fedfair.base.arrays import Array
from fedfair.data.sample import Sample
from fedfair.models.layout import Layout

# Each row's margin: the log-odds of the positive label, so that above 0 predicts it. With more
# classes it is the label's logit less the best other's, so that above 0 is right.
Scorer = Callable[[Sample], Array]


ADAM = 0.9, 0.999, 1e-8  # the decay of its two moments, and its epsilon


class Comparer(Protocol):
    """A model beside others that are much like it."""

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        """The model's margins, and for each row the most by which another's can differ."""

    def others(self, features: Array, labels: Array) -> Array:
        """The others' margins, shaped (model, row)."""


class OwnLoss(NamedTuple):
    """A PyTorch loss in place of the cross-entropy."""

    function: Callable[[Any], Any]  # from a Batch to a number
    groups: Array
    extra: Array | None = None  # more numbers to train beside the model, as `batch.extra`
    extra_rate: float = 1.0  # times the learning rate


@dataclass
class Trained:
    model: Array
    extra: Array | None = None


class TrainingPlan(NamedTuple):
    """One spell of training, with the step that `Objective` sets out."""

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
    momentum: float = 0.0
    weight_decay: float = 0.0
    adam: bool = False
    loss: OwnLoss | None = None  # which the kernel cannot follow


class Backend(Protocol):
    layout: Layout

    def initial(self, seed: int) -> Array: ...

    def train(self, model: Array, plan: TrainingPlan) -> Trained: ...

    def logits(self, model: Array, inputs: Array) -> Array:
        """Up to a constant a row, for encoded rows or decoded images."""

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        """As a `Scorer` gives them."""

    def comparer(self, model: Array, others: Array) -> Comparer:
        """Ready to compare the model with the others on any party's rows."""

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        """For each row of `slopes`, the gradient of sum(slopes * margins) in the weights."""

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        """Each row's cross-entropy."""

    def loss_gradient(
        self, model: Array, features: Array, labels: Array, weights: Array | None = None
    ) -> Array:
        """Of the mean cross-entropy, by the rows' `weights` if they have any."""
