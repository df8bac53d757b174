"""Tables on disk."""

import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fedfair.runs.tables import read_table, write_table

NAMES = st.sampled_from(["NA", "007", "nan", "true", "=1+1", "'=x", "-1", "@a", 'a,"b"\nc', "é"])


@given(st.lists(NAMES | st.text("ab='+-, 1", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(names):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write_table(path, pd.DataFrame({"party": names, "benefit": -0.5}))
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)
        assert not cells.party.str.startswith(tuple("=+-@")).any()
        assert read_table(path).to_dict("list") == {"party": names, "benefit": [-0.5] * len(names)}
        assert list(read_table(path, party=names[0]).party) == [names[0]] * names.count(names[0])
