"""Numbers that are not in the unit, or not in the range, that `data.quantities` declares."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.config.translation import Quantity
from fedfair.data.columns.cells import folded
from fedfair.data.columns.encoding import read_cells, require_columns
from fedfair.data.columns.notation import as_numbers
from fedfair.data.flaws.extremes import NINES, STRAY_CELLS, STRAY_SHARE
from fedfair.errors import InputError

MEND = "If it is in another unit, convert it with data.factor.{}. Or else correct those cells."


class Ranged(NamedTuple):
    """A table whose few out-of-range numbers are made missing, with errors for worse columns."""

    frame: pd.DataFrame
    faults: dict[str, str]


def within_ranges(frame: pd.DataFrame, data: Data, origin: str, notes: list[str]) -> Ranged:
    """Check each column of `data.quantities` against its declared unit and range.

    A few numbers out of range are taken as slips, and become missing. If there are more, or the
    unit is wrong, the column gets an error message in `faults`.
    """
    frame, faults = frame.copy(deep=False), {}
    # A declared column that the table lacks is named with the others that differ.
    require_columns(frame, [name for name in data.quantities if name not in data.columns], origin)
    for name in (name for name in data.quantities if name in frame.columns):
        try:
            frame[name] = _without_strays(frame, name, data, origin, notes)
        except InputError as error:
            faults[name] = str(error)
    return Ranged(frame, faults)


def outside(numbers: Array, quantity: Quantity | None) -> Array:
    """Mark the numbers that are outside the quantity's range. A missing one is not marked."""
    low, high = (quantity and quantity.range) or (-np.inf, np.inf)
    return (numbers < low) | (numbers > high)


def _without_strays(
    frame: pd.DataFrame, name: str, data: Data, origin: str, notes: list[str]
) -> pd.Series:
    column, quantity = as_numbers(frame, name, data, origin), data.quantities[name]
    where, mend = f"{origin}, column '{name}'", MEND.format(name)
    if column.symbol and quantity.unit and folded(column.symbol) != folded(quantity.unit):
        raise InputError(f"{where} is in {column.symbol}, and not in {quantity.unit}. {mend}")
    numbers = read_cells(frame[name], column)[0]
    if not (stray := outside(numbers, quantity)).any():
        return frame[name]
    parties = frame[data.party].to_numpy() if data.party in frame.columns else np.zeros(len(frame))
    # A code such as -999 says nothing of the unit, however many cells have it.
    telling = ~np.isnan(numbers) & ~(stray & np.isin(numbers, NINES) & (np.abs(numbers) > 99))
    counts = pd.Series(stray[telling]).groupby(parties[telling]).agg(["sum", "size"])
    allowed = np.maximum(STRAY_SHARE * counts["size"], np.minimum(STRAY_CELLS, counts["size"] // 2))
    said = f"{numbers[stray].min():g} to {numbers[stray].max():g}"
    if len(odd := counts.index[counts["sum"] > allowed]):
        raise InputError(
            f"{where}{f' at {listed(odd)}' * (data.party in frame.columns)}: "
            f"{counted(stray.sum(), 'number')}, from {said}, cannot be {quantity.in_words()}. "
            + mend
        )
    notes.append(
        f"Read as missing, for not being {quantity.in_words()}: {counted(stray.sum(), 'cell')} of "
        f"{name}, from {said} (data.quantities)."
    )
    return frame[name].mask(stray)
