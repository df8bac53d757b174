"""Rows chosen by a date, a number or a value."""

from datetime import date
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair import InputError
from fedfair.config.data import Data
from fedfair.data.periods import selected
from fedfair.data.reading.files import read_table

DAYS = st.dates(date(1990, 1, 1), date(2030, 1, 1))
FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT23:59:59+02:00", "%d.%m.%Y", "%m/%d/%Y 13:05"]
FORMS += [
    "%d%b%Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%m/%d/%Y %I:%M %p",
    "%d%b%Y:%H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
]


def chosen(cells, selection):
    return list(selected(pd.Series(cells, name="when"), selection, "t.csv", needed=False))


@given(st.lists(DAYS, max_size=9), DAYS, DAYS, st.sampled_from(FORMS))
def test_a_range_holds_both_its_ends_however_dates_are_written(days, low, high, form):
    days = [*days, low, high, date(2001, 1, 31)]
    found = chosen([day.strftime(form) for day in days], f"{low}..{high}")
    assert found == [low <= day <= high for day in days]


@pytest.mark.parametrize(
    ("cells", "selection", "expected"),
    [
        ([1990, 1991, 1994, 1995, None], "1991..1994", [0, 1, 1, 0, 0]),
        (["2024-03-31", "2024-04-01", "2024-06-30", "2024-07-01"], "2024Q2", [0, 1, 1, 0]),
        (pd.to_datetime(["2023-12-31 23:00", "2024-01-01 00:00"]), "..2023", [1, 0]),
        (["Test ", "train", "holdout"], "test,holdout", [1, 0, 1]),
        ([0.0, 1.0], "1", [0, 1]),
        (["2023Q4", "2024Q1", "2024Q2"], "2024Q1..", [0, 1, 1]),
        (["2023-12", "2024-01"], "2024..", [0, 1]),
        ([202312, 202401, 202404], "2024..2024-03", [0, 1, 0]),
        ([202312.0, 202401.0, None], "202401..", [0, 1, 0]),
        (["Dec 2023", "2024m1", "Q2 2024", "07/2024"], "2024..2024Q2", [0, 1, 1, 0]),
        (["22-Feb-24", "01-APR-24 01.34.00.000000 PM", "31-Dec-99"], "2000..2024Q1", [1, 0, 0]),
        (["15/02/2024", "02/04/2024"], "01/04/2024..", [0, 1]),
        (["02/15/2024", "01/02/2024"], "01/04/2024..", [1, 0]),
        (["15/02/24", "02/04/24", "28/03/24"], "2024Q2..", [0, 1, 0]),
        ([202312312359, 202401010000], "20240101..", [0, 1]),
        (["2023-01-05T10", "2024-01-06 10:00 CET"], "2024", [0, 1]),
        ([2001, *range(3000, 3200)], "2001", [1] + [0] * 200),
        ([15122023, 1022024, 30042024], "01012024..31032024", [0, 1, 0]),
        (["20231231235900-0500", "20240101000000-0500"], "2024Q1", [0, 1]),
        ([1500, 2500, 2000], "2000..", [0, 1, 1]),
    ],
)
def test_years_quarters_and_values(cells, selection, expected):
    assert chosen(cells, selection) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day first or the month first"),
        (["2024-01-05", "soon"], "'soon' is no date"),
        (["2024Q1", "2024Q2"], "'2024Q1' is only partly in"),
        ([202402, 202413, 202403], "'202413' is no date"),
        (["Feb-24", "Mar-24"], "'Feb-24' is no date"),
    ],
)
def test_a_date_that_could_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        chosen(cells, "2024-02-01..")


@pytest.mark.parametrize(
    ("cells", "selection", "message"),
    [
        ([45000, 45382], "2024..", "numbers such as 45000, and the range is of dates"),
        ([45000, 45382], "..20240101", "the range is of dates"),
        (["2024-01-05", "2024-01-06", "soon"], "2024", "'soon' is no date"),
        ([760, 770], "..2024", "and the range is of dates"),
        (["2024-02-15", "2024-05-15"], "01/04/2024..", "or the range's, may have the day first"),
        (["2024-02-15"], "2024-02-30..", "cannot read the range"),
    ],
)
def test_a_range_that_could_be_misread_is_refused(cells, selection, message):
    with pytest.raises(InputError, match=message):
        chosen(cells, selection)


@pytest.mark.parametrize(
    ("kind", "form", "counts"),
    [
        ("dta", "%tm", [767, 768]),
        ("dta", "%tq", [255, 256]),
        ("dta", "%tw", [3327, 3328]),
        ("dta", "%th", [127, 128]),
        ("dta", "%tdDD/NN/CCYY", [23375, 23376]),
        ("dta", "%tcDDmonCCYY_HH:MM", [23376 * 86_400_000 - 1, 23376 * 86_400_000]),
        ("xport", "MONYY7", [23375, 23376]),
        ("xport", "DTDATE9", [23376 * 86_400 - 1, 23376 * 86_400]),
        ("sav", "MOYR8", [161150 * 86_400, 161151 * 86_400]),
    ],
)
def test_a_statistical_files_own_format_says_what_it_counts(kind, form, counts):
    """Each pair stands on both sides of New Year 2024."""
    table, path = (
        pd.DataFrame({"when": [*counts, None], "x": 1.0}),
        Path(f"t.{kind}".replace("xport", "xpt")),
    )
    getattr(pyreadstat, f"write_{kind}")(table, path, variable_format={"when": form})
    assert chosen(read_table(path)["when"], "2024..") == [False, True, False]
    assert list(read_table(path, Data(numeric="when"))["when"].isna()) == [False, False, True]


def test_a_stata_file_may_be_in_latin_1():
    pd.DataFrame({"site": ["Z\N{LATIN SMALL LETTER U WITH DIAERESIS}rich"]}).to_stata(
        "t.dta", version=114
    )
    assert read_table(Path("t.dta"), Data(encoding="latin-1")).site[0].encode() == b"Z\xc3\xbcrich"
