"""Reading amounts, follow-up times and weights, and asking about columns that look like them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET
from support import COLUMNS, load, people

from fedfair.config.loading import resolve
from fedfair.errors import InputError

RNG = np.random.default_rng(0)
TABLE = people((150, 150))
DAYS, WEIGHTS = RNG.geometric(0.2, 300), RNG.lognormal(9, 0.9, 300).round(3)
BY_FIVE = {"time": "days", "horizon": 5}


def column(found, name):
    return np.concatenate([getattr(rows, name) for rows in found.parties.values()])


def inputs(found):
    return [each.name for each in found.schema.columns]


@given(st.integers(1, 12), st.sampled_from(["{}", "{}.0", " {} ", "{} days", "{},0"]))
def test_an_amount_is_above_the_number_however_it_is_written(above, form):
    found = load(TABLE.assign(outcome=[form.format(each) for each in DAYS]), above=above)
    np.testing.assert_array_equal(column(found, "labels"), above < DAYS)
    assert found.schema.outcome == f"outcome above {above}"


@pytest.mark.parametrize(
    ("cell", "label"),
    [("120 +", 1), (">7", 1), (">= 8", 1), ("<7", 0), ("2-7", 0), ("8-14", 1), ("7", 0)],
)
def test_a_bound_or_a_range_is_read_where_it_settles_the_answer(cell, label):
    found = load(TABLE.assign(outcome=[cell, *DAYS[1:]]), above=7)
    assert column(found, "labels")[0] == label


@pytest.mark.parametrize("cell", ["5+", ">=7", "<10", "5-9", "soon"])
def test_one_that_does_not_is_refused_with_its_row(cell):
    with pytest.raises(InputError, match="data row 1: "):
        load(TABLE.assign(outcome=[cell, *DAYS[1:]]), above=7)


def test_an_amount_may_be_predicted_the_other_way_but_must_have_both_answers():
    table = TABLE.assign(outcome=DAYS)
    found = load(table, above=2.5, favourable="no")
    assert found.schema.outcome == "outcome up to 2.5"
    np.testing.assert_array_equal(column(found, "labels"), DAYS <= 2)
    with pytest.raises(InputError, match="no row has outcome above 900"):
        load(table, above=900)
    with pytest.raises(InputError, match="the label is yes or no"):
        load(table, above=7, positive="7")


@pytest.mark.parametrize(
    ("name", "cells", "is_amount"),
    [
        ("outcome", DAYS, True),
        ("outcome", WEIGHTS, True),
        ("outcome", RNG.integers(20, 60, 300), True),
        ("days", DAYS.clip(1, 4), True),
        ("outcome", RNG.integers(0, 7, 300), False),
        ("outcome", np.arange(300) % 20, False),
        ("drg_code", DAYS.clip(1, 14) + 300, False),
    ],
)
def test_a_label_that_is_plainly_an_amount_is_refused(name, cells, is_amount):
    table = TABLE.drop(columns="outcome").assign(**{name: cells})
    if not is_amount:
        assert load(table, label=name).schema.classes
        return
    with pytest.raises(InputError, match=f"is an amount.*--above.*data.categorical={name}"):
        load(table, label=name)
    if cells is DAYS:
        assert load(table, label=name, categorical=[name], own_codes=[name]).schema.classes


@pytest.mark.parametrize(
    ("name", "cells", "option"),
    [
        *((name, DAYS, "--time") for name in ("T", "time", "futime", "OS.time", "OS_MONTHS")),
        *((name, DAYS, "--time") for name in ("follow_up_days", "days_to_death", "outcome_time")),
        *((name, DAYS, "--time") for name in ("survival_time", "TimeToEvent", "Survival months")),
        *((name, WEIGHTS, "--weight") for name in ("WTMEC2YR", "sample_weight", "PWGTP", "fnlwgt")),
        *((name, WEIGHTS, "--weight") for name in ("weight", "w", "_LLCPWT", "DISCWT", "ipw")),
        ("weight", WEIGHTS / WEIGHTS.mean(), "--weight"),
        ("weight", DAYS.clip(1, 3) * 10, "--weight"),
    ],
)
def test_a_column_that_looks_like_a_time_or_a_weight_stops_the_audit(name, cells, option):
    table = TABLE.assign(**{name: cells})
    with pytest.raises(InputError, match=f"'{name}' looks like .* give {option} .*data.drop="):
        load(table)
    assert name in inputs(load(table, numeric=[name]))
    assert name not in inputs(load(table, drop=[name]))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("weight", RNG.normal(80, 15, 300).round(1)),
        ("Wt", RNG.normal(3300, 500, 300).round()),
        ("admissionweight", RNG.normal(80, 15, 300).round(1)),
        ("T", RNG.normal(37, 0.6, 300).round(1)),
        ("T", DAYS.clip(1, 4)),
        *((name, DAYS) for name in ("days", "duration", "time_in_hospital", "time_to_treatment")),
    ],
)
def test_a_bodys_weight_and_other_times_stay_inputs(name, cells):
    assert name in inputs(load(TABLE.assign(**{name: cells})))


def test_once_one_is_named_the_others_of_its_kind_and_their_events_are_left_out():
    table = TABLE.assign(days=DAYS, WTMEC2YR=WEIGHTS, WTINT2YR=WEIGHTS[::-1])
    table = table.assign(PFI=RNG.integers(2, size=300), **{"PFI.time": DAYS[::-1]})
    assert inputs(load(table, weight="WTMEC2YR", **BY_FIVE)) == inputs(load(TABLE))


def test_the_outcome_is_the_event_by_the_horizon_and_the_horizon_itself_is_followed():
    table = TABLE.assign(days=DAYS.astype(float))
    table.loc[:5, "days"], table.loc[:5, "outcome"] = [4, 5, 6, 4, 5, np.nan], [1, 1, 1, 0, 0, 1]
    found = load(table, **BY_FIVE)
    assert column(found, "labels")[:5].tolist() == [1, 1, 0, 0, 0]
    assert column(found, "lost")[:5].tolist() == [False, False, False, True, False]
    assert len(column(found, "lost")) == 299
    assert "Left out for having no 'days': 1 row (data.time)." in found.notes


@pytest.mark.parametrize(
    ("name", "values", "settings", "event"),
    [
        ("outcome", ["no", "yes"], {}, "yes"),
        ("outcome", [False, True], {}, "True"),
        ("outcome", ["no", "yes", "died"], {"competing": ["died"]}, "yes"),
        ("outcome", ["Alive", "Dead"], {"adverse": "dead"}, "Dead"),
        ("outcome", ["Alive", "Dead"], {}, None),
        ("outcome", [1, 2], {}, None),
        ("CNSR", [1, 0], {}, None),
        ("CNSR", [1, 0], {"positive": "0"}, "0"),
    ],
)
def test_the_event_is_never_guessed(name, values, settings, event):
    cells = np.resize([values[1], *values], 300)  # so that the event is the commonest
    table = TABLE.drop(columns="outcome").assign(days=DAYS, **{name: cells})
    if event:
        assert load(table, label=name, **BY_FIVE, **settings).schema.favourable == event
    else:
        with pytest.raises(InputError, match="say which value is the event"):
            load(table, label=name, **BY_FIVE, **settings)


@pytest.mark.parametrize("values", [["Alive", "Dead"], [0, 1], ["0:LIVING", "1:DECEASED"]])
def test_survival_is_not_taken_for_the_event(values):
    table = TABLE.assign(days=DAYS, outcome=np.resize(values, 300))
    with pytest.raises(InputError, match="reads as no event"):
        load(table, favourable=str(values[0]), **BY_FIVE)


def test_a_party_on_another_scale_and_a_horizon_in_another_unit_are_named():
    first = TABLE.site == "site-00"
    rescaled = TABLE.assign(w=np.where(first, WEIGHTS / WEIGHTS.mean(), WEIGHTS))
    with pytest.raises(InputError, match=r"the mean weight is \S+ at site-00.*one scale"):
        load(rescaled, weight="w")
    assert len(load(rescaled, weight="w", own_codes=["w"]).parties) == 2
    for days, doubt in (
        (DAYS, None),
        (DAYS * np.where(first, 1, 30), "Check the units of 'days'"),
        (DAYS**2 * 5, "Check that --horizon is in the unit of 'days'"),
    ):
        notes = [n for n in load(TABLE.assign(days=days), **BY_FIVE).notes if "Check" in n]
        assert any(doubt in each for each in notes) if doubt else not notes


@pytest.mark.parametrize("cell", ["", "-1", "<5", "1-2", "heavy", "1e30", "inf"])
def test_a_weight_that_cannot_be_used_is_refused_with_its_row(cell):
    with pytest.raises(InputError, match="column 'w', data row 3: "):
        load(TABLE.assign(w=[*WEIGHTS[:2], cell, *WEIGHTS[3:]]), weight="w")


@pytest.mark.parametrize("cell", ["-1", "90+", "2020-01-01"])
def test_so_is_a_time(cell):
    with pytest.raises(InputError, match="column 'days', data row 3: "):
        load(TABLE.assign(days=[*DAYS[:2], cell, *DAYS[3:]]), **BY_FIVE)


def test_a_weight_in_full_width_digits_is_its_number():
    typed = "\N{FULLWIDTH DIGIT SEVEN}\N{FULLWIDTH FULL STOP}\N{FULLWIDTH DIGIT FIVE}"
    assert column(load(TABLE.assign(w=[typed, *WEIGHTS[1:]]), weight="w"), "weights")[0] == 7.5


def test_dates_are_no_follow_up_time():
    with pytest.raises(InputError, match="must hold plain numbers"):
        load(TABLE.assign(days=pd.to_timedelta(DAYS, "D")), **BY_FIVE)


def test_a_weight_of_zero_leaves_the_row_out_and_no_weight_leaves_none_behind():
    found = load(TABLE.assign(w=[0, *WEIGHTS[1:]]), weight="w")
    np.testing.assert_array_equal(column(found, "weights"), WEIGHTS[1:])
    assert all(rows.weights is rows.times is UNSET for rows in load(TABLE).parties.values())
    with pytest.raises(InputError, match="no row of site-00 has a weight above 0"):
        load(TABLE.assign(w=WEIGHTS * (TABLE.site != "site-00")), weight="w")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"time": "days"}, "--time needs --horizon"),
        ({"horizon": 5}, "--horizon needs --time"),
        ({"competing": "2"}, "--competing needs --time"),
        (BY_FIVE | {"above": 1}, "with --above an amount"),
        ({"weight": "sex"}, "no other role"),
        (BY_FIVE | {"horizon": 0}, "greater than 0"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, said):
    with pytest.raises(InputError, match=said):
        resolve(None, {"data": COLUMNS | settings})
