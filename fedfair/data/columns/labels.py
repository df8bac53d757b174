"""The label column as outcomes or classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.limits import MAX_CLASSES, require_within
from fedfair.base.text import listed, suggest
from fedfair.config.data import Data
from fedfair.data.columns.cells import UNKNOWN, YES, categorise, folded, match, place, plain, recode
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
    classes: tuple[str, ...] = ()


def read_labels(cells: pd.Series, data: Data, origin: str, notes: list[str]) -> Labels:
    name, where = cells.name, f"{origin}, column '{cells.name}'"
    absent = UNKNOWN - {folded(text) for text in data.not_missing}
    codes, values = categorise(cells, notes, name in data.keep_case, absent)
    if len(values) < 2:
        held = f"only '{values[0]}'" if values else "nothing"
        raise InputError(
            f"{where} holds {held}, and a label needs two values or more. If one was taken "
            "for missing, list it under data.not_missing."
        )
    fix = "fedfair audits classifiers: cut a measurement into classes first."
    require_within(len(values), MAX_CLASSES, "values", where, fix)
    counts = np.bincount(codes[codes >= 0])

    if data.predicted is not None:
        (chosen,), why = match([plain(data.predicted)], values), ""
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
        return Labels(codes.astype(np.int8), "", tuple(values))
    else:
        named = [at for at, value in enumerate(values) if folded(value) in FAVOURABLE]
        chosen = named[0] if len(named) == 1 else int(counts.argmin())
        why = "" if len(named) == 1 else ", as the rarer value"
    others = listed(value for at, value in enumerate(values) if at != chosen)
    notes.append(
        f"The model predicts {name} = {values[chosen]}{why} "
        f"({counts[chosen] / counts.sum():.0%} of rows), against {others} (data.positive)."
    )
    return Labels(recode(codes, np.arange(len(values)) == chosen).astype(np.int8), values[chosen])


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
