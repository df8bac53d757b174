"""Gives a later study the same split of rows as the earlier run whose models it starts from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace as with_fields

from fedfair.base.text import counted
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.data.fingerprints import Fingerprints, fingerprints_of
from fedfair.data.inherited_split import folds_of, inherited_folds, same_rows
from fedfair.data.reading.header import respellings
from fedfair.errors import InputError
from fedfair.runs.fingerprint_file import key_path, open_fingerprints
from fedfair.runs.folder import RunFolder


class Inherited(NamedTuple):
    """The rows with their split, and by party the earlier run's rows that this table lacks."""

    federation: Federation
    lacking: dict[str, Fingerprints] = {}


def with_earlier_split(
    found: Federation, experiment: Experiment, earlier: RunFolder, at_site: bool
) -> Inherited:
    """Each of the `earlier` run's rows stays in the part where each seed had it.

    Any other split would test a model on rows that it learned from, and so flatter joining.
    """
    opened = open_fingerprints(earlier, at_site) if earlier.fingerprints.exists() else None
    if not (opened and found.table):
        raise InputError(
            f"To know which rows the models of {earlier.path} learned from, a later study needs "
            f"that run's fingerprints of its rows, and their key, {key_path(earlier, at_site)}."
        )
    (trained, key), split, seeds = opened, experiment.split, experiment.seed_values
    headings = respellings(found.table.frame.columns, list(filter(None, [trained.key_column])))
    key_column = next(iter(headings), experiment.data.unit)
    parties, lacking, known = dict(found.parties), {}, 0
    fingerprints = fingerprints_of(found, key.hashing, experiment.data, key_column)
    for name, old in trained.parties.items():
        new = fingerprints.get(name)
        if old.folds is None:
            old.folds = folds_of(len(old.rows), _old_units(new, old), split, name, seeds)
        lacking[name] = old
        if new:
            folds, places = inherited_folds(new, old, split, name, seeds), same_rows(new, old)
            parties[name] = with_fields(parties[name], folds=folds)
            lacking[name] = old.take(np.setdiff1d(np.arange(len(old.rows)), places))
            known += (places >= 0).sum()
    note = f"The earlier run had {counted(known, 'row')} of these, and each keeps its part."
    return Inherited(replace(found, parties=parties, notes=[*found.notes, note]), lacking)


def _old_units(new: Fingerprints | None, old: Fingerprints) -> np.ndarray | None:
    """Release 0.6 did not store which rows are of one person."""
    if old.units is not UNSET:
        return old.units
    if new is None:  # a party that this study lacks
        return None
    assert new.units is not UNSET
    if new.units is not None and not np.array_equal(new.rows, old.rows):
        raise InputError(
            "The earlier run did not note which rows are of one person, so a later study needs "
            "the very table that it had."
        )
    return new.units
