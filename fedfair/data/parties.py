"""Decides which rows belong to which party, and warns of parties with too few rows or groups."""

import re

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_PARTIES, require_within
from fedfair.base.text import counted, listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.cells import categorise, distinct, folded, place, plain, verbatim
from fedfair.data.rows import POOLED, Rows
from fedfair.data.schema import Schema
from fedfair.errors import InputError

HANDFUL = 20
PUNCTUATION = re.compile(r"(?<!\d)[-.,'_ ]|[-.,'_ ](?!\d)")  # but not between two digits
TOTALS = ("total", "totals", "grand total", "sum", "all")


def party_codes(cells: pd.Series, data: Data, notes: list[str]) -> tuple[Array, list[str]]:
    """Return each row's index among the parties, or -1 if it is blank, and the parties' names.

    A party 7.0 is called 7, unless that would make two parties one.
    """
    written = {verbatim(value) for value in cells.dropna().unique()}
    spelling = plain if len({*map(plain, written)}) == len(written) else verbatim
    return categorise(cells, notes, cells.name in data.keep_case, spelling=spelling)


def with_a_party(frame: pd.DataFrame, data: Data, notes: list[str]) -> pd.DataFrame:
    """Drop the rows whose party is blank, if `data.blank_party` allows that."""
    if data.blank_party == "refuse" or data.party not in frame.columns:
        return frame
    named = distinct(frame[data.party])[0] >= 0
    if not named.any():
        return frame
    if blank := (~named).sum():
        notes.append(f"Left out for having no party: {counted(blank, 'row')} (data.blank_party).")
    return (frame.rename_axis("row") if frame.index.nlevels == 1 else frame)[named]


def named_parties(
    cells: pd.Series, data: Data, origin: str, notes: list[str]
) -> tuple[Array, list[str]]:
    """Do as `party_codes`, but refuse blank parties, a row of totals, and near-identical names."""
    where = f"{origin}, column '{cells.name}'"
    fix = "Check that --party names the right column."
    require_within(cells.nunique(), MAX_PARTIES, "parties", where, fix)
    owners, names = party_codes(cells, data, notes)
    if blank := (owners < 0).sum():
        raise InputError(
            f"{place(cells, int(owners.argmin()), origin)}: the party is missing"
            f"{f', as in {blank - 1:,} more' * bool(blank > 1)}. Fill it in, or leave such rows "
            "out with --set data.blank_party=drop."
        )
    require_no_totals(owners, names, where)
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


def require_no_totals(owners: Array, names: list[str], where: str) -> None:
    """Refuse a table whose last row is the only one of a party with a name such as "Total"."""
    if (last := owners[-1]) >= 0 and folded(names[last]) in TOTALS and (owners == last).sum() == 1:
        raise InputError(f"{where}: the last row holds totals. Remove it.")


def choose(
    owners: Array,
    names: list[str],
    labels: Array,
    data: Data,
    origin: str,
    notes: list[str],
    fewest: int = 2,
) -> dict[str, Array]:
    """Return the row indices of each party that takes part, in name order.

    Rows without a label are dropped, except at the parties of `data.unlabelled`. Parties with too
    few rows are dropped too. `owners` has each row's index into `names`.

    Raises:
        InputError: If fewer than `fewest` parties remain, or none that has labels.
    """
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
    if len(chosen) < fewest or not chosen.keys() - data.unlabelled:
        needed = (
            f"{origin}: an audit needs {'two parties' if fewest > 1 else 'one party'} or more, "
        )
        needed += "and labels at one."
        raise InputError(" ".join([needed, *reasons]))
    notes += reasons
    return chosen


def mismatches(parties: dict[str, Rows], schema: Schema) -> list[str]:
    """Return warnings about columns that some party lacks, or seems to hold in another unit."""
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
    """Return warnings about parties with few rows, one class or one group, and unknown groups."""
    tiny = [f"{name} ({len(r.labels)})" for name, r in parties.items() if len(r.labels) < HANDFUL]
    one_class = [name for name, r in parties.items() if r.labelled and not np.ptp(r.labels)]
    notes = []
    if tiny:
        notes.append(f"Only a handful of rows at: {listed(tiny)} (data.min_party_rows).")
    if one_class:
        notes.append(
            f"Only one class of '{schema.derived or schema.label}' at: {listed(one_class)}."
        )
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
                "Such rows are used, but form no group (data.not_missing)."
            )
    return notes
