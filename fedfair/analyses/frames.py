"""Helpers that turn arrays into long tables, which have one row for each cell of the array."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema


def long(axes: Mapping[str, Any], values: Mapping[str, Array]) -> pd.DataFrame:
    """Make a table with one row for each combination of the axes' labels.

    Args:
        axes: The labels of each axis, by column name, from the slowest axis to the fastest. A
            single string or integer gives a constant column.
        values: The remaining columns. Each array has one number for each row, in that order.
    """
    labels = [
        [axis] if isinstance(axis, str | int) else axis if isinstance(axis, pd.Index) else [*axis]
        for axis in axes.values()
    ]
    shape = [*map(len, labels)]
    places = (np.broadcast_to(at, shape).ravel() for at in np.indices(shape, np.int32, sparse=True))
    keys = {name: pd.Index(own)[at] for name, own, at in zip(axes, labels, places, strict=True)}
    return pd.DataFrame(keys | {name: np.ravel(array) for name, array in values.items()})


def columns(names: Sequence[str], array: Array, suffix: str = "") -> dict[str, Array]:
    """Split an array along its last axis into columns, each called one of `names` plus `suffix`."""
    return {name + suffix: array[..., at] for at, name in enumerate(names)}


def stack(frames: Iterable[pd.DataFrame], header: str) -> pd.DataFrame:
    """Join tables one below another, with the columns that `header` lists, separated by spaces.

    The result has those columns even if there are no rows. Any other column is dropped.
    """
    filled = [frame for frame in frames if len(frame)]
    if not filled:
        return pd.DataFrame(columns=header.split())
    return pd.concat(filled, ignore_index=True).reindex(columns=header.split())


def name_groups(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Replace the indices in the `group` column by the groups' names.

    Rows whose index only pads the group axis are dropped.
    """
    names = pd.DataFrame(
        [(a.name, at, name) for a in schema.attributes for at, name in enumerate(a.groups)],
        columns=["attribute", "group", "name"],
    )
    named = frame.merge(names, on=["attribute", "group"])
    return named.assign(group=named["name"]).drop(columns="name")


def with_pool(parties: Iterable[str], values: Array) -> tuple[list[str], Array]:
    """Add the total over all parties as a last entry, named `POOLED`, to names and values.

    Both are returned unchanged if they have that entry already, as after a secure sum.
    """
    if POOLED in (names := list(parties)):
        return names, values
    return [*names, POOLED], np.concatenate([values, values.sum(axis=0, keepdims=True)])


def known_mean(array: Array, axis: int = 0) -> Array:
    """Average along an axis, skipping NaN. Where all are NaN, give NaN without a warning."""
    count = np.isfinite(array).sum(axis=axis)
    return np.nansum(array, axis=axis) / np.where(count > 0, count, np.nan)
