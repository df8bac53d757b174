"""The sensitive attributes that a mitigation names: one, several, or their intersection."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedfair.base.text import suggest


def joined(names: Any) -> Any:
    """A list of attributes as the text `A,B`. Anything else is returned as it is."""
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


def several(name: str | None, known: Sequence[str]) -> tuple[int, ...]:
    """The index among `known` of each attribute in `A,B`. With no name, it is the first's."""
    if not name:
        return (0,)
    return tuple(_index(each, known) for each in ([name] if name in known else name.split(",")))


def one(name: str | None, known: Sequence[str]) -> int:
    """The index among `known` of one attribute, or of the intersection of the several in `A,B`."""
    if len(found := several(name, known)) == 1:
        return found[0]
    return _index("+".join(known[at] for at in found), known)


def intersections(settings: Any, known: Sequence[str]) -> list[str]:
    """The intersections that any `attribute` in `settings` needs, and that `known` lacks."""
    found = list(known)
    for name in _named(settings):
        parts = _parts(name.replace(",", "+"))
        whole = name in found or {*parts} in [{*_parts(each)} for each in found]
        if not whole and {*parts} <= {part for each in known for part in _parts(each)}:
            found.append("+".join(parts))
    return found[len(known) :]


def _index(name: str, known: Sequence[str]) -> int:
    if name in known:
        return known.index(name)
    for at, each in enumerate(known):
        if {*_parts(each)} == {*_parts(name)}:
            return at
    raise ValueError(f"'{name}' is not a sensitive attribute. {suggest(name, known)}")


def _parts(name: str) -> list[str]:
    return list(dict.fromkeys(part.strip() for part in name.split("+")))


def _named(tree: Any) -> Iterator[str]:
    for key, value in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        if key == "attribute" and isinstance(name := joined(value), str):
            yield name
        elif isinstance(value, Mapping):
            yield from _named(value)
