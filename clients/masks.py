"""Choose the counts that a site may show, so that no small one follows by subtraction.

Hiding a group of three is no use if the total and every other group are shown. So rows are cut
into the blocks that the shown counts can tell apart, and a count is shown, largest first, only
while every block has no rows or at least the floor. That must hold in each part of each seed's
split, since parts can be subtracted too.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema
from fedfair.party.data import PartyData
from fedfair.protocol.policy import Rows, Shown

# Masks are chosen for this many seeds at once, so that adding seeds changes no earlier one's.
SEEDS_AT_ONCE = 5


def choose_masks(data: PartyData, last_seed: int) -> dict[Rows, Shown]:
    """A smaller set of rows never shows more, and nor does a later seed."""
    experiment, schema = data.study.experiment, data.study.schema
    census, everyone = (
        _Census(data, schema, experiment.groups.min_rows),
        np.arange(len(data.rows.labels)),
    )
    cells = np.ones((len(schema.attributes), schema.group_count), bool)
    masks: dict[Rows, Shown] = {
        "whole": census.narrow(Shown(cells, cells, np.ones(schema.logits, bool)), [everyone])
    }

    def narrow(rows: Rows, within: Rows, parts: Sequence[Array]) -> None:
        allowed = map(np.logical_and, masks[within], masks.get(rows, masks[within]))
        masks[rows] = census.narrow(Shown(*allowed), parts)

    for count in range(SEEDS_AT_ONCE, last_seed + SEEDS_AT_ONCE + 1, SEEDS_AT_ONCE):
        tests = [data.indices(seed, "test") for seed in range(count)]
        apart = [(data.indices(s, "train"), data.indices(s, "validation")) for s in range(count)]
        fits, sampled = [np.concatenate(pair) for pair in apart], [experiment.explain.rows]
        unused = [
            np.setdiff1d(everyone, np.append(*pair)) for pair in zip(tests, fits, strict=True)
        ]
        narrow("test", "whole", [*tests, *_never_tested(everyone, tests)])
        narrow("attributed", "test", [part for rows in tests for part in np.split(rows, sampled)])
        narrow("fitting", "test", [*fits, *unused])
        narrow("train", "fitting", [part for pair in apart for part in pair])
    if experiment.sweep:  # whose post-processors fit on training rows alone
        masks["fitting"] = masks["train"]
    masks["validation"] = masks["train"]
    return {rows: _with_everyone(each, schema) for rows, each in masks.items()}


def _with_everyone(shown: Shown, schema: Schema) -> Shown:
    first = np.arange(schema.group_count)[None] == 0
    labels = first & (shown.classes.all() or bool(schema.classes))
    return Shown(np.vstack([shown.groups, first]), np.vstack([shown.labels, labels]), shown.classes)


def _never_tested(everyone: Array, tests: Sequence[Array]) -> Iterator[Array]:
    """What is left after each run of seeds whose test rows do not overlap."""
    rest = everyone
    for rows in tests:
        if not np.isin(rows, rest).all():
            yield rest
            rest = everyone
        rest = np.setdiff1d(rest, rows)
    yield rest


class _Census:
    """Works on kinds of row, which are alike in label and in every group."""

    def __init__(self, data: PartyData, schema: Schema, floor: int) -> None:
        table = np.column_stack([data.rows.labels, data.rows.groups])
        kinds, self._kind_of = np.unique(table, axis=0, return_inverse=True)
        self._classes, self._groups = kinds[:, 0], kinds[:, 1:]
        # With many classes, a group is only ever split into labelled rows and others.
        self._labels = np.minimum(self._classes, 0) if schema.classes else self._classes
        self._many_classes, self._floor = bool(schema.classes), floor
        self._families = _families(schema)

    def narrow(self, allowed: Shown, parts: Sequence[Array]) -> Shown:
        self._counts = np.array(
            [np.bincount(self._kind_of[rows], minlength=len(self._labels)) for rows in parts]
        )
        groups, labels = np.zeros_like(allowed.groups), np.zeros_like(allowed.labels)
        # Any one attribute can add up to the totals by label, so those count as known to all.
        undivided = np.zeros(len(self._labels), int)
        by_label = self._safe_by_label(undivided)
        for family in self._families:
            cells = {
                (attribute, group): self._groups[:, attribute] == group
                for attribute in family
                for group in np.flatnonzero(allowed.groups[attribute])
            }
            ungrouped = self._groups[:, family].min(axis=1) < 0
            shown = self._separable(cells, ungrouped)
            blocks = undivided
            for cell in shown:
                groups[cell], finer = True, _cut(blocks, cells[cell])
                if by_label and allowed.labels[cell] and self._safe_by_label(finer):
                    labels[cell], blocks = True, finer
        if not self._many_classes:
            return Shown(groups, labels, allowed.classes & by_label)
        classes = {each: self._classes == each for each in np.flatnonzero(allowed.classes)}
        shown = self._separable(classes, self._classes < 0)
        return Shown(groups, labels, np.isin(np.arange(len(allowed.classes)), shown))

    def _separable(self, cells: dict, exempt: Array) -> list:
        """The cells to show. A block of nothing but `exempt` rows is no group, and has no floor."""
        blocks, shown = np.zeros(len(exempt), int), []
        for cell in sorted(cells, key=lambda cell: -self._counts[:, cells[cell]].sum()):
            finer = _cut(blocks, cells[cell])
            sizes, members = self._sizes(finer, True), self._sizes(finer, ~exempt)
            if ((sizes >= self._floor) | (members == 0)).all():
                blocks = finer
                shown.append(cell)
        return shown

    def _safe_by_label(self, blocks: Array) -> bool:
        sizes = self._sizes(3 * blocks + self._labels + 1, True)
        return bool(((sizes >= self._floor) | (sizes == 0)).all())

    def _sizes(self, blocks: Array, among: Array | bool) -> Array:
        """Shaped (part, block)."""
        return np.array([np.bincount(blocks, counts * among) for counts in self._counts])


def _cut(blocks: Array, cell: Array) -> Array:
    return np.unique(2 * blocks + cell, return_inverse=True)[1]


def _families(schema: Schema) -> list[list[int]]:
    """Attributes that share a column, as `sex` and `sex+race` do, can be subtracted."""
    families: list[tuple[set[str], list[int]]] = []
    for at, attribute in enumerate(schema.attributes):
        names, members = {column.name for column in attribute.columns}, [at]
        for related in [family for family in families if family[0] & names]:
            families.remove(related)
            names, members = names | related[0], related[1] + members
        families.append((names, members))
    return [members for _, members in families]
