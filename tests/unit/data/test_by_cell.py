"""Under a budget, each cell is read, and each row is chosen and split, by itself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.config.data import Data, Split
from fedfair.data.columns.by_cell import CellReader
from fedfair.data.periods import selected, selected_by_cell
from fedfair.data.rows import split_by_lot
from fedfair.data.schema import Column

USUAL = "1|1,5|1.5|1,234|$3|5 mg|<5|1e999|nan||y|T|no|Yes|f|female|2024-03-31|03/04/2024|1992"
USUAL += "|2024-03-31T10:00+05:00|Mar 2024 EST|9999-12-31|20240331|31 Dec 9999"
USUAL += "|2024-03-31 10:00:00.123456789"
CELLS = st.lists(st.sampled_from(USUAL.split("|")) | st.text(max_size=6), min_size=1, max_size=5)
COLUMNS = [Column("x"), Column("x", ("No", "Yes")), Column("x", ("Female", "Male"))]


def cells(texts):
    return pd.Series(texts, dtype="string[pyarrow]", name="x")


@pytest.mark.parametrize("column", COLUMNS, ids=lambda each: str(each.categories))
@given(CELLS)
def test_a_cell_reads_the_same_alone_as_among_any_others(column, texts):
    reader = CellReader(Data())
    alone = pd.concat([reader.tidied(cells([each]), column) for each in texts], ignore_index=True)
    pd.testing.assert_series_equal(reader.tidied(cells(texts), column), alone)


@pytest.mark.parametrize("selection", ["1991..1994", "2024-03-15..", "..2024Q1", "2024", "y,no"])
@given(CELLS)
def test_a_row_is_chosen_the_same_alone_as_among_any_others(selection, texts):
    alone = [selected_by_cell(cells([each]), selection)[0] for each in texts]
    np.testing.assert_array_equal(selected_by_cell(cells(texts), selection), alone)


@pytest.mark.parametrize(
    ("texts", "selection"),
    [
        (["1990", "1991", "1994", "1995", ""], "1991..1994"),
        (["2024-03-31", "2024-04-01", "Mar 2024", "13/04/2024"], "..2024Q1"),
        (["20240331", "20250101"], "2024"),
        (["a", "B", "c"], "a,b"),
    ],
)
def test_clear_cells_are_chosen_as_without_a_budget(texts, selection):
    expected = selected(cells(texts), selection, "")
    assert selected_by_cell(cells(texts), selection).tolist() == expected.tolist()


def test_numbers_are_read_with_the_sites_own_mark_and_the_others_are_listed():
    reader = CellReader(Data(decimal="comma"))
    found = reader.tidied(cells(["1,5", "€ 1.200", "7 mg", "n/a", "high"]), Column("x"))
    np.testing.assert_array_equal(found, [1.5, 1200, 7, np.nan, np.nan])
    assert len(reader.unread) == 1 and "data row 5: 'high' is read as missing" in reader.unread[0]


def test_lots_split_in_the_shares_asked_and_as_folds_whichever_rows_are_there():
    lots = pd.util.hash_array(np.arange(20_000))
    folds = [split_by_lot(lots, Split(), "a", seed) for seed in range(5)]
    assert sorted(np.concatenate([each["test"] for each in folds])) == list(range(20_000))
    assert len(folds[0]["train"]) == pytest.approx(12_000, abs=250)
    fewer = split_by_lot(lots[1:], Split(), "a", 0)["test"]
    assert set(fewer + 1) == set(folds[0]["test"]) - {0}


def test_a_far_year_beside_nanoseconds_deselects_nobody():
    texts = cells(["2024-03-31 10:00:00.123456789", "31 Dec 9999", "2020-01-01"])
    assert selected_by_cell(texts, "2024-03-15..2025").tolist() == [1, 0, 0]
