"""Reads the dates in Stata, SPSS and SAS files.

These store a date as a count from a starting day. Only the column's display format says whether it
counts days, seconds or months.
"""

import re

import numpy as np
import pandas as pd

from fedfair.data.columns.cells import TEXT

SAS_DAYS = (
    "date|day|ddmmyy.?|mmddyy.?|yymmdd.?|mmyy.?|yymm.?|yymon|monyy|month|monname|year|yyq.{0,2}|qtr"
    "|weekdat[ex]|worddat[ex]|julian|[be]8601da|is8601da|nldate[a-z]*|eurdfd[de]"
)
SAS_SECONDS = (
    "datetime|dateampm|mdyampm|dt(date|monyy|wkdatx|year|yyqc)|[be]8601d[ntzx]|is8601d[ntz]"
    "|nldatm[a-z]*"
)
SPSS_SECONDS = "[aejs]?date|qyr|moyr|wkyr|datetime|ymdhms"
STATA_1960 = np.datetime64("1960-01")
DAY, SECOND = np.timedelta64(1, "D"), np.timedelta64(1, "s")

# By kind of file: a pattern of formats, the start of the count, and its unit.
SAS = ((SAS_DAYS, "1960-01-01", DAY), (SAS_SECONDS, "1960-01-01", SECOND))
SPSS = ((SPSS_SECONDS, "1582-10-14", SECOND),)
STATA = (("%-?t?d.*", "1960-01-01", DAY), ("%-?tc.*", "1960-01-01", np.timedelta64(1, "ms")))
COUNTS = {".dta": STATA, ".sas7bdat": SAS, ".xpt": SAS, ".sav": SPSS, ".zsav": SPSS, ".por": SPSS}


def as_dates(counts: pd.Series, form: str, kind: str) -> pd.Series:
    """Text such as 2024-03-31, 2024-03 or 2024Q1, if `form` is a date's in that `kind` of file.

    Any other column comes back as it is. pyreadstat converts only the commonest formats.
    """
    steps = np.floor(counts.fillna(0).to_numpy(float)).clip(-(2**60), 2**60).astype(np.int64)
    texts = _stata_periods(steps, form) if kind == ".dta" else None
    for pattern, start, unit in COUNTS[kind]:
        if re.fullmatch(rf"(?:{pattern})[\d.]*", form, re.IGNORECASE):
            texts = (np.datetime64(start) + steps * unit).astype(str)
    return counts if texts is None else pd.Series(texts, counts.index, TEXT).mask(counts.isna())


def _stata_periods(steps: np.ndarray, form: str) -> np.ndarray | None:
    """Stata counts weeks, months, quarters and half years from 1960, with 52 weeks to a year."""
    match re.sub(r"^%-?t(.).*", r"\1", form):
        case "m":
            return (STATA_1960 + steps).astype(str)
        case "q":
            return np.array([f"{1960 + each // 4}Q{each % 4 + 1}" for each in steps.tolist()])
        case "h":
            return (STATA_1960 + 6 * steps).astype("datetime64[D]").astype(str)
        case "w":
            years = (STATA_1960 + 12 * (steps // 52)).astype("datetime64[D]")
            return (years + 7 * (steps % 52)).astype(str)
    return None
