"""Removes rare values from a real site's rows before it trains on them or sums them.

A gradient has an entry for each category and each input, so one rare row would show in it, with its
label. Blanking the value would not do: the other entries, less the bias, give the row back. So a
rare value becomes the site's usual one, and the result is that of a site without it. Rows that are
treated so are called shielded. A value is rare if fewer than `floor` rows have it.
"""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema

FENCE = 3  # times the range of a column's ordinary values, beyond which one is pulled in


def shielded_values(values: Array, schema: Schema, floor: int) -> Array:
    """Replace rare categories by the commonest, and pull extreme numbers in toward the rest.

    `values` and the result are shaped (row, column).
    """
    columns = [
        _usual(cells, floor, np.nan)
        if column.categories or column.binary
        else _fenced(cells, floor)
        for column, cells in zip(schema.columns, values.T, strict=True)
    ]
    return np.stack(columns, axis=1)


def shielded_groups(groups: Array, floor: int) -> Array:
    """Move the rows of each rare group into the commonest one. The shape is (row, attribute)."""
    return np.stack([_usual(codes, floor, -1) for codes in groups.T], axis=1)


def shielded_classes(labels: Array, floor: int) -> Array:
    """Make the labels of each rare class unknown, since a model has weights for each class."""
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
