"""The built-in network compiled with numba: a whole epoch, or a whole leave-one-out, per call.

Inside, a model is a "sheet": a matrix with one column per hidden unit, padded with zeros to
whole lanes. It has a row for each input's weights, and then the four rows named below.
"""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.models import mlp
from fedfair.models.backends.lanes import (
    WIDTH,
    compiled,
    if_positive,
    load,
    matmul,
    splat,
    store,
    total,
)
from fedfair.models.backends.optimiser import is_plain, optimise
from fedfair.models.base import Comparer, Trained, TrainingPlan

BIAS, HEAD_0, HEAD_1, HEAD_BIASES = range(4)  # counted from the last input's row
ROUNDING = 1e-4  # slack on the leave-one-out bound, for float32 error


class KernelBackend:
    def __init__(self, inputs: int, hidden: int) -> None:
        self.inputs, self.hidden = inputs, hidden
        self.layout = mlp.layout(inputs, hidden)
        self._shape = (inputs + 4, -(-hidden // WIDTH) * WIDTH)
        cell = np.arange(np.prod(self._shape)).reshape(self._shape)
        units, rest = cell[:inputs, :hidden].T, cell[inputs : inputs + HEAD_BIASES, :hidden]
        # Where each of the flat model's numbers lies in a sheet.
        self._cells = np.concatenate([units.ravel(), rest.ravel(), cell[-1, :2]])

    def initial(self, seed: int) -> Array:
        return mlp.initial(self.inputs, self.hidden, seed)

    def train(self, model: Array, plan: TrainingPlan) -> Trained:
        sheet = self._sheet(model)
        terms = plan.anchor, plan.control, plan.correction
        _descend(sheet, *map(self._sheet, terms), plan)
        return Trained(sheet.take(self._cells))

    def logits(self, model: Array, inputs: Array) -> Array:
        return _forward(self._sheet(model), inputs)[1][:, None] * np.array([0, 1], np.float32)

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        return _forward(self._sheet(model), features)[1]

    def comparer(self, model: Array, others: Array) -> Comparer:
        return _Comparer(self._sheet(model), np.stack([self._sheet(each) for each in others]))

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        sheet = self._sheet(model)
        units = _forward(sheet, features)[0]
        gradients = np.zeros((len(slopes), *sheet.shape), np.float32)
        for gradient, slope in zip(gradients, slopes, strict=True):
            _backward(sheet, features, units.copy(), slope, gradient)
        return gradients.reshape(len(slopes), -1)[:, self._cells]

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        margins = self.margins(model, features, labels).astype(float)
        return np.logaddexp(0, margins) - labels * margins

    def loss_gradient(self, model: Array, features: Array, labels: Array) -> Array:
        slopes = (expit(self.margins(model, features, labels)) - labels) / len(labels)
        return self.margin_gradients(model, features, labels, slopes[None])[0]

    def _sheet(self, model: Array) -> Array:
        if model.shape != self._cells.shape:  # compiled code does not check its indices
            raise ValueError(f"expected a model of {len(self._cells)} numbers, not {model.shape}")
        return _scatter(model, self._cells, self._shape)


class _Comparer:
    """A tight bound lets a caller score only the few rows that are near a cut."""

    def __init__(self, sheet: Array, others: Array) -> None:
        self._sheet, self._others, self._reach = sheet, others, _reach(sheet, others)

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        return _margins_and_slack(self._sheet, self._reach, features)

    def others(self, features: Array, labels: Array) -> Array:
        return _forward_each(self._others, features)


@compiled
def _scatter(model: Array, cells: Array, shape: tuple[int, int]) -> Array:
    sheet = np.zeros(shape[0] * shape[1], np.float32)
    for at in range(len(cells)):
        sheet[np.uintp(cells[at])] = model[at]
    return sheet.reshape(shape)


@compiled
def _forward(sheet: Array, features: Array) -> tuple[Array, Array]:
    """The hidden units before their ReLU, and the margins."""
    rows, inputs = features.shape
    units, margins = np.empty((rows, sheet.shape[1]), np.float32), np.empty(rows, np.float32)
    matmul(features, sheet, units)
    offset = sheet[inputs + HEAD_BIASES, 1] - sheet[inputs + HEAD_BIASES, 0]
    for row in range(rows):
        margin = splat(0)
        for k in range(0, sheet.shape[1], WIDTH):
            unit = load(units, row, k) + load(sheet, inputs + BIAS, k)
            store(units, row, k, unit)
            head = load(sheet, inputs + HEAD_1, k) - load(sheet, inputs + HEAD_0, k)
            margin = margin + if_positive(unit, unit) * head
        margins[row] = total(margin) + offset
    return units, margins


@compiled
def _backward(sheet: Array, features: Array, units: Array, slopes: Array, gradient: Array) -> None:
    """Write the gradient of sum(slopes * margins) into `gradient`. Overwrites `units`."""
    rows, inputs = features.shape
    for k in range(0, sheet.shape[1], WIDTH):
        head = load(sheet, inputs + HEAD_1, k) - load(sheet, inputs + HEAD_0, k)
        d_bias = d_head = splat(0)
        for row in range(rows):
            unit = load(units, row, k)
            slope = if_positive(unit, splat(slopes[row]))
            d_head, d_bias = d_head + slope * unit, d_bias + slope * head
            store(units, row, k, slope * head)
        store(gradient, inputs + BIAS, k, d_bias)
        store(gradient, inputs + HEAD_0, k, splat(0) - d_head)
        store(gradient, inputs + HEAD_1, k, d_head)
    d_offset = np.float32(0)
    for row in range(rows):
        d_offset += slopes[row]
    gradient[inputs + HEAD_BIASES, 0], gradient[inputs + HEAD_BIASES, 1] = -d_offset, d_offset
    matmul(features.T, units, gradient)


@compiled
def _take(features: Array, rows: Array) -> Array:
    taken = np.empty((len(rows), features.shape[1]), np.float32)
    last = features.shape[1] - WIDTH
    for at in range(len(rows)):
        if last < 0:
            for column in range(features.shape[1]):
                taken[at, column] = features[rows[at], column]
        else:  # the last lanes overlap those before them
            for column in range(0, features.shape[1], WIDTH):
                store(taken, at, min(column, last), load(features, rows[at], min(column, last)))
    return taken


@compiled
def _loss_gradient(sheet: Array, batch: Array, rows: Array, plan: TrainingPlan, out: Array) -> None:
    units, slopes = _forward(sheet, batch)
    targets, weights, one = plan.targets, plan.row_weights, np.float32(1)
    for at in range(len(rows)):
        # With two classes, softmax cross-entropy is the logistic loss of the margin.
        error = one / (one + np.exp(-slopes[at])) - targets[rows[at]]
        slopes[at] = error * weights[rows[at]] / np.float32(len(rows))
    _backward(sheet, batch, units, slopes, out)


@compiled
def _descend(
    sheet: Array, anchor: Array, control: Array, correction: Array, plan: TrainingPlan
) -> None:
    gradient, at_anchor = np.zeros(sheet.shape, np.float32), np.zeros(sheet.shape, np.float32)
    rate, proximal = splat(plan.learning_rate), splat(plan.proximal)
    control_weight, plain = splat(plan.control_weight), is_plain(plan)
    moments = np.zeros((2, 0 if plain else sheet.size), np.float32)
    # Each is seen as one row, to be walked lane by lane.
    w, w0 = sheet.reshape(1, -1), anchor.reshape(1, -1)
    g, g0 = gradient.reshape(1, -1), at_anchor.reshape(1, -1)
    control, correction = control.reshape(1, -1), correction.reshape(1, -1)
    for step in range(len(plan.bounds) - 1):
        rows = plan.order[plan.bounds[step] : plan.bounds[step + 1]]
        batch = _take(plan.features, rows)
        _loss_gradient(sheet, batch, rows, plan, gradient)
        if plan.control_weight:
            _loss_gradient(anchor, batch, rows, plan, at_anchor)
            for p in range(0, sheet.size, WIDTH):
                drift = load(control, 0, p) - load(g0, 0, p)
                store(g, 0, p, load(g, 0, p) + control_weight * drift)
        squares = splat(0)
        for p in range(0, sheet.size, WIDTH):
            pulled = load(g, 0, p) + proximal * (load(w, 0, p) - load(w0, 0, p))
            store(g, 0, p, pulled)
            squares = squares + pulled * pulled
        shrink = splat(min(1.0, plan.clip_norm / (np.sqrt(total(squares)) + 1e-6)))
        for p in range(0, sheet.size, WIDTH):
            direction = shrink * load(g, 0, p) + load(correction, 0, p)
            if plain:
                store(w, 0, p, load(w, 0, p) - rate * direction)
            else:
                store(g, 0, p, direction)
        if not plain:
            optimise(w[0], g[0], moments, step + 1, plan)


def _reach(sheet: Array, others: Array) -> Array:
    """Norms that bound how far any other model can move a margin, with a column per unit.

    With x' = (x, 1), unit k's input moves by at most |dW_k| |x'|. If that cannot switch it
    on, it adds nothing; otherwise it moves the margin by at most |v'_k| |dW_k| |x'| + |dv_k| h_k.
    The rows hold the largest |dW_k|, |v'_k| |dW_k|, |dv_k| and change of the head's offset.
    """
    change, inputs = others - sheet, len(sheet) - 4
    moved = np.linalg.norm(change[:, : inputs + BIAS + 1], axis=1)
    head, d_head = (abs(s[:, inputs + HEAD_1] - s[:, inputs + HEAD_0]) for s in (others, change))
    d_offset = np.broadcast_to(abs(change[:, -1, 1:2] - change[:, -1, :1]), moved.shape)
    return np.stack([moved, head * moved, d_head, d_offset]).max(axis=1)


@compiled
def _norm(features: Array, row: int) -> float:
    """Of the row with a 1 appended, for the bias."""
    whole, lanes = features.shape[1] // WIDTH * WIDTH, splat(0)
    for column in range(0, whole, WIDTH):
        lanes = lanes + load(features, row, column) * load(features, row, column)
    squares = np.float32(1) + total(lanes)
    for column in range(whole, features.shape[1]):
        squares += features[row, column] * features[row, column]
    return np.sqrt(squares)


@compiled
def _margins_and_slack(sheet: Array, reach: Array, features: Array) -> tuple[Array, Array]:
    units, margins = _forward(sheet, features)
    slack = np.empty(len(features), np.float32)
    for row in range(len(features)):
        norm, shift = splat(_norm(features, row)), splat(0)
        for k in range(0, units.shape[1], WIDTH):
            unit = load(units, row, k)
            most = load(reach, 1, k) * norm + load(reach, 2, k) * if_positive(unit, unit)
            shift = shift + if_positive(unit + load(reach, 0, k) * norm, most)
        slack[row] = (total(shift) + reach[3, 0]) * (1 + ROUNDING) + ROUNDING
    return margins, slack


@compiled
def _forward_each(sheets: Array, features: Array) -> Array:
    margins = np.empty((len(sheets), len(features)), np.float32)
    for at in range(len(sheets)):
        theirs = _forward(sheets[at], features)[1]
        for row in range(len(features)):
            margins[at, row] = theirs[row]
    return margins
