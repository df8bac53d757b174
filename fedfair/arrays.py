"""The array type, and the seeded random streams behind every draw."""

import hashlib
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def stream(*keys: str | int) -> np.random.Generator:
    """A generator that depends on the keys alone, such as (purpose, seed, party, round)."""
    digest = hashlib.blake2b(repr(keys).encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))


def ratio(numerator: Array, denominator: Array) -> Array:
    """Elementwise division that is NaN where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
