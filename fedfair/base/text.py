"""Lists, plurals and suggestions, for every sentence that a user reads."""

from collections.abc import Iterable
from difflib import get_close_matches


def listed(names: Iterable[object], most: int = 12, last: str = ", ") -> str:
    """Join names with commas, and say how many more there are beyond the first `most`.

    `last` goes before the last name, so that `" and "` makes the list read as prose.
    """
    texts = [str(name) for name in names]
    if len(texts) > most:
        texts, last = [*texts[:most], f"{len(texts) - most} more"], " and "
    return last.join([", ".join(texts[:-1]), *texts[-1:]] if len(texts) > 1 else texts)


def in_prose(names: Iterable[object], most: int = 6) -> str:
    """Join names as in "A, B and C", and say how many more there are beyond the first `most`."""
    return listed(names, most, " and ")


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """A count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or listing them if none is near."""
    by_lower = {name.lower(): name for name in known}
    if near := get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    names = list(by_lower.values())
    return f"Choose from: {listed(names, 20)}."


def paragraph(*sentences: str) -> str:
    """Join the sentences that are not empty."""
    return " ".join(filter(None, sentences))


def printable(text: str) -> str:
    """Replace control characters with spaces. They would break an SVG file or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def as_typed(text: str) -> str:
    """Decode the accents in an argument or file name, which an ASCII locale leaves as bytes."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
