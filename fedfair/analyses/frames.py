"""Arrays to long tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema


def long(axes: Mapping[str, Any], values: Mapping[str, Array]) -> pd.DataFrame:
    """One row per combination of the axes' labels. An axis given as text or an int is constant."""
    labels = [
        [axis] if isinstance(axis, str | int) else axis if isinstance(axis, pd.Index) else [*axis]
        for axis in axes.values()
    ]
    shape = [*map(len, labels)]
    places = (np.broadcast_to(at, shape).ravel() for at in np.indices(shape, sparse=True))
    keys = {name: pd.Index(own)[at] for name, own, at in zip(axes, labels, places, strict=True)}
    return pd.DataFrame(keys | {name: np.ravel(array) for name, array in values.items()})


def columns(names: Sequence[str], array: Array, suffix: str = "") -> dict[str, Array]:
    """The array's last axis as named columns."""
    return {name + suffix: array[..., at] for at, name in enumerate(names)}


def stack(frames: Iterable[pd.DataFrame], header: str) -> pd.DataFrame:
    """The frames one below another, under a header that holds even if there are none."""
    filled = [frame for frame in frames if len(frame)]
    if not filled:
        return pd.DataFrame(columns=header.split())
    return pd.concat(filled, ignore_index=True).reindex(columns=header.split())


def name_groups(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Replace group indices by names, dropping the padding."""
    names = pd.DataFrame(
        [(a.name, at, name) for a in schema.attributes for at, name in enumerate(a.groups)],
        columns=["attribute", "group", "name"],
    )
    named = frame.merge(names, on=["attribute", "group"])
    return named.assign(group=named["name"]).drop(columns="name")


def with_pool(parties: Iterable[str], values: Array) -> tuple[list[str], Array]:
    """Values by party, and then their sum, unless that is all that they are."""
    if POOLED in (names := list(parties)):
        return names, values
    return [*names, POOLED], np.concatenate([values, values.sum(axis=0, keepdims=True)])


def known_mean(array: Array, axis: int = 0) -> Array:
    """The mean of what is not NaN, and NaN without a warning where nothing is."""
    count = np.isfinite(array).sum(axis=axis)
    return np.nansum(array, axis=axis) / np.where(count > 0, count, np.nan)
