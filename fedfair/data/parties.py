"""Which rows belong to which party and unit, and what a party's rows are too few to show."""

import re

import numpy as np
import pandas as pd

from fedfair.arrays import Array
from fedfair.data.cells import as_text, categorise, folded, tidy
from fedfair.data.limits import MAX_PARTIES, require_within
from fedfair.data.rows import ALWAYS_TRAINS, POOLED, Rows
from fedfair.data.schema import Schema
from fedfair.data.settings import Data
from fedfair.data.wording import counted, listed, place
from fedfair.errors import InputError, suggest

HANDFUL = 20
PUNCTUATION = re.compile(r"(?<!\d)[-.,'_ ]|[-.,'_ ](?!\d)")  # but not between two digits
TOTALS = ("total", "totals", "grand total", "sum", "all")


def named_parties(
    cells: pd.Series, data: Data, origin: str, notes: list[str]
) -> tuple[Array, list[str]]:
    """Each row's party, and the parties' names."""
    where = f"{origin}, column '{cells.name}'"
    fix = "Check that --party names the right column."
    require_within(cells.nunique(), MAX_PARTIES, "parties", where, fix)
    owners, names = categorise(cells, notes, cells.name in data.keep_case)
    if (owners < 0).any():
        raise InputError(
            f"{place(cells, int(owners.argmin()), origin)}: the party is missing. "
            "Fill it in, or remove the row if it is a total or a footnote."
        )
    if folded(names[owners[-1]]) in TOTALS and (owners == owners[-1]).sum() == 1:
        raise InputError(f"{where}: the last row holds totals. Remove it.")
    spellings: dict[str, str] = {}
    for name in () if cells.name in data.keep_case else names:
        first = spellings.setdefault(PUNCTUATION.sub("", folded(name)), name)
        if first != name:
            raise InputError(
                f"{where}: '{first}' and '{name}' look like one party. Spell them alike, or "
                "if they differ, list the column under data.keep_case."
            )
    if POOLED in names:
        raise InputError(f"{where}: the name '{POOLED}' is kept for pooled figures. Rename it.")
    return owners, names


def choose(
    owners: Array, names: list[str], labels: Array, data: Data, origin: str, notes: list[str]
) -> dict[str, Array]:
    """The rows of each party that takes part, in name order."""
    for name in (*data.parties, *data.unlabelled):
        if name not in names:
            raise InputError(f"{origin} has no party '{name}'. {suggest(name, names)}")
    found = {names[at]: rows for at, rows in pd.Series(owners).groupby(owners).indices.items()}
    chosen, small, blank, unusable = {}, [], [], 0
    for name in sorted(data.parties or names):
        held = found.get(name, np.zeros(0, np.intp))
        rows = held if name in data.unlabelled else held[labels[held] >= 0]
        unusable += len(held) - len(rows)
        if len(held) and not len(rows):
            blank.append(name)
        elif len(rows) < data.min_party_rows:
            small.append(f"{name} ({len(rows):,})")
        else:
            chosen[name] = rows
    reasons = []
    if unusable:
        reasons.append(
            f"Left out for having no label: {counted(unusable, 'row')} (data.not_missing)."
        )
    if blank:
        reasons.append(f"Left out for having no labels at all: {listed(blank)} (data.unlabelled).")
    if small:
        reasons.append(
            f"Left out for having under {counted(data.min_party_rows, 'row')}: {listed(small)} "
            "(data.min_party_rows)."
        )
    if len(chosen) < 2 or not chosen.keys() - data.unlabelled:
        needed = f"{origin}: an audit needs two parties or more, and labels at one."
        raise InputError(" ".join([needed, *reasons]))
    notes += reasons
    return chosen


def read_units(cells: pd.Series) -> Array:
    """Each row's unit, numbered from 0. A row that names none is a unit of its own."""
    text = as_text(tidy(cells)).str.lower().str.replace(r"\.0$", "", regex=True)
    units, names = pd.factorize(text)
    units[units < 0] = len(names) + np.arange((units < 0).sum())
    return units


def mark_shared(units: Array, parties: dict[str, Array], column: str, notes: list[str]) -> Array:
    """The units, with those that several parties hold numbered down from -2 instead.

    A party with no unit to itself could be left nothing to train on, so one of its units
    becomes ALWAYS_TRAINS, everywhere.
    """
    held = np.concatenate([np.unique(units[rows]) for rows in parties.values()])
    holders = np.bincount(held, minlength=units.max() + 1)
    shared = holders > 1
    across = f", {shared.sum():,} of them at several parties" if shared.any() else ""
    notes.append(
        f"Rows with one '{column}' stay on one side of the split: "
        f"{counted((holders > 0).sum(), 'unit')}{across} (data.unit)."
    )
    numbers = np.where(shared, -1 - np.cumsum(shared), np.arange(len(shared)))
    for rows in parties.values():
        if numbers[units[rows]].max() < ALWAYS_TRAINS:
            numbers[units[rows[0]]] = ALWAYS_TRAINS
    return numbers[units]


def mismatches(parties: dict[str, Rows], schema: Schema) -> list[str]:
    """Sentences on columns that some party lacks, or seems to hold in another unit."""
    large = {
        name: rows.values[:2000] for name, rows in parties.items() if len(rows.labels) >= HANDFUL
    }
    medians = pd.DataFrame({name: pd.DataFrame(values).median() for name, values in large.items()})
    notes = []
    for column, (_, own) in zip(schema.columns, medians.iterrows(), strict=False):
        if lacking := [
            name
            for name in own.index[own.isna()]
            if np.isnan(parties[name].values[:, schema.columns.index(column)]).all()
        ]:
            notes.append(f"'{column.name}' is missing in every row at: {listed(lacking)}.")
        if not column.categories and 0 < own.min() < own.max() / 10:
            notes.append(
                f"Check the units of '{column.name}': its median is {own.min():g} at "
                f"{own.idxmin()}, and {own.max():g} at {own.idxmax()}."
            )
    return notes


def shortcomings(parties: dict[str, Rows], schema: Schema) -> list[str]:
    """Sentences on the parties that take part, but cannot show everything."""
    tiny = [f"{name} ({len(r.labels)})" for name, r in parties.items() if len(r.labels) < HANDFUL]
    one_class = [name for name, r in parties.items() if r.labelled and not np.ptp(r.labels)]
    notes = []
    if tiny:
        notes.append(f"Only a handful of rows at: {listed(tiny)} (data.min_party_rows).")
    if one_class:
        notes.append(f"Only one class of '{schema.label}' at: {listed(one_class)}.")
    for at, attribute in enumerate(schema.attributes):
        groups = {name: rows.groups[:, at] for name, rows in parties.items()}
        if alike := [name for name, each in groups.items() if len(np.unique(each[each >= 0])) < 2]:
            notes.append(
                f"Only one group of '{attribute.name}', or none, and so no gap, at: "
                f"{listed(alike)}."
            )
        if unknown := sum((each < 0).sum() for each in groups.values()):
            notes.append(
                f"'{attribute.name}' is unknown in {counted(unknown, 'row')}. "
                "Such rows train, but form no group (data.not_missing)."
            )
    return notes
