"""Turns strategies and networks that are given as Python objects into names that a run records."""

import copy
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fedfair.base.fingerprints import LIBRARIES, OURS
from fedfair.base.registry import lend, registered
from fedfair.errors import InputError
from fedfair.methods.part import Part


def strategy_settings(given: Any) -> tuple[Any, dict[str, Any]]:
    """Turn `audit`'s `strategy` argument into names, and the dotted settings that define them."""
    if given is None or isinstance(given, str):
        return given, {}
    listed = given if isinstance(given, list | tuple) else [given]
    pairs = list(given.items()) if isinstance(given, Mapping) else [(None, e) for e in listed]
    names, settings = list[str](), dict[str, Any]()
    for name, each in pairs:
        reference, own = (each, {}) if isinstance(each, str) else _described(each)
        kind = each if isinstance(each, type) else type(each)
        known = isinstance(each, str) or reference in registered("strategy")
        names.append(name := name or (reference if known else kind.__name__.lower()))
        if names.count(name) > 1:
            raise InputError(f"Two strategies are called '{name}'. Name them, in a dict.")
        own |= {"strategy": reference} if name != reference else {}
        settings |= {f"settings.{name}.{key}": value for key, value in own.items()}
    return names, settings


def reference_of(code: Any) -> str:
    """The `module:name` of a class or function, if other processes could import it by that.

    Otherwise it gets a reference that works only in this process.
    """
    module, name = code.__module__, code.__qualname__
    top = module.partition(".")[0]
    if name.isidentifier() and (top in OURS or (top != "__main__" and PathFinder.find_spec(top))):
        return f"{module}:{name}"
    return lend(code.__name__, code, _digest(code))


def _described(given: Any) -> tuple[str, dict[str, Any]]:
    kind = given if isinstance(given, type) else type(given)
    if kind is given or (isinstance(given, Part) and kind.__init__ is Part.__init__):  # type: ignore[misc]
        own = given.settings.model_dump(exclude_unset=True) if isinstance(given, Part) else {}
        reference = reference_of(kind)
        short = {each: name for name, each in registered("strategy").items()}
        return short.get(reference, reference), own
    held = copy.deepcopy(vars(given))

    def as_given(self: Any, **settings: Any) -> None:
        if settings and not isinstance(self, Part):
            raise TypeError("an instance has its settings already. Give its class")
        vars(self).update(copy.deepcopy(held))

    twin = type(kind.__name__, (kind,), {"__init__": as_given, "__module__": kind.__module__})
    own = given.settings.model_dump(exclude_unset=True) if isinstance(given, Part) else {}
    digest = _digest(kind, held)
    return lend(f"{kind.__name__}_{digest[:8]}", twin, digest), own


def _digest(*things: Any) -> str:
    """So that code which is defined again in a notebook is never answered with old results."""
    return hashlib.sha256(repr([*_contents(things, set())]).encode()).hexdigest()


def _contents(thing: Any, seen: set[int]) -> Iterator[object]:
    own = not str(getattr(thing, "__module__", "")).startswith((*OURS, "builtins", "abc"))
    if isinstance(thing, type | FunctionType) and (id(thing) in seen or _is_a_librarys(thing)):
        yield thing.__qualname__
        return
    seen.add(id(thing))
    inner: list[Any] = []
    if isinstance(thing, type) and own:
        kept = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("_")}
        inner = [thing.__bases__, kept, getattr(thing, "model_fields", None)]
    elif isinstance(thing, FunctionType) and own:
        code, cells = thing.__code__, inspect.getclosurevars(thing)
        inner = [code, thing.__defaults__, cells.nonlocals, cells.globals]
    elif isinstance(thing, CodeType):
        inner = [thing.co_code, thing.co_consts, thing.co_names]
    elif isinstance(thing, Mapping | list | tuple):
        inner = [*thing.items()] if isinstance(thing, Mapping) else [*thing]
    elif isinstance(thing, property | staticmethod | classmethod):
        inner = [thing.fget if isinstance(thing, property) else thing.__func__]
    elif isinstance(thing, np.ndarray):
        yield thing.tobytes()
    else:
        shown = sorted(map(repr, thing)) if isinstance(thing, set | frozenset) else thing
        yield re.sub(r" at 0x\w+", "", repr(shown))
    for each in inner:
        yield from _contents(each, seen)


def _is_a_librarys(code: Any) -> bool:
    path = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    return path.startswith(LIBRARIES)
