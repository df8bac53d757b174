"""Decides whether each column holds numbers, categories, or something no model should read."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_CATEGORIES, require_within
from fedfair.base.problems import Problems
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import (
    MISSING,
    UNKNOWN,
    as_text,
    categorise,
    folded,
    names_no_group,
    plain,
    tidy,
)
from fedfair.data.columns.dates import are_dates
from fedfair.data.columns.encoding import column_values
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.columns.notation import Notation, notations
from fedfair.data.columns.numbers import BOUND, RANGE, parse
from fedfair.data.columns.personal import FEW, is_personal, named_like_key
from fedfair.data.columns.repeats import Repeats
from fedfair.data.flaws.extremes import absurd
from fedfair.data.schema import Column
from fedfair.errors import InputError

CODE_NAME = re.compile(
    r"(^|[\W_])(icd\d*(cm)?|drg|cpt|snomed|code)$|^icd(\d|[\W_])|^(diag|diagnosis|dx)[\W_]?\d+$",
    re.IGNORECASE,
)
CLINICAL_NAME = re.compile(r"diag|dx|proc|cause", re.IGNORECASE)
LETTERED_CODE = r"[A-Z]\d\d[\dA-Z]*(?:\.[\dA-Z]+)?|\d{4}[FTU]"  # V57, C50.9, or CPT's 0016T
SENTINELS = (-9999, -999, -99, 999, 9999, 99999)
SERIAL_NAME = re.compile(r"(id|no|nr|num|number|code|key|#)\.?$")

# What is said of the columns of each kind.
KINDS = {
    "number": "Read as numbers: {} (change with data.categorical).",
    "bound": "Cells such as <5 or 90+ are read as their bound in {}.",
    "range": "Cells such as 5-24 are read as their middle in {} (data.categorical).",
    "sentinel": "Read as real values: {}. If they stand for 'missing', set data.missing.",
    "comma": "Read with a decimal comma: {} (data.decimal).",
    "symbol": "Read without their unit: {}.",
    "category": "Read as categories: {} (change with data.numeric).",
    "identifier": "Left out as identifiers or free text: {} (data.numeric, data.categorical).",
    "date": "Left out as dates or times of day: {}. To use one, add a column such as age or year.",
    "empty": "Left out as empty: {}.",
    "gaps": "Cells are missing in {}. A number gets the training mean; a category, none "
    "(data.missing, data.not_missing).",
}


def without_markers(cells: pd.Series, data: Data) -> pd.Series:
    """Return the cells with markers such as "NA", and those of `data.missing`, made missing."""
    if pd.api.types.is_bool_dtype(cells):
        cells = as_text(cells)  # as a CSV file has them
    if pd.api.types.is_numeric_dtype(cells):
        return cells.mask(cells.isin(parse(pd.Series(data.missing)))) if data.missing else cells
    return tidy(cells, (MISSING | {*data.missing}) - {*data.not_missing})


class Inference:
    """Decides what each column of a table holds, and remembers why, to tell the user."""

    def __init__(self, frame: pd.DataFrame, data: Data, origin: str, problems: Problems) -> None:
        self._frame, self._data, self._origin, self._problems = frame, data, origin, problems
        self._sensitive = sensitive_columns(data, frame)
        self._wanted = {*self._sensitive, *data.numeric, *data.categorical}
        self._decided: dict[str, dict[str, str]] = defaultdict(dict)  # by kind, then by column
        self._spellings: list[str] = []
        self._repeats = Repeats(frame, data)

    def columns(self, names: Sequence[str]) -> list[Column]:
        """Make a `Column` for each of `names` that a model can read.

        Dates, identifiers and empty columns are left out. So is a column at fault, whose error is
        added to the problems.
        """
        attempt, data = self._problems.attempt, self._data
        cells = {name: without_markers(self._frame[name], data) for name in names}
        names = [name for name in names if attempt(name, self._is_usable, cells[name].dropna())]
        undecided = [name for name in names if name not in data.categorical]
        written = notations(self._frame, undecided, data, self._origin, self._problems)
        found = (attempt(name, self._column, cells[name], written.get(name)) for name in names)
        return [column for column in found if column]

    def notes(self, unused: Collection[str]) -> list[str]:
        """Return sentences on what was decided, except about columns later left `unused`."""
        notes = []
        for kind, sentence in KINDS.items():
            if said := [text for name, text in self._decided[kind].items() if name not in unused]:
                notes.append(sentence.format(listed(said, 30)))
        return notes + self._spellings

    def _is_usable(self, known: pd.Series) -> bool:
        name = str(known.name)
        if known.empty and name in self._sensitive:
            raise InputError(f"{self._origin}, column '{name}' is empty, so forms no groups.")
        if known.empty:
            self._say("empty", name)
        elif name not in self._wanted and are_dates(known):
            self._say("date", name)
        elif name not in self._wanted and (is_personal(known) or self._repeats.of_people(name)):
            self._say("identifier", name)
        else:
            return True
        return False

    def _column(self, cells: pd.Series, notation: Notation | None) -> Column | None:
        name, data, known = str(cells.name), self._data, cells.dropna()
        raw, wanted = self._frame[name], name in self._wanted
        column = Column(name, missing=tuple(map(plain, data.missing)))
        is_number = notation is not None or pd.api.types.is_numeric_dtype(cells)
        is_code = isinstance(raw.dtype, pd.CategoricalDtype) or _are_codes(known)
        if name in (*data.numeric, *data.bands):
            is_code = False
        if is_number and not is_code and name not in data.categorical:
            as_number = replace(column, **(notation or Notation())._asdict())
            numbers = column_values(self._frame, [as_number], self._origin)[:, 0]
            values = np.unique(numbers[~np.isnan(numbers)])
            if not wanted and _are_serial(name, values, len(known)):
                self._say("identifier", name)
                return None
            if name not in self._sensitive or name in (*data.numeric, *data.bands):
                return self._number(as_number, numbers)
            if len(values) > FEW:
                return self._number(as_number, numbers)

        count = known.nunique()
        if not wanted and count > FEW and count > len(known) / (20 if named_like_key(name) else 2):
            self._say("identifier", name)
            return None
        fix = f"Merge some, or leave it out with --set data.drop={name}."
        require_within(count, MAX_CATEGORIES, "categories", f"{self._origin}, column '{name}'", fix)
        return self._categorical(column, cells)

    def _number(self, column: Column, numbers: Array) -> Column:
        name, missing = column.name, np.isnan(numbers)
        self._say("number", name)
        if column.decimal == ",":
            self._say("comma", name)
        if not pd.api.types.is_numeric_dtype(cells := self._frame[name]):
            texts = as_text(pd.Series(cells[~missing].unique()))
            if texts.str.contains(BOUND).any():
                self._say("bound", name)
            texts = texts.str.replace(column.symbol, "", regex=False) if column.symbol else texts
            if texts.str.match(RANGE).any():
                self._say("range", name)
        if column.symbol:
            self._say("symbol", name, f"{name} ({column.symbol})")
        self._count_gaps(name, missing)
        known = numbers[~missing]
        flags = np.isin(known, [0, 1])
        ends = np.intersect1d([known.min(), known.max()], SENTINELS) if known.size else ()
        codes = [end for end in ends if (known == end).sum() > 1]
        if (codes or flags.any()) and name not in self._data.keep_extreme:
            ordinary = ~absurd(known)
            codes, flags = [code for code in codes if code in known[ordinary]], flags[ordinary]
        if codes:
            self._say("sentinel", name, f"{listed(f'{code:g}' for code in codes)} in {name}")
        return replace(column, binary=bool(flags.all()))

    def _categorical(self, column: Column, cells: pd.Series) -> Column:
        name, data = column.name, self._data
        absent = no_groups(cells, data) if name in self._sensitive else ()
        codes, categories = categorise(cells, self._spellings, name in data.keep_case, absent)
        if not categories:
            raise InputError(f"{self._origin}, column '{name}' is unknown in every row.")
        shown = listed(categories) if name in self._sensitive else len(categories)
        self._say("category", name, f"{name} ({shown})")
        self._count_gaps(name, codes < 0)
        return replace(column, categories=tuple(categories))

    def _count_gaps(self, name: str, missing: Array) -> None:
        if missing.any():
            self._say("gaps", name, f"{name} ({missing.sum():,})")

    def _say(self, kind: str, name: str, text: str = "") -> None:
        self._decided[kind][name] = text or name


def no_groups(cells: pd.Series, data: Data) -> set[str]:
    """Return the texts, in `folded` form, that mean an unknown group in a sensitive column."""
    texts = {folded(plain(value)) for value in cells.dropna().unique()}
    # "Not reported" is a group beside "Reported".
    stated = (text for text in texts if text.removeprefix("not ") not in texts - {text})
    unknown = {text for text in stated if names_no_group(text, str(cells.name))}
    return (unknown | UNKNOWN) - {*map(folded, data.not_missing)}


def _are_codes(known: pd.Series) -> bool:
    """Digits that name something: `ward_id`, `icd9`, 02134, or 428 beside V57."""
    name = str(known.name)
    if named_like_key(name) or CODE_NAME.search(name):
        return True
    if pd.api.types.is_numeric_dtype(known):
        return False
    texts = pd.Series(known.unique())
    if (marked := texts[texts.str.fullmatch(rf"0\d{{3,}}|{LETTERED_CODE}")]).empty:
        return False
    # A single such cell is as likely a slip, unless the heading says otherwise.
    enough = 1 if CLINICAL_NAME.search(name) or marked.str.fullmatch(r"0\d+").any() else 2
    return bool(known.isin(marked).sum() >= enough)


def _are_serial(name: str, values: Array, rows: int) -> bool:
    """Whole numbers that never repeat, and either count up or are named like a key."""
    if len(values) < max(rows, FEW + 1) or (values % 1).any():
        return False
    return bool(np.ptp(values) < 1.5 * rows or SERIAL_NAME.search(name.lower()))
