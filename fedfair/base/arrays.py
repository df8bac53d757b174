"""The `Array` type, seeded random generators, and small helpers for dividing and weighting."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def stream(*keys: str | int) -> np.random.Generator:
    """A generator that depends on the keys alone, such as (purpose, seed, party, round)."""
    digest = hashlib.blake2b(repr(keys).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest, "<u4")))


@contextmanager
def undrawn() -> Iterator[None]:
    """Restore the global generators of `random`, NumPy and PyTorch when the block ends."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        if generator := getattr(torch := sys.modules.get("torch"), "default_generator", None):
            restore.callback(generator.set_state, generator.get_state())
            if torch and torch.cuda.is_initialized():
                restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        yield


@contextmanager
def seeded(*keys: str | int) -> Iterator[None]:
    """Seed the global generators from these keys for the block, and restore them afterwards."""
    seed = int(stream(*keys).integers(2**32))
    with undrawn():
        random.seed(seed)
        np.random.seed(seed)
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            generator.manual_seed(seed)
        yield


def ratio(numerator: Array, denominator: Array) -> Array:
    """Elementwise division that is NaN where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def share(numerator: Array, denominator: Array) -> Array:
    """Elementwise division that is 0 where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def softplus(values: Array) -> Array:
    """log(1 + exp(values)), which is the cross-entropy of log-odds against a label of 0.

    `np.logaddexp` and `np.log1p` take several times as long, for digits that no mean loss keeps.
    """
    return np.maximum(values, 0) + np.log(1 + np.exp(-np.abs(values)))


def weighed(values: Array, weights: Array | None) -> Array:
    """The values times each row's weight, on the last axis. Rows with no weights weigh 1."""
    return values if weights is None else values * weights


def subset(weights: Array | None, rows: Array | slice | int) -> Array | None:
    """The weights of those rows, if there are any."""
    return None if weights is None else weights[rows]


def significant(numbers: Array, digits: int) -> Array:
    """Rounded to that many significant digits."""
    return np.vectorize(lambda number: float(f"{number:.{digits}g}"), otypes=[float])(numbers)
