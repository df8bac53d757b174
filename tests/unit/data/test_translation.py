"""A table's own headings, codes and units, and the ranges that a study declares."""

from fractions import Fraction
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load, people

from fedfair import InputError
from fedfair.config.data import Data
from fedfair.config.loading import parse_assignments, resolve
from fedfair.data.columns.by_cell import CellReader
from fedfair.data.flaws.scales import other_scales
from fedfair.data.reading.files import read_table, trimmed
from fedfair.data.schema import Column, Schema
from fedfair.protocol.magnitudes import Magnitudes

CODES = ["1", "2", "3", "x", "Y"]
RANGE = {"score": {"unit": "mmHg", "range": "5,95"}}


def read(frame, **settings):
    return trimmed(frame.assign(other="kept"), Data(**settings), "t", [])


@given(st.permutations(CODES), st.lists(st.sampled_from([*CODES, "z", None]), min_size=1))
def test_all_codes_change_at_once_and_the_others_stay(targets, cells):
    codes = dict(zip(CODES, targets, strict=True))
    found = read(pd.DataFrame({"a": cells}), recode={"a": codes})["a"]
    assert [None if pd.isna(each) else each for each in found] == [codes.get(c, c) for c in cells]


@given(
    st.lists(st.integers(1, 5000), min_size=1),
    st.sampled_from(["1/12", "7.5", "1000", "0.1"]),
    st.sampled_from([".", ","]),
)
def test_a_factor_gives_the_same_numbers_by_column_and_by_cell(tenths, factor, mark):
    cells = pd.Series([f"{each // 10}{mark}{each % 10}" for each in tenths], name="a")
    exact = [float(Fraction(each, 10) * Fraction(factor)) for each in tenths]
    settings = {"factor": {"a": factor}, "decimal": "point" if mark == "." else "comma"}
    by_cell = CellReader(Data(**settings)).tidied(cells, Column("a"))
    np.testing.assert_allclose(by_cell, exact, rtol=1e-11)
    np.testing.assert_array_equal(read(cells.to_frame(), **settings)["a"], by_cell)


def test_months_fall_in_the_band_of_their_years_and_codes_for_missing_are_not_converted():
    table = people().assign(age=lambda t: 780 + 12 * (t.index % 7 - 3))
    table.loc[::10, "hours"], table.loc[::7, "score"] = -999, 77
    factors = {"age": "1/12", "hours": 2, "score": 3}
    found = load(table, sensitive="age", bands={"age": 65}, factor=factors, missing=[77])
    rows, own = found.parties["site-00"], table[:300]
    assert (rows.groups[:, 0] == (own["age"] >= 780)).all()
    np.testing.assert_allclose(rows.values[:, 0], 3 * own["score"].mask(own["score"] == 77))
    np.testing.assert_allclose(rows.values[:, 1], 2 * own["hours"].mask(own["hours"] == -999))


def test_headings_may_swap_have_dots_and_stand_below_a_title():
    Path("t.csv").write_text("Export,of,March\nOS.time,B ,a\n1,x,y\n2,x,y\n")
    typed = ["data.rename.OS.time=label", "data.rename.b=a", "data.rename.a=b", "data.label=label"]
    data = resolve(None, parse_assignments(typed)).data
    assert read_table(Path("t.csv"), data).iloc[0].to_dict() == {"label": "1", "a": "x", "b": "y"}


def test_a_labelled_column_of_a_statistical_file_is_converted_by_its_numbers():
    labels = {"RR": {16.0: "normal", 20.0: "high"}}
    pyreadstat.write_sav(pd.DataFrame({"RR": [16.0, 20.0]}), "t.sav", variable_value_labels=labels)
    data = Data(rename={"RR": "bp"}, factor={"bp": 7.5})
    assert list(read_table(Path("t.sav"), data)["bp"]) == [120, 150]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"data.rename.scoer": "x"}, "data.rename: .* no column 'scoer'. Did you mean 'score'"),
        ({"data.rename.score": "hours"}, "two columns called 'hours'"),
        ({"data.factor.hors": 2}, "data.factor: .* no column 'hors'"),
        ({"data.factor.ward": 2}, "data.factor needs numbers"),
        ({"data.factor.score": "7,5"}, "such as 7.5, or 1/12"),
        ({"data.factor.score": "0"}, "greater than 0"),
        ({"data.recode.sex": {"": "f"}}, "blank_is_no"),
        ({"data.quantities.score.range": "9,1"}, "the least and then the most"),
        ({"data.quantities.scor.range": "1,9"}, "no column 'scor'"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(settings, fault):
    with pytest.raises(InputError, match=fault):
        load(people(), **resolve(None, settings).data.model_dump(exclude_unset=True))


def test_a_few_numbers_out_of_range_are_missing_and_a_partys_worth_is_refused():
    table = people((3000, 3000, 40))
    table.loc[:2, "score"], table.loc[100:400, "score"] = 2, -999
    found = load(table, quantities=RANGE)
    assert np.isnan(found.parties["site-00"].values[:, 0]).sum() == 304
    table.loc[table["site"] == "site-02", "score"] /= 20
    with pytest.raises(InputError, match=r"'score' at site-02: .* cannot be 5 to 95 mmHg"):
        load(table, quantities=RANGE)


def test_cells_that_name_another_unit_need_a_factor():
    table = people().assign(score=lambda t: t["score"].astype(str) + " kPa")
    with pytest.raises(InputError, match="is in kPa, and not in mmHg"):
        load(table, quantities=RANGE)
    assert load(table, quantities=RANGE, factor={"score": 1.01}).schema.columns[0].name == "score"


def stopping(sites):
    """Of each site's numbers, whether it finds them to be on another scale."""
    schema, columns = Schema((Column("x"),), (), "y", "1"), [own[:, None] for own in sites]
    usual = reduce(add, (Magnitudes.of(own, schema, 10) for own in columns)).scaler()
    return [bool(other_scales(own, schema, usual, Data(), "")) for own in columns]


@given(
    st.lists(st.integers(100, 5000), min_size=3, max_size=12),
    st.sampled_from([1, 1.3, 7.5, 1 / 7.5, 18, 88, 1 / 1000]),
    st.integers(0, 10**6),
)
def test_only_the_site_on_another_scale_finds_that_it_is(sizes, factor, seed):
    rng = np.random.default_rng(seed)
    odd, *usual = (rng.lognormal(5 + rng.normal(0, 0.03), 0.2, size) for size in sizes)
    assert stopping([factor * odd, *usual]) == [not 0.5 < factor < 2, *[False] * len(usual)]


def test_no_hospital_of_the_real_tables_is_on_another_scale(real_data):
    tables = {"stroke/stroke.csv": "COUNTRY", "tcga/brca.csv": "region"}
    tables[next(real_data.glob("eicu/pat*")).relative_to(real_data)] = "hospitalid"
    for path, party in tables.items():
        table = pd.read_csv(real_data / path)
        numbers = table.drop(columns=party).select_dtypes("number").filter(regex="^(?!.*id$)")
        for name, cells in numbers.loc[:, numbers.nunique() > 2].items():
            sites = [own.to_numpy(float) for _, own in cells.groupby(table[party])]
            assert not any(stopping(sites)), name


def test_a_site_that_fills_a_column_with_zeros_stops_nobody():
    usual = list(np.random.default_rng(0).lognormal(5, 0.2, (2, 300)))
    assert not any(stopping([*usual, *np.zeros((3, 300))]))
