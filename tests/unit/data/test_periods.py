"""Rows chosen by a date, a number or a value."""

from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair import InputError
from fedfair.data.periods import selected

DAYS = st.dates(date(1990, 1, 1), date(2030, 1, 1))
FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT23:59:59+02:00", "%d.%m.%Y", "%m/%d/%Y 13:05"]
FORMS += ["%d%b%Y", "%d-%b-%Y", "%B %d, %Y"]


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
    ],
)
def test_years_quarters_and_values(cells, selection, expected):
    assert chosen(cells, selection) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day first or the month first"),
        (["2024-01-05", "soon"], "'soon' is no date"),
    ],
)
def test_a_date_that_could_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        chosen(cells, "2024-02-01..")
