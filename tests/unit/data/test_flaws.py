"""Flaws that would change the answer, and honest tables that only look like them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import load, people

from fedfair import InputError
from fedfair.config.data import Data, Split
from fedfair.config.experiment import Experiment
from fedfair.data.flaws.extremes import absurd
from fedfair.data.rows import split_rows
from fedfair.datasets.site import site_table

ROWS = 960


def rng(seed=7):
    return np.random.default_rng(seed)


def inputs(found):
    return [column.name for column in found.schema.columns]


def said(found):
    return " ".join(found.notes)


def flipped(labels, share):
    return labels ^ (rng().random(len(labels)) < share)


LEAKS = {
    "a copy with slips": lambda t: flipped(t.outcome, 0.02),
    "blank without the event": lambda t: pd.Series(rng().choice(["a", "b"], ROWS)).where(
        t.outcome > 0
    ),
    "days to the event": lambda t: pd.Series(rng().integers(1, 300, ROWS)).where(t.outcome > 0),
    "zero without the event": lambda t: t.outcome * rng().lognormal(5, 1, ROWS),
    "the label's own measurement": lambda t: t.outcome + rng().random(ROWS),
    "recorded at one party": lambda t: t.outcome.where(t.site == "site-01"),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_label_away_is_left_out(kind):
    table = people().assign(later=LEAKS[kind])
    found = load(table)
    assert found.fingerprint() == load(people()).fingerprint()
    assert "giving the label away: later" in said(found)
    keep = "categorical" if kind == "blank without the event" else "numeric"
    assert "later" in inputs(load(table, **{keep: "later"}))


def test_a_rare_outcome_neither_hides_a_leak_nor_makes_one():
    table = people((2000, 2000))
    table["outcome"] = (table["score"] + rng().normal(0, 5, len(table)) > 71).astype(int)
    found = load(table.assign(autopsy=table["outcome"], never=0))
    assert table["outcome"].mean() < 0.05
    assert inputs(found) == ["score", "hours", "ward", "sex", "origin", "never"]


@pytest.mark.parametrize(
    "honest",
    [
        lambda t: 2.8 * t.outcome + rng().normal(size=ROWS),  # an AUROC of 0.98
        lambda t: flipped(t.outcome, 0.08),
        lambda t: [f"c{at}" for at in rng().integers(300, size=ROWS)],
    ],
)
def test_a_strong_or_many_valued_predictor_stays(honest):
    assert "marker" in inputs(load(people().assign(marker=honest)))


@pytest.mark.parametrize("cells", [[9999999], [-99999], [1e300], [8000, 9999999], [-999] * 150])
def test_absurd_cells_are_as_if_blank(cells):
    table, blank = people(), people()
    rows = np.arange(len(cells)) * 6 + 3
    table.loc[rows, "score"], blank.loc[rows, "score"] = cells, np.nan
    bands = {"sensitive": "sex,score", "bands": {"score": "50"}}
    found = load(table, **bands)
    assert found.fingerprint() == load(blank, **bands).fingerprint()
    assert f"in score ({'data row 4' if len(cells) == 1 else f'{len(cells)} cells'})" in said(found)
    assert load(table, keep_extreme="score").parties["site-00"].values[3, 0] == cells[0]


def test_a_flag_with_an_absurd_cell_is_still_a_flag():
    table = people().assign(flag=np.arange(ROWS) % 2)
    table.loc[5, "flag"] = 9999
    assert load(table).schema.columns[-1].binary


@pytest.mark.parametrize("rows", [40, 300, 5000])
def test_a_long_tail_is_hardly_ever_absurd(rows):
    draw, alarms = rng(0), np.zeros(3)
    for _ in range(500):
        costs = draw.lognormal(7, 1.5, rows)
        columns = costs, costs * (draw.random(rows) < 0.1), draw.poisson(0.1, rows) * 1.0
        alarms += [absurd(numbers).any() for numbers in columns]
    assert (alarms / 500 <= 0.01).all()


def sides(found, keys):
    """For each key, in how many parts of the split its rows lie."""
    placed = []
    for name, rows in found.parties.items():
        for part, chosen in split_rows(len(rows.labels), Split(), name, 0, rows.units).items():
            placed += [(key, part) for key in keys(name, rows)[chosen]]
    return pd.DataFrame(placed).groupby(0)[1].nunique()


def by_values(name, rows):
    return np.array([each.tobytes().hex() for each in rows.values])


COPIES = {
    "all, thrice": lambda t: pd.concat([t] * 3),
    "a few": lambda t: pd.concat([t, t.head(30)]),
    "one party's": lambda t: pd.concat([t, t[t.site == "site-02"]]),
    "at another party": lambda t: pd.concat([t, t.head(200).assign(site="site-01")]),
}


@pytest.mark.parametrize("kind", COPIES)
def test_copies_are_one_unit_and_stay_on_one_side(kind):
    table = COPIES[kind](people()).sample(frac=1, random_state=0)
    found = load(table)
    assert sides(found, by_values).max() == 1
    assert f"{len(table) - ROWS:,} rows are copies" in said(found)
    assert load(table, repeats="apart").parties["site-00"].units is None


def coarse(rows, seed):
    table = people((rows, rows), seed).drop(columns="hours")
    return table.assign(score=table["score"].round(-(seed % 2)))


@settings(max_examples=12)
@given(st.sampled_from([30, 200, 3000]), st.integers(0, 999))
def test_rows_that_coincide_by_chance_are_not_copies(rows, seed):
    assert all(each.units is None for each in load(coarse(rows, seed)).parties.values())


def test_a_coarse_table_that_is_there_twice_counts_once():
    found = load(pd.concat([coarse(2000, 0)] * 2))
    assert sum(len(np.unique(rows.units)) for rows in found.parties.values()) == pytest.approx(
        4000, rel=0.1
    )


def visits(name="patient_nbr", spelled=lambda number: number):
    table = people()
    patients = table.groupby(["site", "sex"]).ngroup() * 1000 + rng().integers(40, size=ROWS)
    return table.assign(**{name: (patients + 1000).map(spelled)})


@pytest.mark.parametrize(
    ("name", "spelled"),
    [("patient_nbr", int), ("Subject", int), ("MRN", "{:08}".format), ("ref", "P-{}".format)],
)
def test_a_key_that_repeats_is_the_unit(name, spelled):
    table = visits(name, spelled).assign(encounter_id=range(ROWS))
    found = load(table, drop=[name] * (name == "ref"))
    assert name not in inputs(found) and f"Rows with one '{name}'" in said(found)
    assert sides(found, lambda site, _: table.loc[table.site == site, name].to_numpy()).max() == 1


def test_a_filler_a_ward_or_each_sites_own_numbering_joins_no_rows():
    table = people()
    filled = np.where(table.index % 5, table.index + 100, 0)
    for extra in (
        {"patient_id": filled},
        {"patient_id": table.groupby("site").cumcount()},
        {"doctor_id": rng().integers(200, size=ROWS)},
    ):
        assert load(table.assign(**extra)).parties["site-00"].units is None


def test_a_site_finds_its_own_units_and_absurd_cells():
    table = visits().query("site == 'site-00'").reset_index(drop=True)
    table.loc[4, "score"] = 9999999
    pd.concat([table, table.head(40).assign(patient_nbr=range(40))]).to_csv("own.csv", index=False)
    columns = {"score": "number", "hours": "number", "sex": ["f", "m"], "outcome": [0, 1]}
    data = Data(path="own.csv", label="outcome", sensitive="sex", columns=columns)
    found = site_table("site-00", Experiment(data=data))
    rows, notes = found.parties["site-00"], found.notes
    assert np.isnan(rows.values[4, 0]) and "9999999 in score" in notes[0]
    assert len(np.unique(rows.units)) == table["patient_nbr"].nunique()
    np.testing.assert_array_equal(rows.units[300:], rows.units[:40])


def recoded(column, codes, sites=("site-01",), table=None):
    table = (people((100,) * 5) if table is None else table).astype({column: object})
    own = table["site"].isin(sites)
    table.loc[own, column] = table.loc[own, column].map(codes)
    return table


@pytest.mark.parametrize("extra", [{}, {"favourable": "1"}])
@pytest.mark.parametrize(
    ("column", "codes", "sites"),
    [
        ("sex", {"f": 2, "m": 1}, ["site-01"]),
        ("sex", {"f": "w", "m": "m"}, ["site-00"]),
        ("origin", {"a": 1, "b": 2, "c": 3}, ["site-01", "site-03"]),
        ("outcome", {0: 1, 1: 2}, ["site-04"]),
        ("outcome", {0: "alive", 1: "dead"}, ["site-02"]),
        ("outcome", {0: 2, 1: 2}, ["site-02"]),
    ],
)
def test_a_party_with_codes_of_its_own_is_refused_by_name(column, codes, sites, extra):
    table = recoded(column, codes, sites)
    with pytest.raises(InputError, match=f"'{column}' is coded otherwise at {', '.join(sites)}:"):
        load(table, **extra)
    assert len(load(table, own_codes=column, **extra).parties) == 5


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        ("sex", {"f": "f", "m": "f"}),
        ("sex", {"f": "Female", "m": "MALE"}),
        ("origin", {"a": "a", "b": "b", "c": "d"}),
        ("origin", {"a": "d", "b": "d", "c": "d"}),
        ("outcome", {0: "No", 1: "Yes"}),
        ("outcome", {0: 0, 1: 0}),
    ],
)
def test_a_party_with_fewer_or_further_values_is_fine(column, codes):
    assert len(load(recoded(column, codes)).parties) == 5


def test_a_party_that_shares_no_value_of_an_input_is_named():
    table = recoded("ward", {"east": "E", "west": "W", "north": "N"})
    table["smoker"] = table.index % 2 + (table["site"] == "site-02")
    table.loc[table["site"] == "site-03", "hours"] += 100
    notes = said(load(table))
    for column, site in (("ward", 1), ("smoker", 2), ("hours", 3)):
        assert f"'{column}' is coded at site-0{site}:" in notes
    assert "coded at" not in said(load(people()))


GIVEN = ["Mary", "John", "Ana", "Wei", "David", "Oisin", "Thandi", "Laura", "Keanu", "Ilse", "Bo"]
PERSONAL = {
    "Surname": lambda n: "ABCDEFGH"[n % 8] + "son",
    "PatientName": lambda n: f"Qa{chr(97 + n % 26)} Zu",
    "column_7": lambda n: f"{GIVEN[n % 11]} {chr(65 + n % 7)}ski",
    "attending": lambda n: f"Dr. {chr(65 + n % 9)}ov",
    "mobile": lambda n: 7_700_900_001 + 37 * n,
    "x1": lambda n: f"(555) 010-{1000 + n}",
    "x2": lambda n: f"user{n}@example.org",
    "x3": lambda n: f"{n + 1} Elm Street",
    "x4": lambda n: 4_000_000_001 + 7919 * n,
}
HONEST = {
    "drug_name": lambda n: f"Drug {n}",
    "telephone": lambda n: ["A191", "A192"][n % 2],
    "address": lambda n: n % 35,
    "pt": lambda n: 10 + n,
    "white_cell": lambda n: f"{100 + n / 7:.7f}",
    "revenue": lambda n: 3 ** (n % 22) + n,
    "diagnosis": lambda n: f"Heart Failure {chr(65 + n % 26)}",
}


def test_personal_columns_are_no_inputs_and_their_lookalikes_are():
    numbers = pd.Series(rng().integers(120, size=ROWS))
    table = people().assign(**{k: numbers.map(make) for k, make in (PERSONAL | HONEST).items()})
    table.to_csv("table.csv", index=False)
    for given_as in (table, Path("table.csv")):
        assert inputs(load(given_as)) == [*inputs(load(people())), *HONEST]


def test_parties_whose_names_are_equal_numbers_stay_apart():
    assert list(load(people(names=["1.0", "1.00", "2.0"])).parties) == ["1.0", "1.00", "2.0"]
    assert list(load(people(names=[1.0, 2.0, 3.0])).parties) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("file", "roles"),
    [
        ("stroke/stroke.csv", ("COUNTRY", "died14", "SEX")),
        ("acs/ACSIncome_2018.parquet", ("ST", "label", "SEX")),
        ("acs/ACSPublicCoverage_2018.parquet", ("ST", "label", "SEX")),
        ("acs/ACSEmployment_2014-2018_decoded.parquet", ("ST", "label", "SEX")),
    ],
)
def test_a_real_table_is_left_as_it_is(real_data, file, roles):
    states = [("ST", "in", ["AK", "ME", "VT"])]
    path = real_data / file
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path, filters=states)
    found = load(table, **dict(zip(("party", "label", "sensitive"), roles, strict=True)))
    assert len(inputs(found)) == len(table.columns) - 2
    assert "far beyond" not in said(found) and "copies" not in said(found)


@pytest.mark.parametrize("spelled", ["002-{}", "{}", "7{:06}"])
@pytest.mark.parametrize("visits", [2, 8])
def test_a_key_under_any_heading_is_known_by_its_repeats(spelled, visits):
    table, person = people(), np.arange(ROWS) // visits
    lasting = table[["site", "sex", "origin"]].iloc[person * visits].reset_index(drop=True)
    stay = np.arange(ROWS) // 2 + 50_000
    found = load(table.assign(**lasting, pnr=[*map(spelled.format, person)], opname=stay))
    assert f"one 'pnr' stay on one side of the split: {ROWS // visits} units" in said(found)
    assert not {"pnr", "opname"} & {*inputs(found)}


def test_a_number_that_recurs_by_chance_or_follows_the_groups_is_no_key():
    table = people()
    days = rng().integers(10_000, 10_600, ROWS)
    found = load(table.assign(count=rng(1).integers(400, size=ROWS), days=days, sex=days < 10_300))
    assert {"count", "days"} < {*inputs(found)} and "one side of the split" not in said(found)


def test_a_value_that_marks_most_cases_and_nobody_else_is_left_out():
    table = people().assign(outcome=(rng().random(ROWS) < 0.15) * 1)
    left = np.where((table.outcome == 1) & (rng(1).random(ROWS) < 0.6), "Expired", "Alive")
    assert "left" not in inputs(load(table.assign(left=left)))


def test_a_blank_may_be_no_whichever_is_rarer():
    table = people().assign(outcome=np.where(rng().random(ROWS) < 0.7, "Died", None))
    found = load(table, blank_is_no="outcome")
    assert found.schema.favourable == "Died"
    assert sum(rows.labels.sum() for rows in found.parties.values()) == table.outcome.count()
    assert sum(len(rows.labels) for rows in found.parties.values()) == ROWS
