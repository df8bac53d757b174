"""`Settings`, the base class of every group of settings, and helpers for dotted keys."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    model_validator,
)

from fedfair.base.text import suggest


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return [value] if isinstance(value, int | float) else value


def _refuse_repeats(names: list[str]) -> list[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"'{name}' is listed twice.")
    return names


Names = Annotated[list[str], BeforeValidator(_split_commas), AfterValidator(_refuse_repeats)]


class Settings(BaseModel):
    """The base class for a group of settings, such as those of a strategy of your own.

    It is a pydantic model. Declare each setting as a field with a type and a default. Values are
    checked and converted when the group is made, an unknown key is an error, and nothing can be
    changed afterwards.

    In a strategy, a local rule or a post-processor, nest a subclass under the name `Settings`.
    Users then give values as `settings.STRATEGY.KEY`, and your code reads `self.settings.KEY`.

    Example:
        >>> import fedfair
        >>> class Damping(fedfair.Settings):
        ...     strength: float = 0.5
        >>> Damping(strength="0.2").strength
        0.2
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields) if cls.model_fields else "It has none."
                raise ValueError(f"unknown key '{key}'. {hint}")
        return given


def typed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Turn each value that is JSON text, such as "0.5" or "true", into what it spells.

    An experiment leaves scalars as text for its settings classes to convert. This does that for
    code that has no such class.
    """
    found = dict(arguments)
    for key, value in arguments.items():
        with suppress(TypeError, ValueError):
            found[key] = json.loads(value)
    return found


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        dotted = f"{prefix}{key}"
        flat |= flattened(value, f"{dotted}.") if isinstance(value, Mapping) else {dotted: value}
    return flat
