"""Gather all that is wrong with an input, so that one message can list it."""

from collections.abc import Callable
from typing import Any, TypeVar

from fedfair.errors import InputError

T = TypeVar("T")
MOST = 30


class Problems:
    """Collects the first problem with each subject, such as a column, to report them together."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}  # the first about each subject, such as a column

    def __contains__(self, subject: str) -> bool:
        return subject in self.found

    def add(self, subject: str, message: str) -> None:
        """Record a problem, unless its subject has one already."""
        self.found.setdefault(subject, message)

    def attempt(self, subject: str, step: Callable[..., T], *arguments: Any) -> T | None:
        """The step's result, or None if it, or an earlier step, finds fault with the subject."""
        if subject not in self:
            try:
                return step(*arguments)
            except InputError as error:
                self.add(subject, str(error))
        return None

    def refuse(self) -> None:
        """Raise one InputError that lists the problems, if there are any."""
        messages = list(dict.fromkeys(self.found.values()))
        if len(messages) > 1:
            first = f", of which these are the first {MOST}" * (len(messages) > MOST)
            heading = f"There are {len(messages)} problems{first}:"
            raise InputError("\n- ".join([heading, *messages[:MOST]]))
        if messages:
            raise InputError(messages[0])
