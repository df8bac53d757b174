"""Refuses a method whose hook is misspelt, and would so be left out of training without a word."""

import inspect
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from types import CodeType

from fedfair.errors import InputError
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import Part, overrides
from fedfair.methods.postprocessor import PostProcessor
from fedfair.methods.strategy import Strategy

LIKENESS = 0.8  # of two names, as difflib measures it; "los" and "loss" have 0.86


def refuse_misspelt_hooks(parts: Sequence[Part]) -> None:
    """Refuse a public function that nothing calls, if its name is nearly that of a missing hook.

    Raises:
        InputError: One of the method's parts has such a function.
    """
    functions = [dict(inspect.getmembers(type(part), inspect.isfunction)) for part in parts]
    written = (inspect.unwrap(each) for own in functions for each in own.values())
    codes = (each.__code__ for each in written if inspect.isfunction(each))
    called = {name for code in codes for name in _names_in(code)}
    for part, own in zip(parts, functions, strict=True):
        (base,) = (each for each in (Strategy, LocalRule, PostProcessor) if isinstance(part, each))
        hooks = [name for name, _ in inspect.getmembers(base, inspect.isfunction)]
        missing = {*hooks} - {*overrides(part, base, *hooks)}
        for name in sorted(own.keys() - {*hooks} - called):
            if not name.startswith("_") and (near := get_close_matches(name, missing, 1, LIKENESS)):
                raise InputError(
                    f"{type(part).__name__} defines '{name}', which an audit never calls. Did you "
                    f"mean '{near[0]}'? If not, start its name with an underscore."
                )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
