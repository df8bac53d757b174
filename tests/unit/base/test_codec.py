"""Arrays as bytes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from fedfair.base import codec

pytestmark = pytest.mark.newest


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_survive_the_codec(array):
    found = codec.decode(codec.encode(array.T), np.ndarray)
    np.testing.assert_array_equal(found, array.T, strict=True)


def test_objects_are_never_encoded():
    with pytest.raises(TypeError, match="only numeric arrays"):
        codec.encode(np.array([print]))
