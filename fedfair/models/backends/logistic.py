"""Logistic regression, laid out as PyTorch's linear layer with two logits."""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled
from fedfair.models.backends.optimiser import Optimiser, is_plain, optimise, optimiser_of
from fedfair.models.base import Comparer, Trained, TrainingPlan
from fedfair.models.layout import Layout, Tensor

ROUNDING = 1e-6  # slack on the leave-one-out bound


class LogisticBackend:
    """The `Backend` for logistic regression with two classes, which needs no PyTorch."""

    def __init__(self, inputs: int) -> None:
        self.layout = Layout(
            (Tensor("head.weight", (2, inputs), "head"), Tensor("head.bias", (2,), "head"))
        )

    def initial(self, seed: int) -> Array:
        return np.zeros(self.layout.size, np.float32)

    def train(self, model: Array, plan: TrainingPlan) -> Trained:
        if {len(model), len(plan.anchor), len(plan.control), len(plan.correction)} != {
            self.layout.size
        }:
            raise ValueError(f"expected a model of {self.layout.size} numbers")
        return Trained(_descend(model.astype(np.float32), plan, optimiser_of(plan)))

    def logits(self, model: Array, inputs: Array) -> Array:
        return _margins(model, inputs)[:, None] * np.array([0, 1])

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        return _margins(model, features)

    def comparer(self, model: Array, others: Array) -> Comparer:
        return _Comparer(model, others)

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        weights, bias = slopes @ features.astype(float), slopes.sum(axis=1, keepdims=True)
        return np.hstack([-weights, weights, -bias, bias]).astype(np.float32)

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        margins = _margins(model, features)
        return np.logaddexp(0, margins) - labels * margins

    def loss_gradient(
        self, model: Array, features: Array, labels: Array, weights: Array | None = None
    ) -> Array:
        slopes = (expit(_margins(model, features)) - labels) / len(labels)
        slopes = slopes if weights is None else slopes * weights / weights.mean()
        return self.margin_gradients(model, features, labels, slopes[None])[0]


class _Comparer:
    def __init__(self, model: Array, others: Array) -> None:
        self._model, self._others = model, others

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        """A margin is the weights times (-x, x, -1, 1), so Cauchy and Schwarz bound its change."""
        moved = np.linalg.norm(self._others - self._model, axis=1).max()
        lengths = np.sqrt(2 * (np.square(features).sum(axis=1) + 1))
        return _margins(self._model, features), (moved + ROUNDING) * lengths

    def others(self, features: Array, labels: Array, rows: Array) -> Array:
        taken = features.take(rows, axis=0)
        return np.array([_margins(each, taken) for each in self._others])


@compiled
def _margin(model: Array, row: Array) -> float:
    margin = np.float64(model[-1]) - model[-2]
    for at in range(len(row)):
        margin += (np.float64(model[len(row) + at]) - model[at]) * row[at]
    return margin


@compiled
def _margins(model: Array, features: Array) -> Array:
    margins = np.empty(len(features))
    for row in range(len(features)):
        margins[row] = _margin(model, features[row])
    return margins


@compiled
def _add_gradient(model: Array, rows: Array, plan: TrainingPlan, times: float, out: Array) -> None:
    inputs = plan.features.shape[1]
    for row in rows:
        error = 1 / (1 + np.exp(-_margin(model, plan.features[row]))) - plan.targets[row]
        slope = times * error * plan.row_weights[row] / len(rows)
        for at in range(inputs):
            out[at] -= slope * plan.features[row, at]
            out[inputs + at] += slope * plan.features[row, at]
        out[-2] -= slope
        out[-1] += slope


@compiled
def _descend(model: Array, plan: TrainingPlan, optimiser: Optimiser) -> Array:
    gradient, moments = np.empty(len(model)), np.zeros((2, len(model)), np.float32)
    for step in range(len(plan.bounds) - 1):
        rows = plan.order[plan.bounds[step] : plan.bounds[step + 1]]
        for at in range(len(model)):
            pull = plan.proximal * (model[at] - plan.anchor[at])
            gradient[at] = pull + plan.control_weight * plan.control[at]
        _add_gradient(model, rows, plan, 1.0, gradient)
        if plan.control_weight:
            _add_gradient(plan.anchor, rows, plan, -plan.control_weight, gradient)
        squares = 0.0
        for slope in gradient:
            squares += slope * slope
        shrink = min(1.0, plan.clip_norm / (np.sqrt(squares) + 1e-6))
        for at in range(len(model)):
            gradient[at] = shrink * gradient[at] + plan.correction[at]
        if is_plain(optimiser):
            for at in range(len(model)):
                model[at] -= plan.learning_rate * gradient[at]
        else:
            optimise(model, gradient, moments, step + 1, optimiser)
    return model
