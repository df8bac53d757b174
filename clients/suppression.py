"""Choose the counts that a site may show, so that no small one follows by subtraction.

Hiding a group of three is no use if the total and every other group are shown. So rows are cut
into the blocks that the shown counts can tell apart, and a count is shown, largest first, only
while every block has no rows or at least the floor. That must hold in each part of each seed's
split, since parts can be subtracted too.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedfair.arrays import Array, ratio
from fedfair.config import Experiment
from fedfair.data.rows import Part
from fedfair.data.schema import Schema
from fedfair.metrics import GAP_RATES, RATES

from .holdings import Holdings
from .scoring import Scorer

SCORED: tuple[Part, Part] = ("test", "validation")


class Shown(NamedTuple):
    groups: Array  # (attribute, group): its rows may be counted
    labels: Array  # (attribute, group): and counted by label
    classes: Array  # (class): its rows may be counted, over all groups

    @property
    def cells(self) -> Array:
        """By (attribute, rate, group). Accuracy counts a label's rows if predictions are alike."""
        return np.stack([self.groups, *[self.labels] * (len(RATES) - 1)], axis=1)


class Masks(NamedTuple):
    """For each set of rows that is counted. A smaller set never shows more."""

    whole: Shown
    test: Shown
    attributed: Shown  # the test rows that attributions sample
    fitting: Shown  # training and validation rows together
    train: Shown  # either of them alone
    test_steps: Array  # (attribute, gap): the most that one row of a hidden count moves it, or 0
    validation_steps: Array
    secret: str  # seeds the noise that hides those steps


def choose_masks(holdings: Holdings, experiment: Experiment, schema: Schema) -> Masks:
    census, seeds = _Census(holdings, schema, experiment.groups.min_rows), range(experiment.seeds)
    everyone, sampled = np.arange(len(holdings.rows.labels)), experiment.explain.rows
    tests = [holdings.indices(seed, "test") for seed in seeds]
    apart = [(holdings.indices(s, "train"), holdings.indices(s, "validation")) for s in seeds]
    fits = [np.concatenate(pair) for pair in apart]
    unused = [np.setdiff1d(everyone, np.append(*pair)) for pair in zip(tests, fits, strict=True)]
    cells = np.ones((len(schema.attributes), schema.group_count), bool)
    whole = census.narrow(Shown(cells, cells, np.ones(schema.logits, bool)), [everyone])
    test = census.narrow(whole, [*tests, *_never_tested(everyone, tests)])
    attributed = census.narrow(test, [part for rows in tests for part in np.split(rows, [sampled])])
    fitting = census.narrow(test, [*fits, *unused])
    train = census.narrow(fitting, [part for pair in apart for part in pair])
    test_steps, validation_steps = (
        np.max([_steps(holdings.scorer(seed, part), shown) for seed in seeds], axis=0)
        for part, shown in zip(SCORED, (test, train), strict=True)
    )
    secret = hashlib.sha256(holdings.rows.labels.tobytes() + holdings.rows.groups.tobytes())
    return Masks(
        whole, test, attributed, fitting, train, test_steps, validation_steps, secret.hexdigest()
    )


def _steps(scorer: Scorer, shown: Shown) -> Array:
    by_rate = np.nan_to_num(ratio(scorer.estimable & ~shown.cells, scorer.totals)).max(axis=-1)
    return np.stack([by_rate[:, rates].max(axis=1) for rates in GAP_RATES.values()], axis=1)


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

    def __init__(self, holdings: Holdings, schema: Schema, floor: int) -> None:
        table = np.column_stack([holdings.rows.labels, holdings.rows.groups])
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
