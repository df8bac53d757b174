"""A sweep: lists of values for any settings, and the points of their product.

A strategy's settings and those of `training` make models of one run. Any other setting changes
what the baselines are, so each of its values is a condition, with a run of its own.
"""

import copy
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

RUN = "(run)"  # the section of a setting that is in none, such as `rounds`
TRAINING = "training"
SECTIONS = (RUN, TRAINING, "data", "split", "groups", "model", "privacy", "explain")
TUNED = "model.", "rounds"  # a grid chooses among their runs; other settings describe the world
MOST_POINTS = 2000

Sweep = Mapping[str, Mapping[str, list[str]]]  # by strategy or section, and then by dotted key


class Variant(NamedTuple):
    """A strategy with its settings: one model of the run."""

    family: str  # as listed under `strategies`; a sweep's models share it
    strategy: str
    settings: dict[str, Any]
    score: str = ""  # that it post-processes, if nothing is trained
    training: dict[str, Any] = {}  # where its own differs from the run's
    point: dict[str, str] = {}  # each swept value


def by_section(given: Any) -> Any:
    """A sweep's values by section and then by dotted key, however its keys were written."""
    if not isinstance(given, Mapping):
        return given
    sweep: dict[str, dict[str, Any]] = {}
    for key, values in _leaves(given, ""):
        section, *rest = split_key(key.removeprefix("settings."))
        section, rest = (section, rest) if rest else (RUN, [section])
        listed = list(map(_text, values)) if isinstance(values, list | tuple) else _text(values)
        sweep.setdefault(section, {})[".".join(rest)] = listed
    return sweep


def split_key(key: str) -> list[str]:
    """The parts of a dotted key.

    A strategy named as `package.module:Class` is one part, dots and all. So is a column's heading.
    """
    for pattern in (
        r"(data)\.(rename|factor)\.(.+)",
        r"(data)\.(recode)\.([^.]+)\.(.+)",
        r"(data)\.(quantities)\.(.+)\.(unit|range)",
    ):
        if of_a_column := re.fullmatch(pattern, key):
            return list(of_a_column.groups())
    named = re.fullmatch(r"(?:(settings|sweep)\.)?([\w.]+:\w+)\.(.+)", key)
    return [*filter(None, named.groups()[:2]), *named[3].split(".")] if named else key.split(".")


def assign(tree: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key in nested settings, making any sections that are missing."""
    *sections, leaf = split_key(key)
    for section in sections:
        tree = tree.setdefault(section, {})
        if not isinstance(tree, dict):
            raise ValueError(f"Cannot set {key}: '{section}' holds a value, not further keys.")
    tree[leaf] = copy.deepcopy(value)  # a later key may reach into it


def conditions(sweep: Sweep) -> list[dict[str, str]]:
    """The combinations of swept values that each need a run of their own, by dotted key."""
    return _points(
        {
            f"{section}.{key}".removeprefix(f"{RUN}."): values
            for section, swept in sweep.items()
            if section in SECTIONS and section != TRAINING
            for key, values in swept.items()
        }
    )


def variants(
    name: str, settings: Mapping[str, Any], sweep: Sweep, training: Mapping[str, Any]
) -> dict[str, Variant]:
    """The models that one strategy gives, by name: one for each point of the sweep.

    The point at which every value is the one that is set anyway keeps the strategy's name.
    """
    shared = {f"{TRAINING}.{key}": values for key, values in sweep.get(TRAINING, {}).items()}
    found = {}
    for point in _points(shared | dict(sweep.get(name, {}))):
        own, usual = copy.deepcopy(dict(settings)), True
        for key, text in point.items():
            if key.startswith(f"{TRAINING}."):
                if _same(training.get(key.partition(".")[2]), text):
                    continue
            elif str(settings.get(key)) == text:
                own[key] = text
                continue
            assign(own, key, value_of(text))
            usual = False
        strategy, changes = str(own.pop("strategy", name)), own.pop(TRAINING, {})
        called = name if usual else f"{name}({label(point)})"
        found[called] = Variant(name, strategy, own, "", changes, point)
    return found


def label(point: Mapping[str, str]) -> str:
    """A point as it appears in a model's name, such as `alpha=0.01,metric=eo_gap`."""
    return ",".join(f"{key}={value}" for key, value in point.items())


def value_of(text: str) -> str | None:
    """A swept value as a setting takes it: the text `null` stands for None."""
    return None if text == "null" else text


def _points(swept: Mapping[str, list[str]]) -> list[dict[str, str]]:
    if (count := math.prod(map(len, swept.values()))) > MOST_POINTS:
        raise ValueError(f"the sweep has {count:,} points, and the limit is {MOST_POINTS:,}.")
    return [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]


def _leaves(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else value


def _same(value: Any, text: str) -> bool:
    if isinstance(value, int | float) and re.fullmatch(r"[\d.]+(e-?\d+)?", text):
        return float(text) == value
    return str(_text(value)) == text
