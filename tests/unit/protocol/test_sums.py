"""Masked sums, against Python's own integers and fractions."""

import zlib
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedfair.errors import Refusal
from fedfair.protocol.messages import Hello, Request
from fedfair.protocol.statistics import Packed, Share
from fedfair.protocol.sums import SUMMED, masked, totals

SHAPES = st.tuples(st.integers(3, 6), st.integers(0, 5))


def summed(values):
    names = [f"site-{at}" for at in range(len(values))]
    pairs = {frozenset(pair): repr(pair).encode() for pair in combinations(names, 2)}
    replies = [
        masked(
            [{SUMMED: {"x": Packed.of(Share(1.0, {"x": own}))}}],
            name,
            {peer: pairs[frozenset((name, peer))] for peer in names if peer != name},
            Request("", "plan", Hello(), b"now"),
            len(names),
        )[0]
        for name, own in zip(names, values, strict=True)
    ]
    ((_, _, total),) = totals(replies)
    assert total.weight == len(names)
    return total.terms["x"]


@given(arrays(np.int64, SHAPES, elements=st.integers(-(2**60), 2**60)))
def test_integers_sum_exactly(values):
    assert summed(values).tolist() == [sum(map(int, column)) for column in values.T]


@given(arrays(np.float64, SHAPES, elements=st.floats(-1e27, 1e27)))
def test_wide_floats_sum_to_their_last_digits(values):
    exact = [float(sum(map(Fraction, column))) for column in values.T]
    np.testing.assert_allclose(summed(values), exact, rtol=1e-15, atol=1e-27)


@given(arrays(np.float32, SHAPES, elements=st.floats(-(2.0**31), 2.0**31, width=32)))
def test_weights_sum_to_a_fixed_step(values):
    np.testing.assert_allclose(
        summed(values), values.astype(float).sum(axis=0), rtol=1e-7, atol=2e-8
    )


@pytest.mark.parametrize("value", [np.int64(2**62), np.float32(1e11), np.nan, np.inf, 1e29])
def test_what_could_wrap_round_is_refused(value):
    with pytest.raises(Refusal, match="too large for a sum"):
        summed(np.full((3, 1), value))


def test_sites_whose_machines_compress_differently_still_add_up():
    own, request = Packed.of(Share(1.0, {"x": np.ones(9000)})), Request("", "", Hello(), b"now")
    replies = [
        masked([{SUMMED: {"x": own}}], a, {b: b"key"}, request, 2)[0] for a, b in ("ab", "ba")
    ]
    other = replies[1][SUMMED]["x"]
    other.fields = zlib.compress(zlib.decompress(other.fields), 9)
    assert other.fields != replies[0][SUMMED]["x"].fields
    ((_, _, total),) = totals(replies)
    assert (total.terms["x"] == 2).all()
