"""Finds units: sets of rows that must stay together, such as a patient's visits or copied rows.

If a unit's rows were split between training and testing, the model would look better than it is.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import counted
from fedfair.config.data import Data
from fedfair.data.flaws.copies import copies
from fedfair.data.keys import repeating_key, unit_keys
from fedfair.data.rows import ALWAYS_TRAINS, Rows
from fedfair.data.schema import Schema

SAME_PERSON = 0.9  # of the rows that share a key across parties must share their groups, too


def find_units(
    frame: pd.DataFrame,
    table: Rows,
    schema: Schema,
    parties: dict[str, Array],
    data: Data,
    notes: list[str],
    scores: Sequence[str] | None = None,
) -> Array | None:
    """Return each row's unit, numbered from 0, or None if every row stands alone.

    A table that is audited by its `scores` has no inputs, so copies are found by its other columns.
    """
    units, key, undo = None, data.unit, "data.unit"
    if key:
        units = read_units(unit_keys(frame[key]))
    elif data.repeats == "together" and (keys := repeating_key(frame, schema, data)) is not None:
        key, units = keys.name, _told_apart(read_units(keys), table.groups, parties)
        undo = "data.unit, data.repeats=apart"
    rows = np.concatenate(list(parties.values()))
    if units is not None:
        count, shared = len(np.unique(units[rows])), (_holders(units, parties) > 1).sum()
        if not data.unit and count == len(rows):
            units = None
        else:
            across = f", {shared:,} of them at several parties" if shared else ""
            notes.append(
                f"Rows with one '{key}' stay on one side of the split: "
                f"{counted(count, 'unit')}{across} ({undo})."
            )
    cells = [*table.values.T, *table.groups.T, table.labels]
    if scores is not None:
        cells = [*_telling(frame, scores, {data.party, data.label}), table.labels]
    if data.repeats == "apart" or (firsts := copies(cells, parties)) is None:
        return units
    notes.append(
        f"{(firsts != np.arange(len(firsts))).sum():,} rows are copies of others. A row and its "
        "copies stay on one side of the split, and count as one (data.repeats=apart)."
    )
    return pd.factorize(firsts)[0] if units is None else _merged(units, units[firsts])


def _telling(frame: pd.DataFrame, scores: Sequence[str], skipped: set[str | None]) -> list[Array]:
    """A coarse score follows from a few inputs, so rows that share those would seem copies."""
    codes = {name: pd.factorize(cells)[0] for name, cells in frame.items() if name not in skipped}
    fine = (
        each for name, each in codes.items() if name not in scores or each.max() > len(each) / 20
    )
    return [each.astype(float) for each in fine]


def read_units(keys: pd.Series) -> Array:
    """Each row's unit, numbered from 0. A row that has no key is a unit of its own."""
    units, names = pd.factorize(keys)
    units[units < 0] = len(names) + np.arange((units < 0).sum())
    return units


def mark_shared(units: Array, parties: dict[str, Array]) -> Array:
    """Renumber the units that several parties hold, counting down from -2.

    A party with no unit to itself could be left nothing to train on, so one of its units becomes
    `ALWAYS_TRAINS`, at every party.
    """
    shared = _holders(units, parties) > 1
    numbers = np.where(shared, -1 - np.cumsum(shared), np.arange(len(shared)))
    for rows in parties.values():
        if numbers[units[rows]].max() < ALWAYS_TRAINS:
            numbers[units[rows[0]]] = ALWAYS_TRAINS
    return numbers[units]


def _holders(units: Array, parties: dict[str, Array]) -> Array:
    held = np.concatenate([pd.unique(units[rows]) for rows in parties.values()])
    return np.bincount(held, minlength=units.max() + 1)


def _told_apart(units: Array, groups: Array, parties: dict[str, Array]) -> Array:
    """Where each party numbers its people from 1, one key at two parties is two people."""
    owners = np.full(len(units), -1)
    for at, rows in enumerate(parties.values()):
        owners[rows] = at
    first = np.unique(units, return_index=True)[1][units]
    elsewhere = (owners != owners[first]) & (groups[:, 0] >= 0) & (groups[first, 0] >= 0)
    if not elsewhere.any() or (groups[:, 0] == groups[first, 0])[elsewhere].mean() >= SAME_PERSON:
        return units
    return pd.factorize(units * (len(parties) + 1) + owners)[0]


def _merged(units: Array, others: Array) -> Array:
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(units)), (units, others)), shape=(units.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][units].astype(units.dtype)
