"""Finds the column that identifies the person whom each row is about, called the key."""

import re

import pandas as pd

from fedfair.config.data import Data
from fedfair.data.columns.cells import UNKNOWN, as_text, tidy
from fedfair.data.columns.personal import FEW, KEY, OTHERS, PLACES, is_person_key, words
from fedfair.data.columns.repeats import Repeats
from fedfair.data.schema import Schema

FILLER = r"-?(0+|1|9+)"


def unit_keys(cells: pd.Series) -> pd.Series:
    """Normalise keys, so that "A7" and "a7", or "12" and "12.0", are the same."""
    return as_text(tidy(cells)).str.lower().str.replace(r"\.0$", "", regex=True)


def stated_keys(cells: pd.Series, data: Data) -> pd.Series:
    """Do as `unit_keys`, and blank out fillers, such as 0 for every patient with no number."""
    keys = unit_keys(cells)
    counts = keys.value_counts()
    common = counts[counts > FEW * counts.median()]
    fillers = common.index[(common > len(cells) / 20) | common.index.str.fullmatch(FILLER)]
    absent = [text.removesuffix(".0") for text in (*UNKNOWN, "none", *fillers, *data.missing)]
    return keys.mask(keys.isin(absent))


def repeating_key(frame: pd.DataFrame, schema: Schema, data: Data) -> pd.Series | None:
    """Find a column whose repeated values mark one person's rows, and return its keys, or None.

    A heading such as `patient_id` decides. Without one, it is the column with the fewest values
    whose rows agree on their groups, so a patient's number wins over a stay's. Failing that, it is
    the one with the most values that is named like a key.
    """
    unused = _unused(frame, schema, data)
    repeating = [name for name, known in unused.items() if not known.is_unique]
    if not (names := _named_for_people(unused)):
        if people := list(filter(Repeats(frame, data).of_people, repeating)):
            return min((stated_keys(frame[name], data) for name in people), key=_count_units)
        names = _named_like_keys(unused)
    found = (stated_keys(frame[name], data) for name in names if name in repeating)
    return max((k for k in found if _count_units(k) < len(k)), key=_count_units, default=None)


def identifying_column(frame: pd.DataFrame, schema: Schema, data: Data) -> str | None:
    """The column by which a person may be known again in a later table, even if none repeats."""
    if data.unit in frame.columns:
        return data.unit
    if data.repeats == "together" and (keys := repeating_key(frame, schema, data)) is not None:
        return str(keys.name)
    # A record's number is a person's only for want of another.
    names = _named_for_people(_unused(frame, schema, data))
    names.sort(key=lambda name: words(name).startswith(("record", "case")))
    return next((n for n in names if stated_keys(frame[n], data).dropna().is_unique), None)


def _unused(frame: pd.DataFrame, schema: Schema, data: Data) -> dict[str, pd.Series]:
    """The known cells of each column that has no other use."""
    grouping = (column for attribute in schema.attributes for column in attribute.columns)
    used = {data.party, data.label, *data.weighing_columns}
    used |= {column.name for column in (*schema.columns, *grouping)}
    return {name: tidy(frame[name]).dropna() for name in frame.columns if name not in used}


def _named_for_people(unused: dict[str, pd.Series]) -> list[str]:
    """A bare `id` is as often the row's own number, which says nothing of whom it is about."""
    return [name for name, known in unused.items() if words(name) != "id" and is_person_key(known)]


def _named_like_keys(unused: dict[str, pd.Series]) -> list[str]:
    return [name for name, known in unused.items() if is_person_key(known) or _is_fine_key(known)]


def _count_units(keys: pd.Series) -> int:
    return keys.nunique() + keys.isna().sum()


def _is_fine_key(known: pd.Series) -> bool:
    """Named like a key or written like one, as P-0042 is, with few rows to each value."""
    if re.search(rf"\b({OTHERS}|{PLACES}|code|type)(id)?\b", words(known.name)):
        return False
    if not KEY.fullmatch(words(known.name)):
        prefixes = as_text(known.head(1000)).str.extract(r"^([A-Za-z]+[-_]?)\d{3,}$")[0]
        if prefixes.isna().any() or prefixes.nunique() != 1:
            return False
    return known.nunique() > max(FEW, len(known) / FEW)
