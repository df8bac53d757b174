"""One party's rows, and their split into train, validation and test."""

from typing import Literal

import numpy as np
from msgspec import Struct

from fedfair.arrays import Array, stream
from fedfair.data.settings import Split

POOLED = "(all)"  # stands for every party together in the result tables
MIN_PARTY_ROWS = 2

Part = Literal["train", "validation", "test"]


class Rows(Struct):
    values: np.ndarray  # (row, column): numbers and category indices, NaN if missing
    labels: np.ndarray  # 1 favourable and 0 not, or the index of a class; -1 unknown
    groups: np.ndarray  # (row, attribute), -1 if unknown
    labelled: bool  # if not, any labels are for scoring alone


def split_rows(count: int, split: Split, party: str, seed: int) -> dict[Part, Array]:
    """Row indices of each part.

    Seeds are folds: successive seeds test disjoint rows for as long as the party has
    untested ones, and only then is it shuffled anew.
    """
    unit = min(count, split.max_rows or count) / (split.train + split.validation + split.test)
    test_size = min(max(1.0, unit * split.test), count - 1)
    shuffle, fold = divmod(seed, int(count / test_size + 1e-9))
    order = stream("folds", party, shuffle).permutation(count)
    test = slice(round(fold * test_size), round((fold + 1) * test_size))
    rest = stream("split", seed, party).permutation(np.delete(order, test))
    train_size = max(1, round(unit * split.train))
    validation = slice(train_size, train_size + round(unit * split.validation))
    return {"train": rest[:train_size], "validation": rest[validation], "test": order[test]}
