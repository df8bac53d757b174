"""The test for a party that stands out from the others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.metrics.outliers import departures


def compared(values, errors=0.1, **options):
    values = np.array(values, float)[:, None]
    return departures(values, np.broadcast_to(errors, len(values))[:, None], 0.01, **options)


def test_a_party_is_set_against_the_precision_weighted_mean_of_the_others():
    found = compared([0.1, 0.0, 0.3], np.array([0.3, 0.1, 0.2]))
    assert found.elsewhere[0, 0] == pytest.approx((0 * 100 + 0.3 * 25) / 125)
    assert found.z[0, 0] == pytest.approx((0.1 - 0.06) / (0.09 + 1 / 125) ** 0.5)


@pytest.mark.parametrize(
    ("values", "differing", "odd"),
    [
        ([2, 0, 0], [0], [0]),
        ([-2, 0, 0, np.nan], [0], [0]),
        ([2, 0], [0, 1], []),
        ([2, -2, 0, 0, 0], [0, 1], [0, 1]),
        ([2, np.nan, np.nan], [], []),
    ],
)
def test_one_odd_party_makes_no_other_look_odd(values, differing, odd):
    found = compared(values)
    assert list(np.flatnonzero(found.differs)) == differing
    assert list(np.flatnonzero(found.stands_out)) == odd


def test_a_sure_difference_may_be_too_small_to_matter():
    assert not compared([0.03, 0, 0], 0.001, least=0.05).differs.any()


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=12))
def test_half_of_the_parties_are_never_named(values):
    assert 2 * compared(values).stands_out.sum() < len(values)
