"""A number that still decides a verdict, but that a page cannot print."""

from collections.abc import Callable
from math import isfinite
from typing import Any

WITHHELD = "withheld"


def _staying_hidden(operation: Callable[..., float]) -> Any:
    return lambda *operands: Hidden(operation(*operands))


class Hidden(float):
    """Compares as its value does, and prints as "withheld", as do its sums and products.

    So a page reaches the same answers as the exact tables, and a sentence that forgets to ask
    `is_hidden` reads badly but gives nothing away. NumPy's functions return plain numbers.
    """

    __add__ = __radd__ = _staying_hidden(float.__add__)
    __mul__ = __rmul__ = _staying_hidden(float.__mul__)
    __sub__ = _staying_hidden(float.__sub__)
    __rsub__ = _staying_hidden(float.__rsub__)
    __truediv__ = _staying_hidden(float.__truediv__)
    __rtruediv__ = _staying_hidden(float.__rtruediv__)
    __neg__ = _staying_hidden(float.__neg__)
    __abs__ = _staying_hidden(float.__abs__)
    __round__ = _staying_hidden(float.__round__)

    def __format__(self, specification: str) -> str:
        return WITHHELD

    def __repr__(self) -> str:
        return WITHHELD


def is_hidden(*values: object) -> bool:
    """Whether any of them is."""
    return any(isinstance(each, Hidden) for each in values)


def quotable(*values: float) -> bool:
    """Whether all of them are known, and none is hidden."""
    return all(map(isfinite, values)) and not is_hidden(*values)


def or_withheld(cell: str, *values: object) -> str:
    """A table's cell that is made of these values, or the one word if any of them is hidden."""
    return WITHHELD if is_hidden(*values) else cell
