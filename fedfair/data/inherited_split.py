"""Splits a later table so that no seed tests a row that its earlier model was trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.data import Split
from fedfair.data.fingerprints import NOBODY, Fingerprints
from fedfair.data.rows import PARTS, split_rows

UNUSED = len(PARTS)  # the last, so that of a person's rows any that was used decides


def folds_of(
    count: int, units: Array | None, split: Split, party: str, seeds: Sequence[int]
) -> Array:
    """Split rows as a new run would, and return each one's index into `PARTS`, by (row, seed)."""
    folds = np.full((count, len(seeds)), UNUSED, np.int8)
    for at, seed in enumerate(seeds if count else ()):
        for part, rows in split_rows(count, split, party, seed, units).items():
            folds[rows, at] = PARTS.index(part)
    return folds


def same_rows(new: Fingerprints, old: Fingerprints) -> Array:
    """Return each new row's index among the old ones, or -1. No old row is matched twice."""
    places = np.full(len(new.rows), -1)
    # First with its label, and then by its inputs alone, as a label may have been corrected.
    for weight in (np.uint64(1), np.uint64(0)):
        left = np.flatnonzero(places < 0), np.setdiff1d(np.arange(len(old.rows)), places)
        ours, theirs = (
            _numbered((each.rows + weight * each.labels.astype(np.uint64))[rows])
            for each, rows in zip((new, old), left, strict=True)
        )
        places[left[0]] = np.append(left[1], -1)[theirs.get_indexer(ours)]
    return places


def inherited_folds(
    new: Fingerprints, old: Fingerprints, split: Split, party: str, seeds: Sequence[int]
) -> Array:
    """Split the new rows, as `folds_of` does, but keeping the old rows in their old parts.

    A new row of a person whom the old table had goes where that person's rows went.
    """
    assert old.folds is not None
    places = same_rows(new, old)
    people, firsts = np.unique(old.people, return_index=True)
    by_person = np.append(firsts, -1)[pd.Index(people).get_indexer(new.people)]
    places = np.where((places < 0) & (new.people != NOBODY), by_person, places)
    units = new.units if isinstance(new.units, np.ndarray) else None
    owners = np.arange(len(places)) if units is None else units
    known = pd.DataFrame(old.folds[places[places >= 0], : len(seeds)])
    # Where two old rows now prove to be one person's, training comes before testing.
    folds = known.groupby(owners[places >= 0]).min().reindex(owners).to_numpy(float, copy=True)
    fresh = np.isnan(folds[:, 0])
    folds[fresh] = folds_of(
        fresh.sum(), None if units is None else units[fresh], split, party, seeds
    )
    return folds.astype(np.int8)


def _numbered(kinds: Array) -> pd.MultiIndex:
    """Each with how many before it are the same."""
    return pd.MultiIndex.from_arrays([kinds, pd.Series(kinds).groupby(kinds).cumcount()])
