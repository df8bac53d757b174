"""Read Stata, SPSS and SAS files, with their value labels and their dates."""

import codecs
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.data.columns.cells import CODES, NO_NUMBER, TEXT, folded, plain
from fedfair.data.reading.date_formats import as_dates
from fedfair.data.reading.packing import TableFile
from fedfair.errors import InputError

FUNCTIONS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def statistical_shape(file: TableFile) -> tuple[int, int]:
    """Return the numbers of rows and columns from the file's metadata. Rows are 0 if unstated."""
    about = _call(file, Data(), metadataonly=True)[1]
    return about.number_rows or 0, about.number_columns


def read_statistical(file: TableFile, data: Data, notes: list[str]) -> pd.DataFrame:
    """Read the file, with dates as text and coded values replaced by their value labels.

    A column that the settings use as a number keeps its numbers.
    """
    try:
        frame, about = _call(file, data)
    except OverflowError:  # pyreadstat takes the seconds of SAS's DTDATE for days
        frame, about = _call(file, data, disable_datetime_conversion=True)
    sets = about.value_labels
    if file.kind == ".sas7bdat":  # SAS keeps its labels in a file of their own
        beside = file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat")
        if catalog := next((path for path in beside if path.is_file()), None):
            sets = _call(TableFile(catalog), data)[1].value_labels
    asked = {folded(data.renamed(name)) for name in data.factor}
    asked |= {folded(name) for name in (*data.numeric, *data.bands, *data.weighing_columns)}
    asked |= {folded(data.label)} if data.label and data.above is not None else set()
    numeric, worded = {name for name in frame if folded(data.renamed(name)) in asked}, []
    for name, form in about.original_variable_types.items():
        if form and name not in numeric and pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = as_dates(frame[name], form, file.kind)
    for name, chosen in about.variable_to_label.items():
        if chosen in sets and name not in numeric:
            frame[name] = _labelled(frame[name], sets[chosen])
            worded += [name] * (frame[name].dtype == TEXT)
            if folded(data.renamed(name)) == folded(data.label or "") and frame[name].dtype == TEXT:
                frame.attrs[CODES] = {plain(code): text for code, text in sets[chosen].items()}
        elif chosen in sets:
            frame[name] = _answers(frame[name], sets[chosen])
    if worded:
        notes.append(f"Read by their value labels: {listed(worded, 30)} (data.numeric).")
    return frame


def _call(file: TableFile, data: Data, **options: Any) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    if data.encoding != Data().encoding and file.kind != ".por":  # else the file's own
        options["encoding"] = _iconv_name(data.encoding)
    try:
        return getattr(pyreadstat, FUNCTIONS.get(file.kind, "read_sas7bcat"))(
            file.seekable(), **options
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot read {file.path}: {error}") from error


def _iconv_name(encoding: str) -> str:
    """ReadStat knows fewer names than Python for an encoding, and latin-1 is not among them."""
    try:
        name = codecs.lookup(encoding).name.removesuffix("-sig").replace("_", "-")
    except LookupError as error:
        raise InputError(f"data.encoding: {error}. Write cp1252 or latin-1, say.") from error
    return name.replace("iso8859", "iso-8859").replace("mac-roman", "macintosh")


def _labelled(cells: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A measurement with a few labelled codes, such as 99 for "Refused", stays a number."""
    answers = _answers(cells, labels).dropna().unique()
    if 2 * sum(value in labels for value in answers) <= len(answers):
        return _answers(cells, labels)
    texts = {value: labels.get(value, plain(value)) for value in cells.dropna().unique()}
    return cells.map(texts).astype(TEXT)


def _answers(cells: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    return cells.mask(cells.isin([code for code in labels if folded(labels[code]) in NO_NUMBER]))
