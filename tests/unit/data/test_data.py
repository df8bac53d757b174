"""Splitting and encoding rows, and reading a user's table."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import load, people

from fedfair import InputError
from fedfair.config.data import Split
from fedfair.data.rows import split_rows
from fedfair.data.schema import Column, Scaler, Schema

PAPER = Split(train=1, test=2, validation=2, max_rows=5000)


@given(st.integers(2, 12000), st.integers(0, 30), st.sampled_from([Split(), PAPER]))
def test_parts_are_disjoint_and_none_that_matters_is_empty(count, seed, split):
    parts = split_rows(count, split, "a", seed)
    rows = np.concatenate(list(parts.values()))
    assert len(set(rows)) == len(rows) >= min(count, split.max_rows or count) - 1
    assert len(parts["train"]) and len(parts["test"])


@given(st.integers(5, 3000))
def test_five_seeds_test_each_row_once(count):
    tested = np.concatenate([split_rows(count, Split(), "a", seed)["test"] for seed in range(5)])
    assert sorted(tested) == list(range(count))


@pytest.mark.parametrize(
    ("count", "sizes"), [(80000, [1000, 2000, 2000]), (3000, [600, 1200, 1200])]
)
def test_the_papers_split(count, sizes):
    assert [len(rows) for rows in split_rows(count, PAPER, "a", 3).values()] == sizes


@given(st.integers(0, 999), st.integers(0, 60))
def test_merged_sums_scale_like_scikit_learn(seed, cut):
    table = people((60, 5), seed)
    table["score"] += 1e9
    federation = load(table)
    schema, values = federation.schema, federation.parties["site-00"].values
    scaler = (schema.sums(values[:cut]) + schema.sums(values[cut:])).scaler()
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(table[["ward", "sex", "origin"]])
    raw = np.hstack([table[["score", "hours"]], one_hot])[:60]
    expected = StandardScaler().fit_transform(raw)
    np.testing.assert_allclose(schema.encode(values, scaler), expected, atol=1e-5)


@given(st.integers(0, 999))
def test_every_format_gives_the_same_federation(tmp_path_factory, seed):
    table, folder = people((20, 20), seed, names=["NA", "007"]), tmp_path_factory.mktemp("formats")
    table.loc[3, ["score", "sex"]] = None
    table.to_csv(folder / "t.csv", index=False)
    table.to_parquet(folder / "t.parquet")
    loaded = [load(each) for each in (table, folder / "t.csv", folder / "t.parquet")]
    assert len({federation.fingerprint() for federation in loaded}) == 1
    assert list(loaded[1].parties) == ["007", "NA"]
    assert loaded[1].parties["NA"].groups[3, 0] == -1


def spoiled(column, value):
    table = people().astype({column: object})
    table.loc[4, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (people(), {"label": "outcom"}, "no column 'outcom'. Did you mean 'outcome'"),
        (people(), {"sensitive": "sexx"}, "Did you mean 'sex'"),
        (people(), {"parties": "site-00,site-9"}, "has no party 'site-9'"),
        (people((50,)), {}, "two parties or more"),
        (spoiled("score", "high"), {}, "column 'score', data row 5: 'high' is not a finite number"),
        (spoiled("score", np.inf), {}, "'inf' is not a finite number"),
        (spoiled("site", None), {}, "data row 5: the party is missing"),
        (spoiled("site", "(all)"), {}, "kept for pooled figures"),
        (people().replace({"outcome": {0: "ill", 1: "well"}}), {"favourable": "wel"}, "'well'"),
        (Path("absent.csv"), {}, "no file at absent.csv"),
    ],
)
def test_bad_data_is_refused_with_its_cause(table, settings, message):
    with pytest.raises(InputError, match=message):
        load(table, **settings)


@given(st.integers(0, 999))
def test_encoding_is_scaling_the_one_hot_table(seed):
    rng = np.random.default_rng(seed)
    schema = Schema(
        (Column("ward", tuple("abc")), Column("age"), Column("sex", ("f", "m"))), (), "y", "1"
    )
    values = np.column_stack([rng.integers(0, 3, 30), rng.normal(size=30), rng.integers(0, 2, 30)])
    values[rng.random(values.shape) < 0.2] = np.nan
    table = np.hstack(
        [values[:, :1] == np.arange(3), values[:, 1:2], values[:, 2:] == np.arange(2)]
    )
    mean, scale = rng.normal(size=6), rng.uniform(0.1, 2, 6)
    expected = np.nan_to_num((table - mean) / scale).astype("f4")
    np.testing.assert_array_equal(schema.encode(values, Scaler(mean, scale)), expected)
