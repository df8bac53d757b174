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
    """Scores rows under one model and several that are close to it, as exact influence needs.

    The others each leave out one party's update. Since they are close, most rows get the same
    decision from all, and `reach` tells the caller which rows need scoring again.
    """

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        """Return the model's margins, and the most that each could differ under any other."""

    def others(self, features: Array, labels: Array, rows: Array) -> Array:
        """Return the other models' margins for the rows at those places, shaped (model, row)."""


class OwnLoss(NamedTuple):
    """A PyTorch loss in place of the cross-entropy."""

    function: Callable[[Any], Any]  # from a Batch to a number
    groups: Array
    extra: Array | None = None  # more numbers to train beside the model, as `batch.extra`
    extra_rate: float = 1.0  # times the learning rate


@dataclass
class Trained:
    """The result of local training: the new weights, and any `OwnLoss.extra` as it was trained."""

    model: Array
    extra: Array | None = None


class TrainingPlan(NamedTuple):
    """Everything that a backend needs for one party's local training in one round.

    Each step takes the gradient of one batch's weighted mean loss. It adds `proximal * (weights -
    anchor)`, and `control_weight * (control - the batch's gradient at the anchor)`. It clips the
    sum to a length of `clip_norm`, adds `correction`, and hands that to the optimiser. `features`
    is shaped (row, feature). `anchor`, `control` and `correction` are as long as the model.
    """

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
    """What trains and scores one kind of model.

    In every method, `model` is a flat float32 array that is laid out as `layout` says. `features`
    is shaped (row, feature), and `labels` has one entry for each row.
    """

    layout: Layout

    def initial(self, seed: int) -> Array:
        """Return the untrained model for that seed, which is the same at every party."""

    def train(self, model: Array, plan: TrainingPlan) -> Trained:
        """Follow the plan, starting from `model`, which is left unchanged."""

    def logits(self, model: Array, inputs: Array) -> Array:
        """Return the logits of encoded rows or decoded images, shaped (row, class).

        Only their differences are fixed: a backend may add a constant to each row.
        """

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        """Return each row's margin. `labels` matter only if there are more than two classes."""

    def comparer(self, model: Array, others: Array) -> Comparer:
        """Prepare to compare `model` with `others`, shaped (model, weight), on any rows."""

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        """Return the gradient of `sum(slopes[k] * margins)` in the weights, for each k.

        `slopes` is shaped (k, row), and the result (k, weight).
        """

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        """Return each row's cross-entropy."""

    def loss_gradient(
        self, model: Array, features: Array, labels: Array, weights: Array | None = None
    ) -> Array:
        """Return the gradient of the mean cross-entropy, weighted by the rows' `weights`."""
