"""Run a network so that a row on which it fails changes nothing for the others.

Under a privacy budget a failure, such as an id beyond a table, would give its row away.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fedfair.base.arrays import Array
from fedfair.models.base import Backend


def apart(work: Callable[..., Array], *arrays: Array) -> Iterator[tuple[Array, Array]]:
    """Apply `work` to the rows of the `arrays`, leaving out any row on which it raises.

    It yields the indices of some rows with the result for them, halving a set that fails until the
    rows at fault are found. A fault of the network itself is still raised, since `work` is first
    tried on a row of zeros.
    """
    work(*(np.zeros((1, *each.shape[1:]), each.dtype) for each in arrays))
    pending = [np.arange(len(arrays[0]))] * bool(len(arrays[0]))
    while pending:
        rows = pending.pop()
        try:
            found = work(*(each[rows] for each in arrays))
        except Exception:
            pending += np.array_split(rows, 2) if len(rows) > 1 else []
        else:
            yield rows, found


def margins_apart(backend: Backend, model: Array, features: Array, labels: Array) -> Array:
    """Each row's margin, or NaN if the network fails on it."""
    margins = np.full(len(labels), np.nan)
    for rows, found in apart(partial(backend.margins, model), features, labels):
        margins[rows] = found
    return margins
