"""Sensitive columns as attributes, whose groups are categories or bands of a number."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from math import prod

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_GROUPS, require_within
from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.data.columns.encoding import column_values
from fedfair.data.schema import Attribute, Column
from fedfair.errors import InputError


def attribute_columns(name: str, frame: pd.DataFrame) -> list[str]:
    """List the columns behind an attribute: two for `sex+race`, unless a column has that name."""
    return [name] if name in frame.columns else name.split("+")


def sensitive_columns(data: Data, frame: pd.DataFrame) -> list[str]:
    """List every column that some attribute of `data.sensitive` is made from, once each."""
    parts = (part for name in data.sensitive for part in attribute_columns(name, frame))
    return list(dict.fromkeys(parts))


def read_attributes(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    captions: Mapping[str, Sequence[str]],
    origin: str,
    notes: list[str],
) -> tuple[Attribute, ...]:
    """Make an `Attribute`, with the names of its groups, for each entry of `data.sensitive`.

    A column of numbers is divided into bands, at `data.bands` or else into thirds. `captions` has
    readable names for the categories of coded columns.
    """
    known, sensitive = {column.name: column for column in columns}, sensitive_columns(data, frame)
    for name in data.bands:
        if name not in sensitive:
            raise InputError(f"data.bands: '{name}' is not sensitive. {suggest(name, sensitive)}")
    for name in sensitive:
        if name not in known:
            raise InputError(
                f"{origin} has no column of groups called '{name}'. {suggest(name, known)}"
            )
        if not known[name].categories:
            known[name] = _banded(frame, known[name], data.bands.get(name), origin, notes)
        elif name in data.bands:
            raise InputError(f"data.bands: '{name}' of {origin} holds categories, not numbers.")

    attributes = []
    for name in data.sensitive:
        parts = tuple(known[part] for part in attribute_columns(name, frame))
        count, fix = prod(part.width for part in parts), "Merge some, or set data.bands."
        require_within(count, MAX_GROUPS, "groups", f"{origin}, attribute '{name}'", fix)
        groups = product(*(captions.get(part.name, part.categories) for part in parts))
        attributes.append(Attribute(name, parts, tuple(", ".join(group) for group in groups)))
    return tuple(attributes)


def _banded(
    frame: pd.DataFrame, column: Column, cuts: list[float] | None, origin: str, notes: list[str]
) -> Column:
    cuts = cuts or _thirds(column_values(frame, [column], origin))
    if not cuts:
        raise InputError(f"{origin}, column '{column.name}' holds one value, so forms no groups.")
    edges = [f"{cut:.12g}" for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    bands = (f"under {edges[0]}", *between, f"{edges[-1]} and over")
    notes.append(f"'{column.name}' is cut into bands: {', '.join(bands)} (data.bands).")
    return replace(column, categories=bands, cuts=tuple(cuts), binary=False)


def _thirds(numbers: Array) -> list[float]:
    known = numbers[~np.isnan(numbers)]
    above_least = known[known > known.min(initial=np.inf)]
    if not above_least.size:
        return []
    cuts = np.quantile(known, [1 / 3, 2 / 3], method="higher").clip(min=above_least.min())
    return np.unique(cuts).tolist()
