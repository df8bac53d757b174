"""The label column as outcomes or classes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_CLASSES, require_within
from fedfair.base.text import listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.cells import (
    CODES,
    NO,
    UNKNOWN,
    YES,
    categorise,
    folded,
    match,
    place,
    plain,
    recode,
)
from fedfair.data.schema import Schema
from fedfair.errors import InputError

FAVOURABLE = YES | {
    "good",
    "approved",
    "accepted",
    "pass",
    "passed",
    "hired",
    "success",
    "positive",
}

STRAY_SHARE = 0.002


class Labels(NamedTuple):
    codes: Array  # 1 positive and 0 not, or the index of a class; -1 unknown
    favourable: str
    values: tuple[str, ...]  # all that the label has
    classes: tuple[str, ...] = ()


class Outcome(NamedTuple):
    """A label's values, among which the `schema` says which is predicted."""

    schema: Schema
    values: Sequence[str]
    codes: Mapping[str, str] = {}  # the values by the codes that a statistical file has for them

    def value(self, given: object) -> str | None:
        """The label's own spelling of it, if it is one of its values."""
        at = label_index(given, self.values, self.codes)
        return self.values[at] if at >= 0 else None

    def stated_for(self, score: str, data: Data) -> str | None:
        """The value that `data.rises_with` has for a score, if any."""
        if (given := data.rises_with.get(score)) is None:
            return None
        if (value := self.value(given)) is not None:
            return value
        hint = suggest(given, self.values)
        raise InputError(f"data.rises_with.{score}: '{self.schema.label}' has no '{given}'. {hint}")


def read_labels(cells: pd.Series, data: Data, origin: str, notes: list[str]) -> Labels:
    name, where = cells.name, f"{origin}, column '{cells.name}'"
    absent = UNKNOWN - {folded(text) for text in data.not_missing}
    codes, values = categorise(cells, notes, name in data.keep_case, absent)
    if len(values) < 2:
        held = f"only '{values[0]}'" if values else "nothing"
        raise InputError(
            f"{where} holds {held}, and a label needs two values or more. If a blank means no, "
            f"add --set data.blank_is_no={name}. If a value was taken for missing, list it under "
            "data.not_missing."
        )
    fix = "fedfair audits classifiers: cut a measurement into classes first."
    require_within(len(values), MAX_CLASSES, "values", where, fix)
    counts = np.bincount(codes[codes >= 0])

    if data.predicted is not None:
        chosen, why = label_index(data.predicted, values, cells.attrs.get(CODES, {})), ""
        if chosen < 0:
            hint = suggest(data.predicted, values)
            raise InputError(f"{where} never holds '{data.predicted}'. {hint}")
    elif len(values) > 2:
        _require_real_classes(cells, codes, values, origin)
        sizes = listed(f"{value} ({count:,})" for value, count in zip(values, counts, strict=True))
        notes.append(
            f"'{name}' has {len(values)} classes, so groups are compared by accuracy: {sizes}. "
            "To audit one class against the rest, set data.positive."
        )
        return Labels(codes.astype(np.int8), "", tuple(values), tuple(values))
    else:
        chosen, why = _usual_outcome(values, counts, cells, data)
    others = listed(value for at, value in enumerate(values) if at != chosen)
    notes.append(
        f"The model predicts {name} = {values[chosen]}{why} "
        f"({counts[chosen] / counts.sum():.0%} of rows), against {others} (data.positive)."
    )
    outcomes = recode(codes, np.arange(len(values)) == chosen).astype(np.int8)
    return Labels(outcomes, values[chosen], tuple(values))


def label_index(given: object, values: Sequence[str], codes: Mapping[str, str]) -> int:
    """Which of the label's values is meant, or -1. It may be given by its file's code for it."""
    (at,) = match([plain(given)], values)
    return (
        match([plain(codes[plain(given)])], values)[0] if at < 0 and plain(given) in codes else at
    )


def _usual_outcome(
    values: list[str], counts: Array, cells: pd.Series, data: Data
) -> tuple[int, str]:
    """Which of two values is predicted if no setting says, and why."""
    if len(named := [at for at, value in enumerate(values) if folded(value) in FAVOURABLE]) == 1:
        return named[0], ""
    zero, one = (label_index(code, values, cells.attrs.get(CODES, {})) for code in "01")
    if {zero, one} == {0, 1}:
        return one, ", which the file codes as 1"
    stated = [at for at, value in enumerate(values) if folded(value) not in NO]
    if cells.name in data.blank_is_no and len(stated) == 1:
        return stated[0], ""
    return int(counts.argmin()), ", as the rarer value"


def _require_real_classes(cells: pd.Series, codes: Array, values: list[str], origin: str) -> None:
    """A typing slip or a row of totals must not turn a yes-or-no audit into another kind."""
    counts = np.bincount(codes[codes >= 0])
    if len(values) > counts.sum() / 2:
        raise InputError(
            f"{origin}, column '{cells.name}': most of its values occur once, so they are not "
            "classes. Cut a measurement into classes first."
        )
    stray = np.flatnonzero(counts <= max(1, STRAY_SHARE * counts.sum()))
    if len(values) - len(stray) == 2:
        row = int(np.isin(codes, stray).argmax())
        raise InputError(
            f"{place(cells, row, origin)}: '{values[codes[row]]}' is a rare third value in a "
            "label that otherwise has two. Correct it, list it under data.missing, or name the "
            "outcome with data.positive."
        )
