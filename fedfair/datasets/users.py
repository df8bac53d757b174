"""Deals one group's rows to simulated parties that hold no other, as in FADE's experiments.

That paper calls a party a user. The source is the party with labels, and the targets lack them.
"""

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from fedfair.base.arrays import Array, stream
from fedfair.base.settings import Settings
from fedfair.config.data import Data
from fedfair.errors import InputError


class Targets(Settings):
    """How many target parties there are, and whether each gets classes of its own."""

    targets: PositiveInt = 3
    by_class: bool = False


def deal(prefix: str, labels: Array, users: int, by_class: bool = False) -> Array:
    """Return each row's party, `prefix-1` and so on: at random, or each with classes of its own."""
    if by_class:
        kinds, places = np.unique(labels, return_inverse=True)
        if users > len(kinds):
            raise InputError(f"{users} users cannot each have some of only {len(kinds)} classes.")
        owners = places * users // len(kinds)
    else:
        owners = stream("users", prefix).permutation(len(labels)) % users
    return np.array([f"{prefix}-{number + 1}" for number in range(users)])[owners]


def adapt(
    table: pd.DataFrame, is_target: Array, data: Data, options: Targets
) -> tuple[pd.DataFrame, Data]:
    """Name each row's party, and return the table with settings that mark the targets unlabelled.

    There is one `source` party. The labels of the `target-N` parties are used only for testing.
    """
    names = np.full(len(table), "source", object)
    labels = table[data.label].to_numpy()[is_target]
    names[is_target] = deal("target", labels, options.targets, options.by_class)
    unlabelled = sorted(set(names[is_target]))
    return table.assign(**{str(data.party): names}), data.model_copy(
        update={"unlabelled": unlabelled}
    )
