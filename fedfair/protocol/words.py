"""Encodes a statistic's numbers as 64-bit words, for secure aggregation.

Words add exactly and wrap around, so a random mask hides a number completely and cancels exactly.
An integer, or a float32 in steps of 2^-28, takes one word. A float64 takes three, in steps of
2^-96, since a column's squares may be of any size.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from fedfair.base.arrays import Array

NARROW_STEP, WIDE_STEP, WORD = 2.0**-28, 2.0**-96, 2.0**64
Words = list[Array]  # the narrow numbers shaped (1, count), and the wide ones (3, count)


def mapped(value: Any, change: Callable[[Array], Array]) -> Any:
    """The same structure, with each of its numbers and arrays changed, in a fixed order."""
    if isinstance(value, Struct):
        return type(value)(**{name: mapped(each, change) for name, each in asdict(value).items()})
    if isinstance(value, dict):
        return {key: mapped(value[key], change) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return type(value)(mapped(each, change) for each in value)
    if isinstance(value, np.ndarray):
        return change(value)
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return change(np.array(value)).item() if is_number else value


def arrays_of(value: Any) -> list[Array]:
    """Every number and array in a structure, in the order that `mapped` visits them."""
    found: list[Array] = []

    def collect(array: Array) -> Array:
        found.append(array)
        return array

    mapped(value, collect)
    return found


def fieldwise_sum(first: Any, second: Any) -> Any:
    """Add two values of the same structure, number by number, as a secure sum would."""
    others = iter(arrays_of(second))
    return mapped(first, lambda array: array + next(others))


def to_words(value: Any, parties: int) -> Words:
    """Encode a structure's numbers as words, with room to sum them over that many parties.

    The first word is 0, so a sum in which it is not shows that the masks did not cancel.
    """
    narrow, wide = [np.zeros(1, np.int64)], [np.zeros(0)]
    for array in arrays_of(value):
        step, words = _format(array)
        steps = array.ravel() if step == 1 else np.rint(array.ravel().astype(float) / step)
        if not (np.abs(steps) < WORD**words / 2 / parties).all():
            raise OverflowError("a number is missing, or too large to be summed")
        (wide if words > 1 else narrow).append(steps if words > 1 else steps.astype(np.int64))
    steps = np.concatenate(wide)
    limbs = np.array([np.abs(steps) // WORD**at % WORD for at in range(3)]).astype(np.uint64)
    return [
        np.concatenate(narrow).view(np.uint64)[None],
        np.where(steps < 0, negated(limbs), limbs),
    ]


def from_words(words: Words, like: Any) -> Any:
    """Decode summed words into the structure of `like`. Raise ValueError if a mask is left."""
    narrow, negative = words[0][0].view(np.int64), words[1][-1].view(np.int64) < 0
    if narrow[0]:
        raise ValueError("the masks did not cancel")
    limbs = np.where(negative, negated(words[1]), words[1]).astype(float)
    left = {1: narrow[1:], 3: np.where(negative, -1, 1) * (WORD ** np.arange(3) @ limbs)}

    def take(array: Array) -> Array:
        step, size = _format(array)
        steps, left[size] = np.split(left[size], [array.size])
        return (steps if step == 1 else (steps * step).astype(array.dtype)).reshape(array.shape)

    return mapped(like, take)


def added(first: Array, second: Array) -> Array:
    """Add numbers of several words each, with carries. The first axis has the lowest word first."""
    total = first + second
    carry = total[0] < first[0]
    for at in range(1, len(total)):
        wrapped = total[at] < first[at]
        total[at] += carry
        carry = wrapped | (carry & (total[at] == 0))
    return total


def negated(limbs: Array) -> Array:
    """The two's complement of such numbers, so that adding it subtracts them."""
    one = np.zeros_like(limbs)
    one[0] = 1
    return added(~limbs, one)


def _format(array: Array) -> tuple[float, int]:
    if array.dtype.kind != "f":
        return 1, 1
    return (WIDE_STEP, 3) if array.dtype.itemsize > 4 else (NARROW_STEP, 1)
