"""Finds parties that code a column differently from the rest: 1/2 against 0/1, or against F/M."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_CATEGORIES
from fedfair.base.problems import Problems
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import categorise, plain
from fedfair.data.columns.encoding import column_values
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.inference import no_groups, without_markers
from fedfair.data.rows import Rows
from fedfair.data.schema import Column, Schema
from fedfair.errors import InputError

Held = dict[str, frozenset[str]]  # each party's values
ENOUGH = 20  # rows, below which a party may hold only rare values by chance
FEW_CODES = 10
SEX = re.compile(r"sex|gender", re.IGNORECASE)


def compare_codes(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    parties: dict[str, Array],
    problems: Problems,
) -> None:
    """Add a problem if some party codes the label or a sensitive column in its own way.

    If one does, any inputs that seem to be coded differently are reported too, so that the user can
    mend them all at once. `parties` has the indices of each party's rows.
    """
    categorical = [column.name for column in columns if column.categories]
    sensitive = [name for name in sensitive_columns(data, frame) if name in categorical]
    refused = False
    for name in (*[str(data.label)] * (data.above is None), *sensitive):
        if name in problems or name in data.own_codes or frame[name].nunique() > MAX_CATEGORIES:
            continue
        cells = without_markers(frame[name], data)
        codes, values = categorise(cells, [], name in data.keep_case, no_groups(cells, data))
        problems.attempt(name, _require_same, name, codes, values, parties, name == data.label)
        refused |= name in problems
    for column in columns if refused else ():
        if column.name not in (*problems.found, *data.own_codes):
            read = problems.attempt(column.name, column_values, frame, [column], "The table")
            cells = {} if read is None else {name: read[rows, 0] for name, rows in parties.items()}
            for sentence in _mismatch(column, cells):
                problems.add(column.name, sentence)


def _require_same(
    name: str, codes: Array, values: Sequence[str], parties: dict[str, Array], is_label: bool
) -> None:
    held = {party: _held(codes[rows], values) for party, rows in parties.items()}
    if len(usual := _usual(held)) > 3:
        held = {party: own for party, own in held.items() if len(parties[party]) >= ENOUGH}
    agreeing = sum(own == usual for own in held.values())
    if is_label and 2 * agreeing < len(held) and len(values) > 4 and _numerals(values):
        return  # classes that are dealt a few to each party
    odd = coded_otherwise(held, has_two_values(name, values, is_label))
    if is_label and len(usual) == 2 and agreeing > 1:  # it would be a third class
        shared = frozenset().union(*(own for own in held.values() if len(own) > 1))
        odd += [party for party, own in held.items() if own and not own & shared]
    if odd:
        theirs = listed((f"{party} has {'/'.join(sorted(held[party])[:6])}" for party in odd), 6)
        raise InputError(
            f"'{name}' is coded otherwise at {listed(odd)}: {theirs}, and the others have "
            f"{'/'.join(sorted(usual)[:6])}. Recode it. If these are truly other values, list the "
            "column under data.own_codes; or choose parties with data.parties."
        )


def has_two_values(name: str, values: Sequence[str], is_label: bool) -> bool:
    """Whether two values at one party, and another two at the next, are likely the same two."""
    return is_label or bool(SEX.search(name)) or all(len(each) == 1 for each in values)


def input_mismatches(parties: dict[str, Rows], schema: Schema) -> list[str]:
    """Return a warning for each input that some party seems to code in its own way."""
    return [
        sentence
        for at, column in enumerate(schema.columns)
        for sentence in _mismatch(column, {n: rows.values[:, at] for n, rows in parties.items()})
    ]


def _mismatch(column: Column, cells: dict[str, Array]) -> list[str]:
    """A sentence, if some party seems to code an input in its own way."""
    cells = {name: own for name, own in cells.items() if len(own) >= ENOUGH}
    if column.categories:
        held = {name: _held(own, column.categories) for name, own in cells.items()}
    else:
        held = _few_numbers(cells)
    holders = Counter(value for own in held.values() for value in own)
    alone = [name for name, own in held.items() if own and all(holders[v] == 1 for v in own)]
    if sum(map(bool, held.values())) < 2:
        alone = [] if held else _out_of_range(cells)
    if not (odd := sorted({*alone, *coded_otherwise(held, two_valued=False)})):
        return []
    return [
        f"Check how '{column.name}' is coded at {listed(odd)}: its values there are not those of "
        "the other parties. Recode it, or leave it out (data.drop)."
    ]


def _held(codes: Array, values: Sequence[str]) -> frozenset[str]:
    return frozenset(values[int(code)] for code in pd.unique(codes) if code >= 0)


def _few_numbers(cells: dict[str, Array]) -> Held:
    """Nothing, if the column is a measurement."""
    held = {}
    for name, own in cells.items():
        if len(pd.unique(own[:200])) > FEW_CODES or len(numbers := pd.unique(own)) > FEW_CODES:
            return {}
        held[name] = frozenset(map(plain, numbers[~np.isnan(numbers)]))
    return held


def _out_of_range(cells: dict[str, Array]) -> list[str]:
    known = {name: own for name, own in cells.items() if not np.isnan(own).all()}
    low, high = (np.array([end(own) for own in known.values()]) for end in (np.nanmin, np.nanmax))
    overlaps = ((low[:, None] <= high) & (high[:, None] >= low)).sum(axis=1)
    return [name for name, count in zip(known, overlaps, strict=True) if count == 1 < len(known)]


def _usual(held: Held) -> frozenset[str]:
    varied = Counter(own for own in held.values() if len(own) > 1)
    return max(varied, key=lambda own: (varied[own], len(own)), default=frozenset())


def coded_otherwise(held: Held, two_valued: bool) -> list[str]:
    """List the parties whose codes for a column differ from the usual ones.

    That is a party which shares no value with most others, or whose values seem to replace theirs,
    as 1/2 does 0/1. `held` has each party's values. If the column is `two_valued`, any other pair
    of values counts as a replacement.
    """
    usual, kinds = _usual(held), {own for own in held.values() if len(own) > 1}
    linked = usual
    while (wider := linked.union(*(own for own in kinds if own & linked))) != linked:
        linked = wider

    def replaces(own: frozenset[str]) -> bool:
        extra, lacking = own - usual, usual - own
        if not (extra and lacking) or any(each & extra and each & lacking for each in kinds):
            return False
        return (two_valued and len(own) == len(usual) == 2) or _shifted(own, usual)

    odd = {own for own in kinds if not own & linked or replaces(own)}
    return [party for party, own in held.items() if own in odd]


def _shifted(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether one counts from 1 where the other counts from 0."""
    if not _numerals([*one, *other]):
        return False
    lower, higher = sorted(({int(value) for value in each} for each in (one, other)), key=min)
    return (min(lower), min(higher)) == (0, 1) and any(v - 1 in lower for v in higher - lower)


def _numerals(values: Sequence[str]) -> bool:
    return all(value.isdecimal() for value in values)
