"""The ways an audit can stop, and help with wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The experiment, data or folder cannot be used. The command exits with status 2."""


class RunError(RuntimeError):
    """A run that started could not finish. The command exits with status 1."""


class Refusal(InputError):  # noqa: N818
    """A site cannot take part as asked. The message holds none of its data, so it may be sent."""


class DivergenceError(RunError):
    """A model turned non-finite. The message holds no data, so a site may send it."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or listing them if none is near."""
    by_lower = {name.lower(): name for name in known}
    if near := get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
