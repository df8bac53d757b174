"""The made-up table that the tutorial starts from."""

from pathlib import Path

import pandas as pd
import pytest

from fedfair.data import example


def test_the_two_files_hold_different_patients_of_the_same_hospitals():
    example.main()
    first, second = map(pd.read_csv, ("patients.csv", "new_patients.csv"))
    assert pd.concat([first, second]).patient_id.is_unique
    assert first.hospital.equals(second.hospital)
    assert not first.readmitted.equals(second.readmitted)


@pytest.mark.parametrize("name", example.YEAR_OF_FILE)
def test_a_users_own_file_is_never_replaced(name):
    Path(name).write_text("mine")
    with pytest.raises(SystemExit, match=f"Error: {name} is here already"):
        example.main()
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]
