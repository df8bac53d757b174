"""The base of every group of settings."""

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
    """A group of settings in which an unknown key is an error."""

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
    """For code with no schema: experiments leave scalars as text, and JSON says what they are."""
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
