"""A real site's rows as its updates, gradients and sums see them.

A gradient has a column for each category and each input, so one rare row would show in it, with
its label. Blanking the value would not do: the other columns, less the bias, give the row back.
So a rare value becomes the site's usual one, and the result is that of a site without it.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema

FENCE = 3  # times the range of a column's ordinary values, beyond which one is pulled in


def shielded_values(values: Array, schema: Schema, floor: int) -> Array:
    columns = [
        _usual(cells, floor, np.nan)
        if column.categories or column.binary
        else _fenced(cells, floor)
        for column, cells in zip(schema.columns, values.T, strict=True)
    ]
    return np.stack(columns, axis=1)


def shielded_groups(groups: Array, floor: int) -> Array:
    return np.stack([_usual(codes, floor, -1) for codes in groups.T], axis=1)


def shielded_classes(labels: Array, floor: int) -> Array:
    """The head has a row for each class. A rare class's rows lose their label."""
    _, kind, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.where(counts[kind] >= floor, labels, -1)


def _usual(codes: Array, floor: int, missing: float) -> Array:
    """Missing counts as a category."""
    if not len(codes):
        return codes
    kinds, kind, counts = np.unique(codes, return_inverse=True, return_counts=True)
    usual = kinds[counts.argmax()] if counts.max() >= floor else missing
    return np.where(counts[kind] >= floor, codes, usual)


def _fenced(numbers: Array, floor: int) -> Array:
    """So that no few rows make up most of a sum, or are all that varies."""
    most = np.unique(numbers, return_counts=True)[1].max(initial=0)
    if len(numbers) - most < floor:
        return _usual(numbers, floor, np.nan)
    known = np.sort(numbers[~np.isnan(numbers)])
    if len(known) < floor:
        return numbers * np.nan
    rank = min(floor, max(2, len(known) // 4))
    low, high = sorted((known[rank - 1], known[-rank]))
    return numbers.clip(low - FENCE * (high - low), high + FENCE * (high - low))
