"""The built-in network's compiled loops: a whole epoch, or a whole leave-one-out, per call.

Here a model is a "sheet": a matrix with one column per hidden unit, padded with zeros to whole
lanes. It has a row for each input's weights, and then the four rows named below.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled
from fedfair.models.backends.inputs import Rows, send_for, times, transposed_times
from fedfair.models.backends.lanes import WIDTH, if_positive, load, splat, store, total
from fedfair.models.backends.optimiser import Optimiser, is_plain, optimise

BIAS, HEAD_0, HEAD_1, HEAD_BIASES = range(4)  # counted from the last input's row
ANCHOR, CONTROL, CORRECTION = range(3)
ROUNDING = 1e-4  # slack on the leave-one-out bound, for float32 error
BLOCK = 128  # rows scored at once, whose hidden units stay in the nearest cache


@compiled
def scatter(model: Array, cells: Array, shape: tuple[int, int]) -> Array:
    """Lay a flat model out as a sheet, with its numbers in those `cells`."""
    sheet = np.zeros(shape[0] * shape[1], np.float32)
    for at in range(len(cells)):
        sheet[np.uintp(cells[at])] = model[at]
    return sheet.reshape(shape)


@compiled
def scatter_each(models: Array, cells: Array, shape: tuple[int, int]) -> Array:
    """As `scatter`, for models by (model, weight)."""
    found = np.zeros((len(models), shape[0] * shape[1]), np.float32)
    for model in range(len(models)):
        for at in range(len(cells)):
            found[model, np.uintp(cells[at])] = models[model, at]
    return found.reshape((len(models), *shape))


@compiled
def is_not_zero(numbers: Array) -> bool:
    """As `any`, whose call alone takes longer."""
    found = False
    for at in range(len(numbers)):
        found |= numbers[at] != 0
    return found


@compiled
def _head(sheet: Array, count: int, units: Array, margins: Array) -> None:
    """Given the rows' products with the sheet, add the units' biases, and write the margins."""
    inputs = len(sheet) - 4
    offset = sheet[inputs + HEAD_BIASES, 1] - sheet[inputs + HEAD_BIASES, 0]
    for row in range(count):
        margin = splat(0)
        for k in range(0, sheet.shape[1], WIDTH):
            unit = load(units, row, k) + load(sheet, inputs + BIAS, k)
            store(units, row, k, unit)
            head = load(sheet, inputs + HEAD_1, k) - load(sheet, inputs + HEAD_0, k)
            margin = margin + if_positive(unit, unit) * head
        margins[row] = total(margin) + offset


@compiled
def _scratch(sheet: Array, count: int) -> tuple[Array, Array]:
    """For that many rows, and their hidden units."""
    return np.empty((count, len(sheet) - 4), np.float32), np.empty(
        (count, sheet.shape[1]), np.float32
    )


def margins_of(sheet: Array, rows: Rows) -> Array:
    """Every row's margin."""
    return margins_of_each(sheet[None], rows, np.arange(len(rows[0])))[0]


@compiled
def margin_gradients(sheet: Array, rows: Rows, slopes: Array) -> Array:
    """The gradient of `sum(slopes[k] * margins)` for each k, as sheets."""
    count, order = len(rows[0]), np.arange(len(rows[0]))
    (taken, units), spent = _scratch(sheet, count), np.empty((count, sheet.shape[1]), np.float32)
    gradients = np.zeros((len(slopes), len(sheet), sheet.shape[1]), np.float32)
    times(rows, order, np.intp(0), sheet, taken, units)
    _head(sheet, count, units, np.empty(count, np.float32))
    for at in range(len(slopes)):
        _back(sheet, count, units, slopes[at], spent, gradients[at])
        transposed_times(rows, order, np.intp(0), taken, spent, gradients[at])
    return gradients


@compiled
def _back(
    sheet: Array, count: int, units: Array, slopes: Array, out: Array, gradient: Array
) -> None:
    """Of sum(slopes * margins): the gradient's last four rows, and as `out` that in the units."""
    inputs = len(sheet) - 4
    for k in range(0, sheet.shape[1], WIDTH):
        head = load(sheet, inputs + HEAD_1, k) - load(sheet, inputs + HEAD_0, k)
        d_bias = d_head = splat(0)
        for row in range(count):
            unit = load(units, row, k)
            slope = if_positive(unit, splat(slopes[row]))
            d_head, d_bias = d_head + slope * unit, d_bias + slope * head
            store(out, row, k, slope * head)
        store(gradient, inputs + BIAS, k, d_bias)
        store(gradient, inputs + HEAD_0, k, splat(0) - d_head)
        store(gradient, inputs + HEAD_1, k, d_head)
    d_offset = np.float32(0)
    for row in range(count):
        d_offset += slopes[row]
    gradient[inputs + HEAD_BIASES, 0], gradient[inputs + HEAD_BIASES, 1] = -d_offset, d_offset


