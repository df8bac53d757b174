"""One party's rows, and their split into train, validation and test."""

import hashlib
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import astuple

from fedfair.base.arrays import Array, stream
from fedfair.config.data import Split

POOLED = "(all)"  # stands for every party together in the result tables
ALWAYS_TRAINS = -1  # a unit that is never tested

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


class Rows(Struct):
    """One party's rows as arrays, before scaling. Each array's first axis is the row."""

    values: np.ndarray  # (row, column): numbers and category indices, NaN if missing
    labels: np.ndarray  # 1 positive and 0 not, or the index of a class; -1 unknown
    groups: np.ndarray  # (row, attribute), -1 if unknown
    labelled: bool  # if not, any labels are for scoring alone
    units: np.ndarray | None = None  # each row's patient, say; negative if other parties share it
    parts: np.ndarray | UnsetType = UNSET  # each row's index into PARTS, if a column gives it
    lots: np.ndarray | UnsetType = UNSET  # at a site under a budget: a hash that places the row
    folds: np.ndarray | UnsetType = UNSET  # (row, seed): an index into PARTS, from an earlier run
    weights: np.ndarray | UnsetType = UNSET  # how many people each row stands for, if not one
    # With a horizon: when each row had its event or was lost, or else the horizon; and if it was
    # lost. A party turns these into weights.
    times: np.ndarray | UnsetType = UNSET
    lost: np.ndarray | UnsetType = UNSET

    def take(self, rows: Array) -> "Rows":
        """Return only some rows, given as indices or as booleans."""
        fields: Any = (
            each[rows] if isinstance(each, np.ndarray) else each for each in astuple(self)
        )
        return Rows(*fields)

    def secret(self) -> str:
        """Hash the labels and groups, as a random seed that only the holder of these rows knows."""
        return hashlib.sha256(self.labels.tobytes() + self.groups.tobytes()).hexdigest()


def split_rows(
    count: int, split: Split, party: str, seed: int, units: Array | None = None
) -> dict[Part, Array]:
    """Split a party's `count` rows for one seed, and return the row indices of each part.

    Each seed tests a different fold of the rows, so with the default split five seeds test every
    row once. Only when all have been tested are the rows shuffled anew. The rows of a unit, such as
    one patient, all land in the same part.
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
    """Split rows by their given `parts`, which are indices into `PARTS`.

    Every seed tests the same rows. If no row is given for validation, each seed draws some from the
    training rows.
    """
    train, validation, test = (np.flatnonzero(parts == at) for at in range(len(PARTS)))
    if not len(validation):
        owners = train if units is None else units[train]
        distinct = stream("split", seed, party).permutation(np.unique(owners))
        count = int(len(distinct) * split.validation / (split.train + split.validation))
        drawn = np.isin(owners, distinct[:count])
        train, validation = train[~drawn], train[drawn]
    shuffled = map(stream("given split", party).permutation, (test, validation, train))
    return dict(zip(PARTS[::-1], shuffled, strict=True))


def split_by_lot(lots: Array, split: Split, party: str, seed: int) -> dict[Part, Array]:
    """Split rows by their lots: hashes, each of which alone decides its row's part.

    Adding or removing a row then moves no other row, as a privacy budget requires.
    """
    shuffle, fold = _fold(split, seed)
    salt = stream("lots", party, shuffle).integers(2**63, dtype=np.uint64)
    sides = _sides(pd.util.hash_array(lots ^ salt) / 2.0**64, split, fold)
    test, train, validation = (np.flatnonzero(sides == at) for at in range(3))
    return {"train": train, "validation": validation, "test": test}


def _fold(split: Split, seed: int) -> tuple[int, int]:
    """Which shuffle the seed uses, and which of that shuffle's folds it tests."""
    return divmod(seed, int((split.train + split.validation + split.test) / split.test + 1e-9))


def _sides(draws: Array, split: Split, fold: int) -> Array:
    """From draws between 0 and 1: 0 for testing, 1 for training and 2 for validation."""
    total = split.train + split.validation + split.test
    position = (draws * total - fold * split.test) % total
    return np.digitize(position, [split.test, split.test + split.train])


def _draw(shared: Array, split: Split, used: float, seed: int) -> dict[Part, Array]:
    """Place units by draws that depend on the unit alone, so that all of its parties agree."""
    shuffle, fold = _fold(split, seed)
    draws = stream("shared units", shuffle).random((-shared.min(initial=0), 2))[-shared - 1]
    side = _sides(draws[:, 0], split, fold)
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
