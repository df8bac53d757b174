"""Recognise a label that is an amount, such as days in hospital, and make it a yes or no."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.columns.cells import UNKNOWN, as_text, categorise, place
from fedfair.data.columns.encoding import column_values
from fedfair.data.columns.notation import as_numbers
from fedfair.data.columns.numbers import RANGE, approximate, parse
from fedfair.data.columns.personal import words
from fedfair.errors import InputError

ANSWERS = ("no", "yes")  # to whether the amount is above the one that is set
MOST_GRADES = 11  # a scale of 0 to 10 may be meant as classes
EVEN = 10  # of numbered classes, the commonest has at most this many times the rarest one's rows
AMOUNT = re.compile(
    r"\b(days?|hours?|weeks?|months?|years?|los|length|duration|time|age|costs?|charges?|price"
    r"|amount|income|salary|count|visits|admissions)\b"
)
CLASS = re.compile(r"\b(class|category|type|group|grade|stage|code|id|icd\d*|drg|digit)\b")
MEND = "Correct it, leave the cell empty, or list it under data.missing."


def require_no_amount(cells: pd.Series, data: Data, origin: str) -> None:
    """Refuse a user's label that is plainly an amount, unless a setting says what to make of it."""
    is_settled = data.columns or data.time or (data.above, data.predicted) != (None, None)
    if data.source != "table" or is_settled or cells.name in data.categorical:
        return
    codes, values = categorise(cells, [], absent=UNKNOWN)
    if _is_amount(str(cells.name), values, np.bincount(codes[codes >= 0])):
        raise InputError(
            f"{origin}, column '{cells.name}' is an amount, with {len(values):,} values. To "
            "predict whether it is above some number, give that with --above. If its values are "
            f"classes, add --set data.categorical={shlex.quote(str(cells.name))}."
        )


def _is_amount(heading: str, values: Sequence[str], counts: Array) -> bool:
    """Whether a label with these `values`, each held by `counts` rows, is plainly an amount."""
    texts = pd.Series(values, dtype=object)
    numbers = np.fmin(parse(texts), parse(texts, ","))
    known = np.isfinite(numbers)
    if len(values) < 3 or counts[known].sum() < 0.9 * counts.sum() or CLASS.search(words(heading)):
        return False
    if AMOUNT.search(words(heading)) or (len(values) > 5 and (numbers[known] % 1).any()):
        return True
    counted_off = numbers[known].min() in (0, 1) and np.ptp(numbers[known]) == len(values) - 1
    return len(values) > MOST_GRADES and not (counted_off and counts.max() <= EVEN * counts.min())


def are_above(frame: pd.DataFrame, data: Data, origin: str) -> Array:
    """Return, for each row, 1 if its label is above `data.above`, 0 if not, and -1 if blank.

    Raises:
        InputError: If a cell such as "5-24" could be on either side.
    """
    assert data.label and data.above is not None
    column, cells = as_numbers(frame, data.label, data, origin), frame[data.label]
    amounts = column_values(frame, [column], origin, MEND)[:, 0]
    above, written = amounts > data.above, (column.decimal, column.symbol)
    rough = np.flatnonzero(np.isfinite(amounts) & np.isnan(parse(cells, *written)))
    for text, rows in (
        as_text(cells.iloc[rough]).groupby(as_text(cells.iloc[rough])).indices.items()
    ):
        least, most = _ends(str(text), *written)
        if least <= data.above < most:
            raise InputError(
                f"{place(cells, rough[rows[0]], origin)}: '{text}' may be above {data.above:g} or "
                f"not. Choose another --above. {MEND}"
            )
        above[rough[rows]] = least > data.above
    return np.where(np.isnan(amounts), -1, above).astype(np.int8)


def _ends(text: str, decimal: str, symbol: str) -> tuple[float, float]:
    """The least and the most that a cell such as <5, 90+ or 5-24 allows."""
    text = text.replace(symbol, "").strip()
    if ends := re.match(RANGE, text):
        least, most = parse(pd.Series(ends.groups()), decimal)
        return least, most
    (bound,) = approximate(pd.Series([text]), decimal)
    if text.startswith(("<", "\N{LESS-THAN OR EQUAL TO}")):
        return -np.inf, bound
    if text.startswith(">") and not text.startswith(">="):
        return np.nextafter(bound, np.inf), np.inf
    is_least = text.startswith((">", "\N{GREATER-THAN OR EQUAL TO}")) or text.endswith("+")
    return bound, np.inf if is_least else bound
