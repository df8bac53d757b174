"""A run's rows and people are known again in a later table, and new ones are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import load, people

from fedfair.config.data import Data
from fedfair.data.fingerprints import fingerprints_of, recognised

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
    for party, own in recognised(fingerprints, marked(old, key)[1], spelled).items():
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


def test_another_key_gives_other_fingerprints():
    first, second = (marked(OLD, secret=each)[1]["site-00"].rows for each in (b"one", b"two"))
    assert not np.isin(first, second).any()
