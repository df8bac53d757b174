"""Choose the subgroups whose counts a page may show, so that no small count follows from them.

Hiding a group of three is no use beside the total and every other group. So more groups are
hidden, the smallest first, until what is left of each total is nobody or reaches the floor.
"""

from collections.abc import Mapping
from itertools import chain, product

import numpy as np

from fedfair.analyses.joining.subgroups import groupings
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema

Cell = tuple[str, str]  # an attribute, or a pair of them, and one of its groups
Traits = frozenset[tuple[str, int]]  # the columns that define a cell, each with its value
Tables = dict[frozenset[str], dict[Cell, Traits]]
EVERYONE: Cell = POOLED, POOLED


def cells_of(schema: Schema) -> Tables:
    """Every subgroup, filed by the columns that define it. The fewest columns come first."""
    found: Tables = {}
    for each in groupings(schema):
        columns = [column for at in each.attributes for column in schema.attributes[at].columns]
        values = product(*([(c.name, at) for at in range(len(c.categories))] for c in columns))
        cells = {(each.name, g): frozenset(v) for g, v in zip(each.groups, values, strict=True)}
        found.setdefault(frozenset(column.name for column in columns), cells)
    return dict(sorted(found.items(), key=lambda each: len(each[0])))


def safe_cells(counts: Mapping[Cell, Array], tables: Tables, floor: int) -> set[Cell]:
    """Those of `counts` that can be shown together. `tables` is from `cells_of`.

    A cell's counts are by kind of person, such as with the outcome and without. NaN is a count
    that the run does not have. A cell that `counts` lacks is never shown, and may hold people.
    """
    allowed = {cell for cell, own in counts.items() if _enough(own, floor)}
    shown, order = allowed & {EVERYONE}, list(tables)
    for at, columns in enumerate(order[1:], 1):
        # Tables by a+b and by b+c can be subtracted, and without one by b nothing checks that.
        if all(each & columns in tables for each in order[:at]):
            totals = _totals(tables, columns, allowed)
            within = {cell: own for cell, own in totals.items() if shown.issuperset(own)}
            shown |= _safe_in_one_table(counts, within, floor)
    return shown


def _totals(tables: Tables, columns: frozenset[str], among: set[Cell]) -> dict[Cell, list[Cell]]:
    """For the cells of one table, the wider cells that each is part of. Everyone comes first."""
    wider = [each for each in tables if each < columns]
    by_traits = {traits: cell for each in wider for cell, traits in tables[each].items()}
    return {
        cell: [by_traits[frozenset(t for t in traits if t[0] in each)] for each in wider]
        for cell, traits in tables[columns].items()
        if cell in among
    }


def _safe_in_one_table(
    counts: Mapping[Cell, Array], totals: Mapping[Cell, list[Cell]], floor: int
) -> set[Cell]:
    """Scattered holes in a cross table can often be solved for, so its rows go whole.

    A table with margins in more than two directions goes whole itself.
    """

    def rest(total: Cell, parts: list[Cell]) -> Array:
        own = np.array([counts[each] for each in parts])
        return (counts[total] - np.nansum(own, axis=0))[~np.isnan(own).all(axis=0)]

    rows: dict[Cell, list[Cell]] = {}
    for cell, (everyone, *margins) in totals.items():
        row = everyone if len(margins) > 2 else margins[0] if margins else cell
        rows.setdefault(row, []).append(cell)
    kept = [own for row, own in rows.items() if not (rest(row, own) > 0).any()]
    kept.sort(key=lambda own: -np.nansum([counts[each] for each in own]))
    while kept:
        parts: dict[Cell, list[Cell]] = {}
        for cell in chain(*kept):
            for total in totals[cell]:
                parts.setdefault(total, []).append(cell)
        if all(_enough(rest(*each), floor) for each in parts.items()):
            break
        kept.pop()
    return {*chain(*kept)}


def _enough(people: Array, floor: int) -> bool:
    return not ((people > 0) & (people < floor)).any()
