"""Rows as the compiled network reads them, and their products with a sheet (see `sheets`).

One-hot rows are mostly alike. Such rows are held as one `base` row, and for each row the few
`places` at which it differs from that, by `steps`. A product then costs only those.
"""

import weakref
from functools import cached_property

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled
from fedfair.models.backends.lanes import WIDTH, add_product, load, matmul, prefetch, splat, store

Rows = tuple[Array, Array, Array, Array]  # features, base, places and steps; the last may be empty
_DENSE = np.zeros(0, np.float32), np.zeros((0, 0), np.uint32), np.zeros((0, 0), np.float32)


class Inputs:
    """The sparse form and the row lengths of an array of features, computed once.

    It refers to the array weakly, so that it does not keep the array in memory.
    """

    _known: dict[int, "Inputs"] = {}

    def __init__(self, features: Array, reused: bool) -> None:
        self._features = weakref.ref(features)
        self._sparse: tuple[Array, Array, Array] = _DENSE
        if reused and len(features):
            self._sparse = _sparse(_frozen(features))

    @classmethod
    def of(cls, features: Array) -> "Inputs":
        """Return those of an array. They are cached if it is read-only and owns its memory."""
        if features.flags.writeable or features.base is not None:
            return cls(features, reused=False)
        if (key := id(features)) not in cls._known:
            cls._known[key] = cls(features, reused=True)
            weakref.finalize(features, cls._known.pop, key, None)
        return cls._known[key]

    @property
    def rows(self) -> Rows:
        """The features and their sparse form, as the compiled functions take them."""
        features = self._features()
        assert features is not None
        return _frozen(features), *self._sparse

    @cached_property
    def lengths(self) -> Array:
        """The Euclidean length of each row, with a 1 appended for the bias."""
        features = self.rows[0]
        return np.sqrt(np.einsum("ij,ij->i", features, features) + 1)


def _frozen(features: Array) -> Array:
    """Always the one type, so that each loop is compiled once."""
    if features.flags.writeable or not features.flags.c_contiguous or features.dtype != np.float32:
        features = np.ascontiguousarray(features, np.float32).view()
        features.flags.writeable = False
    return features


@compiled
def _sparse(features: Array) -> tuple[Array, Array, Array]:
    """A base of zeros is tried first, since it gives the very sums of the dense product."""
    count, width = features.shape
    base = np.zeros(width, np.float32)
    most = _most_apart(features, base)
    if 2 * most > width:
        _write_usual(features, base)
        most = _most_apart(features, base)
    count *= 2 * most <= width
    places, steps = np.zeros((count, most), np.uint32), np.zeros((count, most), np.float32)
    for row in range(count):
        at = 0
        for column in range(width):
            if features[row, column] != base[column]:
                places[row, at], steps[row, at] = column, features[row, column] - base[column]
                at += 1
    return base, places, steps


@compiled
def _most_apart(features: Array, base: Array) -> int:
    most = 0
    for row in range(len(features)):
        apart = 0
        for column in range(len(base)):
            apart += features[row, column] != base[column]
        most = max(most, apart)
    return most


@compiled
def _write_usual(features: Array, base: Array) -> None:
    """A one-hot column that was standardised has its least value in most rows."""
    ties = np.zeros(len(base), np.int32)
    for column in range(len(base)):
        base[column] = np.inf
    for row in range(len(features)):
        for column in range(len(base)):
            base[column] = min(base[column], features[row, column])
    for row in range(len(features)):
        for column in range(len(base)):
            ties[column] += features[row, column] == base[column]
    for column in range(len(base)):
        base[column] *= 4 * ties[column] >= len(features)


@compiled
def times(rows: Rows, order: Array, start: int, sheet: Array, taken: Array, out: Array) -> None:
    """out = the rows order[start : start + len(taken)] @ sheet. `taken` is scratch."""
    features, base, places, steps = rows
    if not len(places):
        _take(features, order, start, taken)
        matmul(taken, sheet, out)
        return
    for left in range(0, sheet.shape[1], 2 * WIDTH):  # two at once share the loads of each step
        right, usual_left, usual_right = (
            min(left + WIDTH, sheet.shape[1] - WIDTH),
            splat(0),
            splat(0),
        )
        for column in range(len(base)):
            usual_left = add_product(usual_left, splat(base[column]), load(sheet, column, left))
            usual_right = add_product(usual_right, splat(base[column]), load(sheet, column, right))
        for at in range(len(taken)):
            row, first, second = np.uintp(order[start + at]), usual_left, usual_right
            for k in range(places.shape[1]):
                first = add_product(first, splat(steps[row, k]), load(sheet, places[row, k], left))
                second = add_product(
                    second, splat(steps[row, k]), load(sheet, places[row, k], right)
                )
            store(out, at, left, first)
            store(out, at, right, second)


@compiled
def transposed_times(
    rows: Rows, order: Array, start: int, taken: Array, right: Array, out: Array
) -> None:
    """out = those rows.T @ right, after `times`. The row of `out` after those must hold the sum of
    the rows of `right`."""
    _, base, places, steps = rows
    if not len(places):
        matmul(taken.T, right, out)
        return
    for lane in range(0, out.shape[1], WIDTH):
        for column in range(len(base)):
            store(out, column, lane, splat(base[column]) * load(out, len(base), lane))
    for lane in range(0, out.shape[1], 2 * WIDTH):
        other = min(lane + WIDTH, out.shape[1] - WIDTH)
        for at in range(len(taken)):
            row, first, second = (
                np.uintp(order[start + at]),
                load(right, at, lane),
                load(right, at, other),
            )
            for k in range(places.shape[1]):
                place, step = places[row, k], splat(steps[row, k])
                before = load(out, place, lane), load(out, place, other)  # which may be the same
                store(out, place, lane, add_product(before[0], step, first))
                store(out, place, other, add_product(before[1], step, second))


@compiled
def send_for(places: Array, steps: Array, row: int) -> None:
    """Start to bring a sparse row from memory. It may lie across two cache lines."""
    for column in (0, places.shape[1] - 1):
        prefetch(places, row, column)
        prefetch(steps, row, column)


@compiled
def _take(features: Array, order: Array, start: int, taken: Array) -> None:
    """The rows may lie far apart, so the next batch's are sent for."""
    last = features.shape[1] - WIDTH
    for at in range(len(taken)):
        row, later = order[start + at], order[min(start + at + len(taken), len(order) - 1)]
        prefetch(features, later, features.shape[1] - 1)
        if last < 0:
            prefetch(features, later, 0)
            for column in range(features.shape[1]):
                taken[at, column] = features[row, column]
        else:  # the last lanes overlap those before them
            for column in range(0, features.shape[1], WIDTH):
                prefetch(features, later, column)
                store(taken, at, min(column, last), load(features, row, min(column, last)))
