"""Numbers such as -1 and -999 that a table may have in place of a blank."""

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.columns.numbers import parse
from fedfair.data.flaws.extremes import NINES

SMALL_CODES = (-1, -2, -3, -4, -7, -8, -9)  # a survey's reasons for having no answer


def stand_ins(numbers: Array, data: Data) -> list[float]:
    """List a column's values that look like codes for missing, except `data.not_missing`.

    Those are small negative codes in a column with no other negative value, and runs of nines far
    beyond every other value.
    """
    values = np.unique(numbers[~np.isnan(numbers)])
    ordinary = values[~np.isin(values, (*NINES, *SMALL_CODES))]
    if len(ordinary) < 2:
        return []
    far = np.isin(values, NINES) & (np.abs(values) > 2 * np.abs(ordinary).max())
    small = np.isin(values, SMALL_CODES)
    # A scale that truly runs below 0, through -1 and -2, is no list of codes.
    runs_on = ordinary.min() < 0 or {-1, -2} <= {*values[small]}
    found = values[far | (small & (not runs_on))]
    return found[~np.isin(found, parse(pd.Series(data.not_missing)))].tolist()
