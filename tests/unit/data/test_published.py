"""Files as registries and statistics packages publish them."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import load, people

from fedfair import InputError
from fedfair.base import limits
from fedfair.data.reading import files, packing

NAMES = list(people((1,)).columns)


def small(seed=0):
    return people((40, 30, 30), seed)


def zipped(content, *others):
    with zipfile.ZipFile("made.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/table.csv", "README.md", *others):
            archive.writestr(name, content)
    return Path("made.zip").read_bytes()


PACKERS = {
    "table.csv.gz": gzip.compress,
    "table.CSV.BZ2": bz2.compress,
    "table.tsv.xz": lzma.compress,
    "table.csv.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "table.zip": zipped,
    "table": bytes,
    "table.data": bytes,
    "download": gzip.compress,
}


@settings(max_examples=20)
@given(
    st.integers(0, 99),
    st.sampled_from(list(PACKERS)),
    st.sampled_from(",;\t "),
    st.sampled_from(["plain", "upper", "none", "row names", "doubled"]),
)
def test_however_it_is_packed_and_headed_a_table_gives_its_rows(seed, name, mark, header):
    table, own = small(seed), {}
    if header == "row names":  # as R's write.table
        text = table.rename(index=lambda at: str(at + 1)).to_csv(
            sep=mark, quoting=2, index_label=False
        )
    elif header == "doubled":
        text = table[[*NAMES, "score"]].to_csv(sep=mark, index=False)
    else:
        roles = {each: each.upper() for each in ("site", "sex", "outcome") if header == "upper"}
        text = table.rename(columns=roles).to_csv(sep=mark, index=False, header=header != "none")
        own = {"header": NAMES} if header == "none" else {}
    Path(name).write_bytes(PACKERS[name](text.encode()))
    assert load(Path(name), **own).fingerprint() == load(table).fingerprint()


def test_columns_lined_up_with_spaces_and_a_folder_of_packed_files_are_read():
    Path("table.dat").write_text(small().to_string(index=False))
    Path("sites").mkdir()
    for name, rows in small().groupby("site"):
        rows.drop(columns="site").to_csv(f"sites/{name}.csv.gz", index=False)
    loaded = load(small()), load(Path("table.dat")), load(Path("sites"), party=None)
    assert len({each.fingerprint() for each in loaded}) == 1


@pytest.mark.parametrize("suffix", ["dta", "sav", "dta.gz"])
def test_value_labels_are_read(suffix):
    table = small().assign(age=20.0 + np.arange(100) % 60)
    coded = table.assign(sex=table["sex"].map({"m": 1, "f": 2}))
    coded.loc[3, "age"], table.loc[3, "age"] = 98, np.nan
    labels = {"sex": {1: "m", 2: "f"}, "age": {98: "Refused", 79: "79 or older"}}
    write = pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_dta
    write(coded, "made", variable_value_labels=labels)
    content = Path("made").read_bytes()
    Path(f"t.{suffix}").write_bytes(gzip.compress(content) if "gz" in suffix else content)
    assert load(Path(f"t.{suffix}")).fingerprint() == load(table).fingerprint()


def test_a_sas_transport_file_is_read():
    pyreadstat.write_xport(small(), "table.xpt")
    found, expected = (load(each).parties["site-01"] for each in (Path("table.xpt"), small()))
    np.testing.assert_allclose(found.values, expected.values)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", lambda text: gzip.compress(text)[:-40], "Cannot read"),
        ("t.csv.xz", lambda text: text, "Cannot read"),
        ("t.zip", lambda text: zipped(text, "codes.csv"), "data/table.csv, codes.csv. Unpack"),
        ("t.dta", lambda text: text, "Cannot read"),
        ("t.json", lambda text: b"{}", "no kind of table"),
        ("t.data", lambda text: text.partition(b"\n")[2], "no header.*7 columns.*data.header="),
        ("t.csv", lambda text: text.replace(b"outcome", b"outcomes"), "Did you mean 'outcomes'"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(name, content, message):
    Path(name).write_bytes(content(small().to_csv(index=False).encode()))
    with pytest.raises(InputError, match=message):
        load(Path(name))


def test_the_limits_apply_to_what_is_held_before_any_is_loaded(monkeypatch):
    small().to_csv("table.csv.gz", index=False)
    Path("sites").mkdir()
    for name, rows in small().groupby("site"):
        rows.to_csv(f"sites/{name}.csv", index=False)
    monkeypatch.setitem(files.READERS, ".csv", None)
    monkeypatch.setattr(limits, "MAX_ROWS", 99)
    for path in ("table.csv.gz", "sites"):
        with pytest.raises(InputError, match="100 rows, and the limit is 99"):
            load(Path(path))
    monkeypatch.setattr(packing, "MAX_FILE_BYTES", 2 * Path("table.csv.gz").stat().st_size)
    with pytest.raises(InputError, match="holds more than the limit"):
        load(Path("table.csv.gz"))


def column(cells, name="extra", **own):
    found = load(small().assign(**{name: np.resize(cells, 100)}), **own)
    return found.schema.columns[-1], found.parties["site-00"].values[: len(cells), -1]


def test_clinical_codes_are_categories_and_a_slip_is_not():
    codes = ["428", "250.01", "414", "786", "V57", "E888"]
    assert column(codes)[0].categories == tuple(sorted(codes))
    assert column(["428", "414", "786"], "dx2")[0].width == 3
    with pytest.raises(InputError, match="'O12' is not a finite number"):
        column([*map(str, range(99)), "O12"])


def test_ranges_and_bounds_beside_numbers_are_numbers():
    cells = ["<20%", "20%-<30%", "50%-60%", "Exempt", "36", "37", "43", "44", "49"]
    np.testing.assert_array_equal(column(cells)[1], [20, 25, 55, np.nan, 36, 37, 43, 44, 49])
    np.testing.assert_array_equal(column(["1", "2", "3", "5 to 24"])[1], [1, 2, 3, 14.5])
    assert column(["25-34", "35-44", "<25", "8888"])[0].width == 4


def test_a_phrase_for_unknown_is_no_group():
    groups = ["White", "Asian unspecified", "Other/Unknown", "Declined"]
    unknown = ["Race Not Available", "UNKNOWN/NOT SPECIFIED", "Information not provided by mail"]
    table = small().assign(race=np.resize(groups + unknown, 100))
    assert load(table, sensitive="race").schema.attributes[0].groups == tuple(sorted(groups))
    kept = load(table, sensitive="race", not_missing=unknown[0])
    assert unknown[0] in kept.schema.attributes[0].groups


def test_rows_without_a_party_can_be_left_out():
    table = small()
    table.loc[[2, 50], "site"] = None, " "
    with pytest.raises(InputError, match=r"data row 3: the party is missing.*blank_party=drop"):
        load(table)
    assert (
        load(table, blank_party="drop").fingerprint() == load(small().drop([2, 50])).fingerprint()
    )


def test_one_message_lists_every_problem_with_its_setting():
    table = people().astype({"score": str, "hours": str})
    table.loc[4, "score"], table.loc[9, "hours"], table.loc[11, "site"] = "high", "5%", None
    table["outcome"] = 1
    with pytest.raises(InputError) as refused:
        load(table, drop="wardd")
    heading, *lines = str(refused.value).splitlines()
    assert heading == "There are 5 problems:"
    for subject, fix in {
        "'wardd'": "Did you mean 'ward'",
        "'score', data row 5": "data.missing",
        "'hours'": "data.categorical",
        "'site', data row 12": "data.blank_party",
        "'outcome'": "data.not_missing",
    }.items():
        assert any(subject in line and fix in line for line in lines)
