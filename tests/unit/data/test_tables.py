"""Users' tables as people really save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load, people

from fedfair import InputError
from fedfair.base import limits
from fedfair.config.data import Split
from fedfair.data.columns.numbers import parse
from fedfair.data.rows import split_rows


def clean(seed=0):
    table = people((40, 30, 30), seed, names=["NA", "007", "Zürich"])
    table["sex"] = table["sex"].map({"f": "Female", "m": "Male"})
    table["outcome"] = table["outcome"].map({0: "No", 1: "Yes"})
    table.loc[7, "score"] = np.nan
    return table


def respelled(table):
    """A few cells only, so that the commonest spelling stays."""
    table = table.copy()
    table.loc[::9, "sex"] = table["sex"][::9].str.upper()
    table.loc[1::9, "sex"] = table["sex"][1::9].str.lower() + " "
    table.loc[::7, "outcome"] = table["outcome"][::7].str.upper()
    return table


HABITS = {
    "bom": lambda text, mark: "\N{BYTE ORDER MARK}" + text,
    "crlf": lambda text, mark: text.replace("\n", "\r\n"),
    "empty rows": lambda text, mark: text.replace("\n007", f"\n\n{mark * 6}\n007", 1) + "\n\n",
    "title": lambda text, mark: "Readmissions, 2024\n\n" + text,
}


@given(
    st.integers(0, 99),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]),
    st.sampled_from(["", "?", "NA", "N/A"]),
    st.sets(st.sampled_from(list(HABITS))),
)
def test_a_messy_file_gives_the_clean_ones_rows(tmp_path_factory, seed, marks, missing, habits):
    text = respelled(clean(seed)).to_csv(
        index=False, sep=marks[0], decimal=marks[1], na_rep=missing
    )
    for name in reversed(HABITS):
        text = HABITS[name](text, marks[0]) if name in habits else text
    path = tmp_path_factory.mktemp("messy") / "table.csv"
    path.write_bytes(text.encode())
    assert load(path).fingerprint() == load(clean(seed)).fingerprint()


@given(st.floats(-1e9, 1e9), st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "")]))
def test_numbers_are_read_with_either_mark(number, marks):
    decimal, thousands = marks
    text = f"{number:,.2f}".translate(str.maketrans({".": decimal, ",": thousands}))
    assert parse(pd.Series([text]), decimal)[0] == float(f"{number:.2f}")


def test_a_workbook_and_a_folder_of_mixed_files_give_the_same_rows():
    table = clean()
    with pd.ExcelWriter("table.xlsx") as book:
        pd.DataFrame({"About": ["Readmissions"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=2)
    Path("sites").mkdir()
    own = {name: rows.drop(columns="site") for name, rows in table.groupby("site")}
    own["NA"].to_csv("sites/NA.csv", index=False, sep=";", decimal=",")
    own["007"].to_parquet("sites/007.parquet", index=False)
    own["Zürich"].rename(columns=str.title).to_excel("sites/Zürich.xlsx", index=False)
    loaded = load(table), load(Path("table.xlsx")), load(Path("sites"), party=None)
    assert len({each.fingerprint() for each in loaded}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'site,sex,origin,outcome,x\na,f,a,1,"1,234"\nb,m,b,0,"2,345"\n',
            "decimal mark or a thousands",
        ),
        (
            "site,sex,origin,outcome,x\na,f,a,1,1\nb,m,b,0,2,5\n",
            "data row 2: the header has 5 cells",
        ),
        ("site,sex,origin,outcome,x,x\na,f,a,1,1,1\nb,m,b,0,2,3\n", "two columns called 'x'"),
        ("site,sex,origin,outcome,x\na,f,a,1,1\nb,m,b,0,2\nTotal,,,1,3\n", "last row holds totals"),
        ("site,sex,origin,outcome\nZ\xfcrich,f,a,1\n", "name its encoding"),
        ("site,sex,origin,outcome\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_cause(text, message):
    Path("table.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        load(Path("table.csv"))


def test_each_decision_is_stated_and_can_be_set():
    table = clean()
    table["patient_id"], table["seen"] = table.index + 5000, "2024-03-01"
    table["grade"] = table.index % 3
    found = load(table)
    assert [c.name for c in found.schema.columns] == [
        "score",
        "hours",
        "ward",
        "sex",
        "origin",
        "grade",
    ]
    for said in (
        "identifiers or free text: patient_id",
        "times of day: seen",
        "outcome = Yes",
        "score (1)",
    ):
        assert said in " ".join(found.notes)
    chosen = load(table, categorical="grade", numeric="patient_id", drop="ward", favourable="no")
    widths = {column.name: column.width for column in chosen.schema.columns}
    assert widths == {"score": 1, "hours": 1, "sex": 2, "origin": 3, "patient_id": 1, "grade": 3}
    assert (chosen.parties["NA"].labels == 1 - found.parties["NA"].labels).all()


def test_hospital_habits_are_read_or_pointed_out():
    table = people()
    table["age"] = np.where(table.index % 30, (20 + table.index % 70).astype(str), "90+")
    table["icd9"], table["datekey"] = 250 + table.index % 4, 20220101 + table.index % 28
    table["hba1c"] = np.where(table.index % 10, 6 + table["hours"], -999)
    table.loc[table["site"] == "site-01", "score"] *= 88
    table.loc[table["site"] == "site-02", "hours"] = np.nan
    found = load(table)
    widths = {column.name: column.width for column in found.schema.columns}
    assert widths["icd9"] == 4 and "datekey" not in widths
    assert found.parties["site-00"].values[0, list(widths).index("age")] == 90
    for said in ("bound in age", "-999 in hba1c", "units of 'score'", "every row at: site-02"):
        assert said in " ".join(found.notes)


def test_two_spellings_of_a_party_are_refused():
    with pytest.raises(InputError, match="look like one party"):
        load(people(names=["St Mary", "St. Mary", "North"]))
    assert len(load(people(names=["1-11", "11-1", "111"])).parties) == 3


def test_bands_equal_pandas_cut():
    table = people()
    groups = load(table, sensitive="score", bands={"score": "45,55"}).parties["site-00"].groups
    expected = pd.cut(table["score"][:300], [0, 45, 55, 999], right=False, labels=False)
    np.testing.assert_array_equal(groups[:, 0], expected)


@given(st.integers(0, 99), st.integers(0, 7))
def test_a_patient_stays_on_one_side_even_across_parties(deal, seed):
    table = people((80, 60))
    table["patient"] = np.random.default_rng(deal).integers(70, size=len(table))
    sides = []
    for name, rows in load(table, unit="patient").parties.items():
        patients = table.loc[table["site"] == name, "patient"].to_numpy()
        for part, chosen in split_rows(len(patients), Split(), name, seed, rows.units).items():
            sides += [(patient, part) for patient in patients[chosen]]
    assert pd.DataFrame(sides).groupby(0)[1].nunique().max() == 1


def test_partitions_skew_what_they_name():
    table = people((6000,)).drop(columns="site")

    def rates(by, of):
        parties = load(table, party=None, partition={"by": by, "parties": 6}).parties.values()
        assert sum(len(rows.labels) for rows in parties) == len(table)
        return np.array([of(rows).mean() for rows in parties])

    labels, men = (lambda rows: rows.labels), (lambda rows: rows.groups[:, 0])
    assert rates("iid", labels).std() < 0.03 < 0.15 < rates("label", labels).std()
    assert rates("iid", men).std() < 0.03 < 0.15 < rates("attribute", men).std()
    lost = rates("iid", labels) - rates("planted", labels)
    assert lost[0] > 0.15 and not lost[1:].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(site=t.index), "parties, and the limit is 1,000"),
        (lambda t: t.assign(ward=(t.index % 1100).map("w{}".format)), "1,100 categories"),
        (lambda t: t.assign(outcome=t["score"]), "--above"),
        (
            lambda t: t.head(5).join(pd.DataFrame(columns=range(limits.MAX_COLUMNS))),
            "2,007 columns",
        ),
    ],
)
def test_a_table_beyond_the_limits_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        load(change(people((2000, 2000))))
