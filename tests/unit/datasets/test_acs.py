"""The census data: prepared, raw and downloaded."""

from pathlib import Path

import folktables
import numpy as np
import pandas as pd
import pytest

import fedfair
from fedfair.config.loading import resolve
from fedfair.datasets import acs
from fedfair.datasets.acs_tasks import RELP_OF_RELSHIPP, TASKS
from fedfair.datasets.sources import load_federation

STATES = {"VT": 50, "WY": 56}


@pytest.fixture(scope="module")
def prepared(real_data):
    table = pd.read_parquet(real_data / "acs" / "ACSIncome_2018.parquet")
    return table[table.ST.isin(STATES)].groupby("ST").head(300).reset_index(drop=True)


@pytest.fixture(scope="module")
def raw(real_data, prepared):
    """Prepared rows under the real header, with some that folktables filters out."""
    header = pd.read_csv(real_data / "acs" / "raw" / "psam_p47_2017_HEADER_ONLY.csv").columns
    files = {}
    for state, rows in prepared.groupby("ST"):
        rows = rows.assign(ST=STATES[state], PINCP=np.where(rows.label, 50001, 50000), PWGTP=9)
        extra = [rows.head(5).assign(AGEP=12), rows.head(5).assign(WKHP=None, COW=None)]
        files[state] = pd.concat([rows, *extra]).reindex(columns=header).to_csv(index=False)
    return files


def load(frame=None, **settings):
    overrides = {f"data.{key}": value for key, value in settings.items()}
    return load_federation(resolve("acs-income", overrides).data, frame)


def test_raw_files_give_what_folktables_gives(raw, prepared):
    Path("pums/2018/1-Year").mkdir(parents=True)
    for state, text in raw.items():
        Path(f"pums/2018/1-Year/psam_p{STATES[state]}.csv").write_text(text)
    source = folktables.ACSDataSource("2018", "1-Year", "person", root_dir="pums")
    features, labels, _ = folktables.ACSIncome.df_to_numpy(source.get_data(["VT", "WY"]))
    table = acs.read_raw_folder(Path("pums"))
    np.testing.assert_array_equal(table[folktables.ACSIncome.features], features)
    np.testing.assert_array_equal(table.label, labels)
    federation = load(path="pums")
    assert federation.fingerprint() == load(prepared).fingerprint()
    assert federation.schema.width == 54


def test_a_code_outside_the_fixed_encoding_is_refused(prepared):
    with pytest.raises(fedfair.InputError, match="column 'SEX', data row 1: '3'"):
        load(prepared.assign(SEX=3))


def test_the_codes_of_2019_map_to_those_of_2018_by_the_bureaus_own_labels(real_data):
    def labels(year, column):
        path = real_data / "acs" / "raw" / f"PUMS_Data_Dictionary_{year}.csv"
        book = pd.read_csv(path, names=range(7), dtype=str)
        rows = book[(book[0] == "VAL") & (book[1] == column)]
        return dict(zip(rows[4].astype(int), rows[6].str.lower(), strict=True))

    old, new = labels(2018, "RELP"), labels(2019, "RELSHIPP")
    assert RELP_OF_RELSHIPP.keys() == new.keys()
    renamed = {
        new[code]: old[was] for code, was in RELP_OF_RELSHIPP.items() if new[code] != old[was]
    }
    assert {name: was for name, was in renamed.items() if "-sex" in name} == {
        "opposite-sex husband/wife/spouse": "husband/wife",
        "same-sex husband/wife/spouse": "husband/wife",
        "opposite-sex unmarried partner": "unmarried partner",
        "same-sex unmarried partner": "unmarried partner",
    }
    assert [was for name, was in renamed.items() if "-sex" not in name] == ["housemate or roommate"]


@pytest.mark.parametrize("task", TASKS)
def test_a_2023_file_is_read(real_data, task):
    (path,) = (real_data / "acs" / "raw").glob("psam_p56_2023*")
    raw, table = pd.read_csv(path), acs.prepare(path, TASKS[task])
    assert set(table["ST"]) <= {"WY"}
    if task == "employment":
        assert list(table["RELP"]) == [RELP_OF_RELSHIPP[code] for code in raw["RELSHIPP"]]
        assert list(table["label"]) == list(raw["ESR"] == 1)
