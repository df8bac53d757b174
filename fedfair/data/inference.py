"""Tell a table's numbers from its categories, and both from what no model should read."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.arrays import Array
from fedfair.data.cells import MISSING, UNKNOWN, as_text, categorise, folded, plain, tidy
from fedfair.data.encoding import column_values
from fedfair.data.groups import sensitive_columns
from fedfair.data.limits import MAX_CATEGORIES, require_within
from fedfair.data.notation import Notation, notations
from fedfair.data.numerals import BOUND, parse
from fedfair.data.schema import Column
from fedfair.data.settings import Data
from fedfair.data.wording import listed
from fedfair.errors import InputError

FEW = 20  # a column with no more values than this is never an identifier, nor cut into bands
ID_NAME = re.compile(r"(^|[\W_])(id|uuid|guid|mrn|ssn|nbr|zip|zipcode|postcode)$|^(id[\W_]|index$)")
CODE_NAME = re.compile(r"(^|[\W_])(icd\d*(cm)?|drg|cpt|snomed|code)$|^icd(\d|[\W_])", re.IGNORECASE)
SENTINELS = (-9999, -999, -99, 999, 9999, 99999)
SERIAL_NAME = re.compile(r"(id|no|nr|num|number|code|key|#)\.?$")
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(?:\d\d?|{MONTH})[-/. ]+(?:\d\d|\d{{4}})"
    rf"|{MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:.*)?"
)
DATE_KEY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"

# What is said of the columns of each kind.
KINDS = {
    "number": "Read as numbers: {} (change with data.categorical).",
    "bound": "Cells such as <5 or 90+ are read as their bound in {}.",
    "sentinel": "Read as real values: {}. If they stand for 'missing', set data.missing.",
    "comma": "Read with a decimal comma: {} (data.decimal).",
    "symbol": "Read without their unit: {}.",
    "category": "Read as categories: {} (change with data.numeric).",
    "identifier": "Left out as identifiers or free text: {} (data.numeric, data.categorical).",
    "repeating": "Values repeat in {}. If one is a person, keep their rows together (data.unit).",
    "date": "Left out as dates: {}. To use one, add a column such as age or year.",
    "empty": "Left out as empty: {}.",
    "gaps": "Cells are missing in {}. A number gets the training mean; a category, none "
    "(data.missing, data.not_missing).",
}


def without_markers(cells: pd.Series, data: Data) -> pd.Series:
    """The cells, with all that stand for "missing" made missing."""
    if pd.api.types.is_bool_dtype(cells):
        cells = as_text(cells)  # as a CSV file has them
    if pd.api.types.is_numeric_dtype(cells):
        return cells.mask(cells.isin(parse(pd.Series(data.missing)))) if data.missing else cells
    return tidy(cells, (MISSING | {*data.missing}) - {*data.not_missing})


class Inference:
    """Decides on each column in turn, and keeps what it decided."""

    def __init__(self, frame: pd.DataFrame, data: Data, origin: str) -> None:
        self._frame, self._data, self._origin = frame, data, origin
        self._sensitive = sensitive_columns(data, frame)
        self._decided: dict[str, list[str]] = defaultdict(list)
        self._spellings: list[str] = []

    def columns(self, names: Sequence[str]) -> list[Column]:
        undecided = [name for name in names if name not in self._data.categorical]
        written = notations(self._frame, undecided, self._data, self._origin)
        found = (self._column(name, written.get(name)) for name in names)
        return [column for column in found if column]

    def notes(self) -> list[str]:
        kinds = [kind for kind in KINDS if self._decided[kind]]
        return [KINDS[k].format(listed(self._decided[k], 30)) for k in kinds] + self._spellings

    def _column(self, name: str, notation: Notation | None) -> Column | None:
        data, raw = self._data, self._frame[name]
        cells = without_markers(raw, data)
        known = cells.dropna()
        column = Column(name, missing=tuple(map(plain, data.missing)))
        wanted = name in (*self._sensitive, *data.numeric, *data.categorical)
        if known.empty:
            if name in self._sensitive:
                raise InputError(f"{self._origin}, column '{name}' is empty, so forms no groups.")
            return self._leave_out(name, "empty")
        if not wanted and _are_dates(known):
            return self._leave_out(name, "date")

        is_number = notation is not None or pd.api.types.is_numeric_dtype(cells)
        is_code = isinstance(raw.dtype, pd.CategoricalDtype) or _are_codes(known)
        if name in (*data.numeric, *data.bands):
            is_code = False
        if is_number and not is_code and name not in data.categorical:
            as_number = replace(column, **(notation or Notation())._asdict())
            numbers = column_values(self._frame, [as_number], self._origin)[:, 0]
            values = np.unique(numbers[~np.isnan(numbers)])
            if not wanted and _are_serial(name, values, len(known)):
                return self._leave_out(name, "identifier")
            if name not in self._sensitive or name in (*data.numeric, *data.bands):
                return self._number(as_number, numbers)
            if len(values) > FEW:
                return self._number(as_number, numbers)

        count = known.nunique()
        if not wanted and count > FEW and count > len(known) / (20 if _named_id(name) else 2):
            if _named_id(name) and count < len(known) and data.unit is None:
                self._decided["repeating"].append(name)
            return self._leave_out(name, "identifier")
        fix = f"Merge some, or leave it out with --set data.drop={name}."
        require_within(count, MAX_CATEGORIES, "categories", f"{self._origin}, column '{name}'", fix)
        return self._categorical(column, cells)

    def _number(self, column: Column, numbers: Array) -> Column:
        missing = np.isnan(numbers)
        self._decided["number"].append(column.name)
        if column.decimal == ",":
            self._decided["comma"].append(column.name)
        cells = self._frame[column.name]
        if (
            not pd.api.types.is_numeric_dtype(cells)
            and as_text(cells[~missing]).str.contains(BOUND).any()
        ):
            self._decided["bound"].append(column.name)
        for sentinel in np.intersect1d([np.nanmin(numbers), np.nanmax(numbers)], SENTINELS):
            if (numbers == sentinel).sum() > 1:
                self._decided["sentinel"].append(f"{sentinel:g} in {column.name}")
        if column.symbol:
            self._decided["symbol"].append(f"{column.name} ({column.symbol})")
        self._count_gaps(column.name, missing)
        return replace(column, binary=bool(np.isin(numbers[~missing], [0, 1]).all()))

    def _categorical(self, column: Column, cells: pd.Series) -> Column:
        name, data = column.name, self._data
        absent = UNKNOWN - {*map(folded, data.not_missing)} if name in self._sensitive else ()
        codes, categories = categorise(cells, self._spellings, name in data.keep_case, absent)
        if not categories:
            raise InputError(f"{self._origin}, column '{name}' is unknown in every row.")
        shown = listed(categories) if name in self._sensitive else len(categories)
        self._decided["category"].append(f"{name} ({shown})")
        self._count_gaps(name, codes < 0)
        return replace(column, categories=tuple(categories))

    def _count_gaps(self, name: str, missing: Array) -> None:
        if missing.any():
            self._decided["gaps"].append(f"{name} ({missing.sum():,})")

    def _leave_out(self, name: str, kind: str) -> Column | None:
        self._decided[kind].append(name)
        return None


def _named_id(name: str) -> bool:
    return bool(ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _are_dates(known: pd.Series) -> bool:
    texts = as_text(known.head(1000))
    return bool(
        texts.str.fullmatch(DATE, case=False).mean() > 0.5 or texts.str.fullmatch(DATE_KEY).all()
    )


def _are_codes(known: pd.Series) -> bool:
    """Digits that name something: `ward_id`, `icd9`, or 02134."""
    if _named_id(str(known.name)) or CODE_NAME.search(str(known.name)):
        return True
    return not pd.api.types.is_numeric_dtype(known) and known.str.fullmatch(r"0\d{3,}").any()


def _are_serial(name: str, values: Array, rows: int) -> bool:
    """Whole numbers that never repeat, and either count up or are named like a key."""
    if len(values) < max(rows, FEW + 1) or (values % 1).any():
        return False
    return bool(np.ptp(values) < 1.5 * rows or SERIAL_NAME.search(name.lower()))
