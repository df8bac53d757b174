"""Choose the counts that may be shown, so that no small one follows by subtraction.

Withholding a group of three is no use if the total and every other group are shown. So the rows are
divided into blocks: the sets of rows whose sizes a reader could work out from the counts shown so
far. Counts are tried from the largest down, and one is shown only if every block then has either no
rows or at least as many as the floor.

That must hold in each part of each seed's split, since parts can be subtracted too. Rows of no
known group are a block like any other.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fedfair.aggregation.census import LABELS, Census, families
from fedfair.base.arrays import Array
from fedfair.party.study import Study
from fedfair.protocol.policy import Rows, Shown

# From an array of a census to two, as one: the fewest rows that each cell has, and whether it may
# have some but fewer than the floor.
Bounds = Callable[[Array, int], Array]
# Each set of rows shows no more than the one that it lies within, or is subtracted from.
WITHIN: dict[Rows, Rows | None] = {
    "whole": None,
    "folds": "whole",
    "test": "folds",
    "attributed": "test",
    "fitting": "test",
    "train": "fitting",
}


def choose_shown(census: Census, study: Study) -> dict[Rows, Shown]:
    """For each set of rows, which of the census's counts are safe to show."""
    return _Chooser(census, study, _own_rows).choose({})


def choose_shown_to_sites(
    census: Census, study: Study, stored: Mapping[Rows, Shown]
) -> dict[Rows, Shown]:
    """Which of the `stored` totals stay safe after any one site subtracts its own part."""
    return _Chooser(census, study, _other_sites_rows).choose(stored)


def _own_rows(counts: Array, floor: int) -> Array:
    rows = counts[0]
    return np.array([rows, (rows > 0) & (rows < floor)])


def _other_sites_rows(counts: Array, floor: int) -> Array:
    rows, holders, ample = counts
    least = np.where(ample, (ample - 1) * floor + holders - ample, rows - floor + 1).clip(0)
    one_sites = (holders == 1) & (ample == 1)  # the others see all of it, and that site none
    return np.array([least, (rows > 0) & (least < floor) & ~one_sites])


class _Chooser:
    def __init__(self, census: Census, study: Study, bounds: Bounds) -> None:
        self._census, self._schema, self._bounds = census, study.schema, bounds
        self._floor, self._swept = study.experiment.groups.min_rows, bool(study.experiment.sweep)

    def choose(self, limits: Mapping[Rows, Shown]) -> dict[Rows, Shown]:
        shown: dict[Rows, Shown] = {}
        for rows, within in WITHIN.items():
            allowed = shown[within] if within else Shown.everything(self._schema)
            allowed = Shown(*map(np.logical_and, allowed, limits.get(rows, allowed)))
            shown[rows] = self._narrow(allowed, rows)
        if self._swept:  # its post-processors fit on training rows alone
            shown["fitting"] = shown["train"]
        return shown | {"validation": shown["train"]}

    def _narrow(self, allowed: Shown, rows: Rows) -> Shown:
        schema, census = self._schema, self._census
        groups, labels = np.zeros_like(allowed.groups), np.zeros_like(allowed.labels)
        # Any one attribute can add up to the totals by label, so those count as known to all.
        by_class = self._bounds(census.by_class[rows], self._floor)
        kinds = np.arange(by_class.shape[-1])
        by_label = self._is_safe(by_class, np.minimum(kinds, 1) if schema.classes else kinds)
        for family, counts in zip(families(schema), census.by_family[rows], strict=True):
            own, blocks = self._bounds(counts, self._floor), np.arange(LABELS).repeat(family.size)
            members = {at: np.tile(family.groups(at, schema), LABELS) for at in family.attributes}
            cells = {
                (at, group): members[at] == group
                for at in family.attributes
                for group in np.flatnonzero(allowed.groups[at])
            }
            for cell in self._separable(own, cells):
                groups[cell], finer = True, _cut(blocks, cells[cell])
                if by_label and allowed.labels[cell] and self._is_safe(own, finer):
                    labels[cell], blocks = True, finer
        classes = allowed.classes & by_label
        if schema.classes:
            of_class = {at: kinds == at + 1 for at in np.flatnonzero(allowed.classes)}
            classes = np.isin(kinds[:-1], self._separable(by_class, of_class))
        groups[-1], labels[-1] = True, by_label and allowed.labels[-1, 0]
        return Shown(groups, labels, classes)

    def _separable(self, bounds: Array, cells: dict[Any, Array]) -> list[Any]:
        """The cells to show, in the order in which they were chosen."""
        blocks, shown = np.zeros(bounds.shape[-1], int), []
        for cell in sorted(cells, key=lambda cell: -bounds[0][:, cells[cell]].sum()):
            if self._is_safe(bounds, finer := _cut(blocks, cells[cell])):
                blocks = finer
                shown.append(cell)
        return shown

    def _is_safe(self, bounds: Array, blocks: Array) -> bool:
        least, may_be_few = bounds @ (blocks[:, None] == np.arange(blocks.max() + 1)).astype(float)
        return bool(((least >= self._floor) | (may_be_few == 0)).all())


def _cut(blocks: Array, cell: Array) -> Array:
    return np.unique(2 * blocks + cell, return_inverse=True)[1]