@compiled
def descend(
    sheet: Array,
    terms: Array,
    rows: Rows,
    targets: Array,
    row_weights: Array,
    order: Array,
    bounds: Array,
    clip_norm: float,
    proximal: float,
    control_weight: float,
    optimiser: Optimiser,
) -> None:
    """As `TrainingPlan` says. `terms` are its anchor, control and correction, or none."""
    _, _, places, steps = rows
    widest, one, plain = 0, np.float32(1), is_plain(optimiser)
    for step in range(len(bounds) - 1):
        widest = max(widest, bounds[step + 1] - bounds[step])
    (taken, units), slopes = _scratch(sheet, widest), np.empty(widest, np.float32)
    gradients = np.zeros((2, *sheet.shape), np.float32)  # at the weights, and at the anchor
    moments = np.zeros((2, 0 if plain else sheet.size), np.float32)
    # Each is seen as rows, to be walked lane by lane.
    w, g, t = sheet.reshape(1, -1), gradients.reshape(2, -1), terms.reshape(-1, sheet.size)
    for step in range(len(bounds) - 1):
        start, batch = bounds[step], taken[: bounds[step + 1] - bounds[step]]
        for point in range(2 if control_weight else 1):
            weights = terms[ANCHOR] if point else sheet
            times(rows, order, start, weights, batch, units)
            _head(weights, len(batch), units, slopes)
            for at in range(len(batch)):
                if len(places):  # here, since the exponential leaves the memory idle
                    send_for(places, steps, order[min(start + len(batch) + at, len(order) - 1)])
                # With two classes, softmax cross-entropy is the logistic loss of the margin.
                error = one / (one + np.exp(-slopes[at])) - targets[order[start + at]]
                slopes[at] = error * row_weights[order[start + at]] / np.float32(len(batch))
            _back(weights, len(batch), units, slopes, units, gradients[point])
            transposed_times(rows, order, start, batch, units, gradients[point])
        for p in range(0, sheet.size if control_weight else 0, WIDTH):
            drift = load(t, CONTROL, p) - load(g, 1, p)
            store(g, 0, p, load(g, 0, p) + splat(control_weight) * drift)
        for p in range(0, sheet.size if proximal else 0, WIDTH):
            store(g, 0, p, load(g, 0, p) + splat(proximal) * (load(w, 0, p) - load(t, ANCHOR, p)))
        squares = splat(0)
        for p in range(0, sheet.size, WIDTH):
            squares = squares + load(g, 0, p) * load(g, 0, p)
        shrink = splat(min(1.0, clip_norm / (np.sqrt(total(squares)) + 1e-6)))
        if plain and not len(terms):
            for p in range(0, sheet.size, WIDTH):
                store(w, 0, p, load(w, 0, p) - splat(optimiser[0]) * (shrink * load(g, 0, p)))
            continue
        for p in range(0, sheet.size, WIDTH):
            direction = shrink * load(g, 0, p) + (load(t, CORRECTION, p) if len(t) else splat(0))
            if plain:
                store(w, 0, p, load(w, 0, p) - splat(optimiser[0]) * direction)
            else:
                store(g, 0, p, direction)
        if not plain:
            optimise(w[0], g[0], moments, step + 1, optimiser)


def reach_of(sheet: Array, others: Array) -> Array:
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
def margins_and_slack(
    sheet: Array, reach: Array, rows: Rows, lengths: Array
) -> tuple[Array, Array]:
    """Every row's margin, and the most that models within that `reach` could move it."""
    count, order = len(lengths), np.arange(len(lengths))
    margins, slack = np.empty(count, np.float32), np.empty(count, np.float32)
    taken, units = _scratch(sheet, BLOCK)
    for start in range(0, count, BLOCK):
        block = taken[: count - start]
        times(rows, order, start, sheet, block, units)
        _head(sheet, len(block), units, margins[start:])
        for row in range(len(block)):
            norm, shift = splat(lengths[np.uintp(start + row)]), splat(0)
            for k in range(0, units.shape[1], WIDTH):
                unit = load(units, row, k)
                most = load(reach, 1, k) * norm + load(reach, 2, k) * if_positive(unit, unit)
                shift = shift + if_positive(unit + load(reach, 0, k) * norm, most)
            slack[np.uintp(start + row)] = (total(shift) + reach[3, 0]) * (1 + ROUNDING) + ROUNDING
    return margins, slack


@compiled
def margins_of_each(sheets: Array, rows: Rows, order: Array) -> Array:
    """The margins of the rows at `order`, by (model, row)."""
    count = len(order)
    margins, (taken, units) = np.empty((len(sheets), count), np.float32), _scratch(sheets[0], BLOCK)
    for start in range(0, count, BLOCK):
        block = taken[: count - start]
        for at in range(len(sheets)):
            times(rows, order, start, sheets[at], block, units)
            _head(sheets[at], len(block), units, margins[at, start:])
    return margins
