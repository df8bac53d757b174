"""The subgroups that a model is judged in: everyone, each group, and each pair of groups."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema


class Grouping(NamedTuple):
    """One way to sort people into subgroups: by no attribute, by one, or by two.

    Attributes:
        attributes: The indices of the attributes. With none, the one subgroup is everyone.
        name: Its name in the tables' `attribute` column, such as "sex+race".
        groups: The names of its subgroups, with the last attribute varying fastest.
        shape: How many groups each attribute has.
    """

    attributes: tuple[int, ...]
    name: str
    groups: list[str]
    shape: tuple[int, ...]

    @property
    def key(self) -> str:
        """The attributes' indices as text, such as "0 2", under which its sums are filed."""
        return " ".join(map(str, self.attributes))

    def codes(self, groups: Array) -> Array:
        """Return each row's index into `self.groups`, or -1 if one of its groups is unknown.

        `groups` is shaped (row, attribute), and covers all of the run's attributes.
        """
        own = groups[:, self.attributes].astype(np.intp)
        codes = np.zeros(len(groups), np.intp)
        for column, size in zip(own.T, self.shape, strict=True):
            codes = codes * size + column
        return np.where((own >= 0).all(axis=1), codes, -1)


def groupings(schema: Schema) -> Iterator[Grouping]:
    """Yield every grouping of a run: everyone, then each attribute, then each pair of them.

    A pair is left out if its attributes share a column, or if it is already an attribute itself.
    """
    yield Grouping((), POOLED, [POOLED], ())
    attributes = schema.attributes
    columns = [{column.name for column in each.columns} for each in attributes]
    for at, each in enumerate(attributes):
        yield Grouping((at,), each.name, list(each.groups), (len(each.groups),))
    for pair in combinations(range(len(attributes)), 2):
        (first, second), (own, other) = (
            (attributes[at] for at in pair),
            (columns[at] for at in pair),
        )
        if not (own & other or own | other in columns):
            names = [", ".join(each) for each in product(first.groups, second.groups)]
            shape = len(first.groups), len(second.groups)
            yield Grouping(pair, f"{first.name}+{second.name}", names, shape)


def safe_in_a_cross_table(counts: Array, allowed: Array, floor: int) -> Array:
    """Mark the cells of a two-way table that can be shown without revealing a small count.

    The table's row and column totals are taken as known, so whole rows or whole columns are
    withheld, whichever leaves more cells.

    Args:
        counts: Shaped (group, other group, kind of row).
        allowed: The cells that other rules let out, shaped (group, other group).
        floor: The smallest count, other than 0, that may be known.
    """
    by_rows = _whole_rows(counts, allowed, floor)
    by_columns = _whole_rows(counts.swapaxes(0, 1), allowed.T, floor).T
    return max(by_rows, by_columns, key=lambda shown: counts[shown].any(axis=-1).sum())


def _whole_rows(counts: Array, allowed: Array, floor: int) -> Array:
    """Withhold each row that has a small cell, and then more until their sum is not small."""

    def enough(found: Array) -> Array:
        return (found == 0) | (found >= floor)

    shown = np.array((enough(counts).all(axis=2) & (allowed | ~counts.any(axis=2))).all(axis=1))
    for smallest in np.argsort(counts.sum(axis=(1, 2)), kind="stable"):
        if enough(counts[~shown].sum(axis=0)).all():
            break
        shown[smallest] = False
    return shown[:, None] & allowed
