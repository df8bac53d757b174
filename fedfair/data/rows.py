"""One party's rows, and their split into train, validation and test."""

from typing import Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from fedfair.base.arrays import Array, stream
from fedfair.config.data import Split

POOLED = "(all)"  # stands for every party together in the result tables
ALWAYS_TRAINS = -1  # a unit that is never tested

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


class Rows(Struct):
    values: np.ndarray  # (row, column): numbers and category indices, NaN if missing
    labels: np.ndarray  # 1 positive and 0 not, or the index of a class; -1 unknown
    groups: np.ndarray  # (row, attribute), -1 if unknown
    labelled: bool  # if not, any labels are for scoring alone
    units: np.ndarray | None = None  # each row's patient, say; negative if other parties share it
    parts: np.ndarray | UnsetType = UNSET  # each row's index into PARTS, if a column gives it

    def take(self, rows: Array) -> "Rows":
        return Rows(
            self.values[rows],
            self.labels[rows],
            self.groups[rows],
            self.labelled,
            None if self.units is None else self.units[rows],
            UNSET if self.parts is UNSET else self.parts[rows],
        )


def split_rows(
    count: int, split: Split, party: str, seed: int, units: Array | None = None
) -> dict[Part, Array]:
    """Row indices of each part.

    Seeds are folds: successive seeds test disjoint rows for as long as the party has
    untested ones, and only then is it shuffled anew. The rows of a unit all land in one part.
    """
    if units is None:
        return _split_evenly(count, split, party, seed)
    used = min(1.0, (split.max_rows or count) / count)
    own, shared = np.unique(units[units >= 0]), np.unique(units[units < 0])
    in_units = split.model_copy(update={"max_rows": max(1, round(used * len(own)))})
    dealt, drawn = _split_evenly(len(own), in_units, party, seed), _draw(shared, split, used, seed)
    return {
        part: stream("units", seed, party, part).permutation(
            np.flatnonzero(np.isin(units, np.append(own[chosen], drawn[part])))
        )
        for part, chosen in dealt.items()
    }


def split_as_given(
    parts: Array, split: Split, party: str, seed: int, units: Array | None
) -> dict[Part, Array]:
    """Every seed tests the same rows. Unless they are given too, it draws its validation rows."""
    train, validation, test = (np.flatnonzero(parts == at) for at in range(len(PARTS)))
    if not len(validation):
        owners = train if units is None else units[train]
        distinct = stream("split", seed, party).permutation(np.unique(owners))
        count = int(len(distinct) * split.validation / (split.train + split.validation))
        drawn = np.isin(owners, distinct[:count])
        train, validation = train[~drawn], train[drawn]
    shuffled = map(stream("given split", party).permutation, (test, validation, train))
    return dict(zip(PARTS[::-1], shuffled, strict=True))


def _draw(shared: Array, split: Split, used: float, seed: int) -> dict[Part, Array]:
    """Place units by draws that depend on the unit alone, so that all of its parties agree."""
    total = split.train + split.validation + split.test
    shuffle, fold = divmod(seed, int(total / split.test + 1e-9))
    draws = stream("shared units", shuffle).random((-shared.min(initial=0), 2))[-shared - 1]
    position = (draws[:, 0] * total - fold * split.test) % total
    side = np.digitize(position, [split.test, split.test + split.train])
    side = np.where(shared == ALWAYS_TRAINS, 1, np.where(draws[:, 1] < used, side, -1))
    test, train, validation = (shared[side == at] for at in range(3))
    return {"train": train, "validation": validation, "test": test}


def _split_evenly(count: int, split: Split, party: str, seed: int) -> dict[Part, Array]:
    if count < 2:
        return {"train": np.arange(count), "validation": np.arange(0), "test": np.arange(0)}
    unit = min(count, split.max_rows or count) / (split.train + split.validation + split.test)
    test_size = min(max(1.0, unit * split.test), count - 1)
    shuffle, fold = divmod(seed, int(count / test_size + 1e-9))
    order = stream("folds", party, shuffle).permutation(count)
    test = slice(round(fold * test_size), round((fold + 1) * test_size))
    rest = stream("split", seed, party).permutation(np.delete(order, test))
    train_size = max(1, round(unit * split.train))
    validation = slice(train_size, train_size + round(unit * split.validation))
    return {"train": rest[:train_size], "validation": rest[validation], "test": order[test]}
