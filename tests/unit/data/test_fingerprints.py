"""A run's rows and people are known again in a later table, and new ones are not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import load, people

from fedfair import InputError
from fedfair.config.data import Data
from fedfair.data.fingerprints import fingerprints_of
from fedfair.data.keys import identifying_column
from fedfair.data.recognition import recognised

SIZES = (300, 420, 240)
OLD, NEW = people(SIZES), people((200, 150, 260), seed=1)


def coarse(table, bins):
    """So that many different people share a row."""
    return table.assign(score=(table.score * bins / 40).round(), hours=table.hours > 0)


def marked(table, key=None, secret=b"secret"):
    found = load(table, repeats="apart", drop=[key] if key else [])
    return found.table.positions, fingerprints_of(found, secret, Data(), key)


def seen(old, new, key=None):
    """By the new table's rows."""
    positions, fingerprints = marked(new, key)
    spelled = {party: party if party in set(old.site) else None for party in positions}
    found = np.zeros(len(new), bool)
    for party, own in recognised(fingerprints, marked(old, key)[1], spelled).seen.items():
        found[positions[party]] = own
    return found


def in_order(table):
    return table.sort_values(list(table.columns), ignore_index=True)


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([1, 4, 30, 4000]))
def test_what_is_left_of_a_shuffled_cumulative_extract_is_its_new_rows(seed, bins):
    old, new = coarse(people(SIZES, seed), bins), coarse(people(SIZES, seed + 100), bins)
    both = pd.concat([old, new]).sample(frac=1, random_state=seed)
    pd.testing.assert_frame_equal(in_order(both[~seen(old, both)]), in_order(new))


@pytest.mark.parametrize("bins", [1, 4, 30, 300])
def test_new_people_who_look_like_earlier_ones_are_kept(bins):
    assert not seen(coarse(OLD, bins), coarse(NEW, bins)).any()


def test_some_old_rows_are_found_whatever_became_of_their_label_party_and_precision():
    again = OLD.iloc[::40].assign(outcome=lambda t: 1 - t.outcome, site="renamed")
    table = pd.concat([NEW, again]).astype({"score": "f4", "hours": "f4"})
    assert list(seen(OLD, table)) == [False] * len(NEW) + [True] * len(again)


def test_a_person_is_known_by_a_key_at_any_party_and_without_its_zeros():
    old = OLD.assign(mrn=[f"{at:07}" for at in range(1, len(OLD) + 1)])
    back = old.iloc[::10].assign(score=lambda t: t.score + 1, mrn=lambda t: t.mrn.astype(int))
    moved = back.assign(site=np.roll(back.site, 20))
    table = pd.concat([NEW.assign(mrn=np.arange(len(NEW)) + 5000), moved])
    assert list(seen(old, table, "mrn")) == [False] * len(NEW) + [True] * len(moved)


def test_keys_that_each_extract_deals_anew_are_nobodys():
    old, new = (table.assign(id=np.arange(len(table)) + 1) for table in (OLD, NEW))
    assert not seen(old, new, "id").any()


def test_one_party_may_deal_its_keys_anew_and_some_rows_may_have_none():
    old = coarse(OLD, 4).assign(
        mrn=np.where(np.arange(len(OLD)) % 3, np.arange(len(OLD)) + 1, np.nan)
    )
    kept, others = old[old.site != "site-02"], coarse(NEW, 4).query("site == 'site-02'")
    table = pd.concat([kept, others.assign(mrn=np.arange(len(others)) + 721)])
    assert list(seen(old, table, "mrn")) == [True] * len(kept) + [False] * len(others)


def test_a_patients_key_comes_before_a_records_though_some_are_unknown():
    numbers = np.arange(len(OLD)).astype(str).astype(object)
    table = OLD.assign(record_id=numbers, patient_id=["unknown", "unknown", *numbers[2:]])
    assert identifying_column(table, load(table).schema, Data()) == "patient_id"


def test_a_table_of_very_few_kinds_is_judged_by_its_counts_or_its_order_or_refused():
    old, new, more = (
        people((count, count), seed)[["site", "sex", "origin", "outcome"]]
        for seed, count in enumerate((3000, 3050, 6000))
    )
    assert not seen(old, new).any()
    assert list(seen(old, pd.concat([old, more]))) == [True] * len(old) + [False] * len(more)
    with pytest.raises(InputError, match="new people cannot be told from the run's"):
        seen(old, more)


def test_an_extract_that_was_added_to_is_known_though_its_inputs_were_edited():
    table = pd.concat([OLD, NEW]).assign(score=lambda t: t.score.round() + 1)
    assert list(seen(OLD, table)) == [True] * len(OLD) + [False] * len(NEW)


def test_sorted_tables_of_other_people_do_not_begin_alike():
    old, new = (people(SIZES, seed).sort_values(["site", "outcome", "sex"]) for seed in (0, 1))
    assert not seen(old, new).any()


def test_an_image_is_known_by_its_bytes_and_not_its_name():
    rng, table = (
        np.random.default_rng(0),
        people((20, 20)).assign(file=[f"{n}.png" for n in range(40)]),
    )
    for folder in ("first", "second"):
        Path(folder).mkdir()
        for name in table.file:
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype="u1")).save(Path(folder, name))
    shutil.copy("first/3.png", "second/7.png")
    first, second = (
        fingerprints_of(load(table, source="images", options={"folder": each}), b"k", Data(), None)
        for each in ("first", "second")
    )
    assert list(np.isin(second["site-00"].rows, first["site-00"].rows).nonzero()[0]) == [7]


def test_another_key_gives_other_fingerprints():
    first, second = (marked(OLD, secret=each)[1]["site-00"].rows for each in (b"one", b"two"))
    assert not np.isin(first, second).any()
