"""A table is written as pandas would write it."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fedfair.runs import tables

TEXT = st.text('ab ,"\né', max_size=4)
ROW = st.tuples(
    st.floats(),
    st.floats(width=32),
    st.none() | st.integers(-99, 99),
    st.none() | TEXT,
    st.booleans(),
    st.none() | st.dates(pd.Timestamp("2000").date(), pd.Timestamp("2030").date()),
)


@given(rows=st.lists(ROW, max_size=7))
def test_the_bytes_are_those_of_pandas(rows, tmp_path_factory):
    kinds = {"a": float, "b": np.float32, "c": "Int64", "d": "str", "e": bool, "f": "datetime64[s]"}
    table = pd.DataFrame(rows, columns=list(kinds), dtype=object).astype(kinds)
    table = table.assign(g=table["d"].astype("category"), h=table["a"].astype("Float64"))
    tables.write_table(path := tmp_path_factory.getbasetemp() / "written.csv", table)
    expected = table.to_csv(index=False, lineterminator="\n", float_format="%.10g")
    assert path.read_bytes() == expected.encode()


def test_a_long_table_is_written_whole(tmp_path):
    table = pd.DataFrame({"n": np.arange(2 * tables.WRITTEN_ROWS + 1) / 4})
    tables.write_table(tmp_path / "long.csv", table)
    pd.testing.assert_frame_equal(tables.read_table(tmp_path / "long.csv"), table)
