"""Find the source of a class or a function, and read its docstrings with griffe."""

import inspect
import sys
from functools import cache
from pathlib import Path
from typing import Any

import griffe


def source_of(thing: Any) -> Any:
    """What griffe reads from the definition of a class or a function."""
    return _module(thing.__module__)[thing.__qualname__]


def lineage(kind: type) -> list[type]:
    """A class and its ancestors, nearest first, as far as they are fedfair's own."""
    return [each for each in inspect.getmro(kind) if each.__module__.startswith("fedfair")]


def sections(source: Any) -> list[Any]:
    """The parts of a Google-style docstring, such as its text, its `Args:` and its `Returns:`."""
    if not source.docstring:
        return []
    return source.docstring.parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )


def entries(source: Any, *kinds: str) -> dict[str, str]:
    """The descriptions in a docstring's sections of those kinds, by the name that each is of."""
    return {
        name.strip(" *"): entry.description
        for section in sections(source)
        if section.kind.value in kinds
        for entry in section.value
        for name in entry.name.split(",")
    }


def field_description(kind: type, name: str) -> str:
    """The docstring under a field, or its entry under `Attributes:`, here or in an ancestor."""
    for owner in map(source_of, lineage(kind)):
        if (member := owner.members.get(name)) and member.docstring:
            return member.docstring.value
        if description := entries(owner, "attributes", "parameters").get(name):
            return description
    return ""


@cache
def _module(name: str) -> griffe.Module:
    """One file at a time, which is far quicker than loading the whole package."""
    path = Path(inspect.getfile(sys.modules[name]))
    return griffe.visit(name, path, path.read_text())
