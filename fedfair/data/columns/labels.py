"""Reads the label column: as an outcome that a row has or lacks, or as several classes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import UNSET, UnsetType

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_CLASSES, require_within
from fedfair.base.text import in_prose, listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.amounts import ANSWERS, are_above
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
from fedfair.data.columns.personal import words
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
CENSORED = re.compile(r"\b(cens|cnsr)")  # under such a heading, 1 may mean that there was no event
UNEVENTFUL = re.compile(r"(\d:)?(alive|living|survived|censored|no event|(event|disease)[ -]?free)")


class Labels(NamedTuple):
    """A label column once it is read.

    `favourable` is the value that the model predicts, whether good or bad. If the label is audited
    as more than two `classes`, it is empty.
    """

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
        """Return the label's own spelling of `given`, or None if that is none of its values."""
        at = label_index(given, self.values, self.codes)
        return self.values[at] if at >= 0 else None

    def stated_for(self, score: str, data: Data) -> str | None:
        """Return the label's value that `data.rises_with` names for a score, or None if unset."""
        if (given := data.rises_with.get(score)) is None:
            return None
        if (value := self.value(given)) is not None:
            return value
        hint = suggest(given, self.values)
        raise InputError(f"data.rises_with.{score}: '{self.schema.label}' has no '{given}'. {hint}")


def read_labels(cells: pd.Series, data: Data, origin: str, notes: list[str]) -> Labels:
    """Read a label whose values are not declared, and decide which value is predicted.

    The settings decide if they name one. Otherwise, of two values, it is one such as "yes" or 1, or
    else the rarer. More than two values are classes.
    """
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
    counts = np.bincount(codes[codes >= 0])
    fix = "If it is an amount, make a yes or no of it with --above."
    require_within(len(values), MAX_CLASSES, "values", where, fix)
    if data.time:
        chosen = event_index(values, cells.attrs.get(CODES, {}), data, where)
        outcomes = recode(codes, np.arange(len(values)) == chosen).astype(np.int8)
        return Labels(outcomes, values[chosen], tuple(values))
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
        f"({counts[chosen] / counts.sum():.0%} of {unweighted_rows(data)}), against {others} "
        "(data.positive)."
    )
    outcomes = recode(codes, np.arange(len(values)) == chosen).astype(np.int8)
    return Labels(outcomes, values[chosen], tuple(values))


def unweighted_rows(data: Data) -> str:
    """Return the words for what a note's share is of: "rows", or "rows, before weighting"."""
    return "rows" + ", before weighting" * bool(data.weight)


def amount_labels(frame: pd.DataFrame, data: Data, origin: str) -> Labels:
    """Read a label that is an amount as yes or no, by whether it is above `data.above`."""
    above, predicted = are_above(frame, data, origin), predicted_answer(data)
    codes = recode(above, [each == predicted for each in ANSWERS]).astype(np.int8)
    return Labels(codes, predicted, ANSWERS)


def predicted_answer(data: Data) -> str:
    """Return which answer is predicted under `data.above`: "yes", as by default, or "no"."""
    if (at := label_index(data.predicted or "yes", ANSWERS, {})) < 0:
        raise InputError(
            f"With --above the label is yes or no, so '{data.predicted}' cannot be its predicted "
            "value. Write yes, for an amount that is above, or no."
        )
    return ANSWERS[at]


def event_index(values: Sequence[str], codes: Mapping[str, str], data: Data, where: str) -> int:
    """Return the index of the value that is the event, for a label with a follow-up time.

    The rarer value is not assumed, since most people may have had the event. `codes` maps a
    statistical file's codes to values, and `where` starts any error's message.
    """
    named = {given: label_index(given, values, codes) for given in data.competing}
    if data.predicted is not None:
        named[data.predicted] = label_index(data.predicted, values, codes)
    for given in (given for given, at in named.items() if at < 0):
        raise InputError(f"{where} never holds '{given}'. {suggest(given, values)}")
    competing = {named[given] for given in data.competing}
    rest = [at for at in range(len(values)) if at not in competing]
    if len(rest) > 2:
        raise InputError(
            f"{where} has {in_prose(values)}. With --time, one value is the event, and one says "
            "that follow-up ended with none. Name any event that rules out the first with "
            "--competing, or merge values with data.recode."
        )
    event = -1 if data.predicted is None else named[data.predicted]
    if event < 0 and not CENSORED.search(words(data.label)):
        event = _yes_among(rest, values, codes)
    if event not in rest:
        choices = listed((values[at] for at in rest), last=" or ")
        raise InputError(
            f"{where}: say which value is the event, with --set data.positive=VALUE. It is "
            f"{choices or 'none of those under --competing'}."
        )
    if _says_no_event(values[event], data):
        raise InputError(
            f"{where}: '{values[event]}' reads as no event. With --time the predicted value is the "
            "event, and the other marks people who were lost. Name the event, as with --set "
            "data.adverse=VALUE. If this one truly is the event, rename it with data.recode."
        )
    return event


def _says_no_event(value: str, data: Data) -> bool:
    """Leaving alive may be the event where death competes with it."""
    is_no = folded(value) in NO and not CENSORED.search(words(data.label))
    return is_no or bool(UNEVENTFUL.fullmatch(folded(value)) and not data.competing)


def _yes_among(places: list[int], values: Sequence[str], codes: Mapping[str, str]) -> int:
    """Of two of a label's values, the one that is 1 or yes, if the other is 0 or no. Else -1."""
    no, yes = (label_index(code, [values[at] for at in places], codes) for code in "01")
    return places[yes] if min(no, yes) >= 0 else -1


def derived_outcome(data: Data, predicted: str) -> str | UnsetType:
    """Word an outcome that is more than one value of the label, such as "days above 7".

    It is `UNSET` unless there is a horizon or `data.above`.
    """
    if data.time:
        return f"{data.label} = {predicted} by {data.time} = {data.horizon:.12g}"
    if data.above is None:
        return UNSET
    return f"{data.label} {'above' if predicted == ANSWERS[1] else 'up to'} {data.above:.12g}"


def label_index(given: object, values: Sequence[str], codes: Mapping[str, str]) -> int:
    """Find `given` among the label's values, or by a file's code for one. -1 if it is neither."""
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
            "classes. If it is an amount, make a yes or no of it with --above."
        )
    stray = np.flatnonzero(counts <= max(1, STRAY_SHARE * counts.sum()))
    if len(values) - len(stray) == 2:
        row = int(np.isin(codes, stray).argmax())
        raise InputError(
            f"{place(cells, row, origin)}: '{values[codes[row]]}' is a rare third value in a "
            "label that otherwise has two. Correct it, list it under data.missing, or name the "
            "outcome with data.positive."
        )
