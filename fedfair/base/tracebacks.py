"""Shows where an error arose in a user's own code, without fedfair's frames or a library's.

A real site never sends any of this, since an error's text may quote a row.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from fedfair.base.files import writing
from fedfair.base.fingerprints import LIBRARIES, OURS
from fedfair.base.registry import named_packages
from fedfair.errors import DiskFullError, InputError, RunError

HEADING = "Traceback of your code (most recent call last):"
LAST_CALLS = "No code of yours was running. The last calls were:"
MOST_FRAMES, LAST_FRAMES = 20, 2
BASES = (*OURS, "torch")  # the packages whose classes a user's parts extend


def own_traceback(error: BaseException) -> str:
    """The frames of the user's code in an error and in its causes, as Python would print them.

    The text starts with a blank line, so that it can end a message. It is empty if the error did
    not pass through the user's code.
    """
    blocks = []
    for each in reversed(_chain(error)):
        calls = zip(_frames(each), traceback.extract_tb(each.__traceback__), strict=False)
        if own := [call for frame, call in calls if _is_users(frame)][-MOST_FRAMES:]:
            blocks.append(f"\n\n{HEADING}\n{_printed(own)}{type(each).__name__}: {each}")
    return "".join(blocks)


def where_it_failed(error: BaseException) -> str:
    """As `own_traceback`, or else the last calls, for an error that cannot leave its process.

    The user's code may have returned something wrong, which fedfair tripped over afterwards.
    """
    last = traceback.extract_tb(error.__traceback__)[-LAST_FRAMES:]
    return own_traceback(error) or f"\n\n{LAST_CALLS}\n{_printed(last).rstrip()}"


@contextmanager
def showing_own_code() -> Iterator[None]:
    """Put the user's frames in the message of any error that their code raises within the block.

    The error becomes a `RunError`, unless it is an `InputError`. Its causes are hidden, so that
    Python does not print fedfair's frames above the message. Other errors pass unchanged.
    """
    try:
        with writing():
            yield
    except DiskFullError:
        raise
    except (InputError, RunError) as error:
        if HEADING in str(error):  # another process has added them
            raise type(error)(str(error)) from None
        if _is_refusal(error) or not (frames := own_traceback(error)):
            raise
        raise type(error)(f"{error}{frames}") from None
    except Exception as error:
        if not any(map(_is_a_parts, _frames(error))):
            raise
        said = f"Your code failed: {type(error).__name__}: {error}{own_traceback(error)}"
        raise RunError(said) from None


def _is_refusal(error: Exception) -> bool:
    """Whether it was raised on purpose to refuse an input, and so is no fault in the code."""
    first = _chain(error)[-1]
    in_check = any(frame.f_code.co_name == "check" for frame in _frames(first))
    refuses = isinstance(first, InputError) or (type(first) is ValueError and in_check)
    return isinstance(error, InputError) and refuses


def _chain(error: BaseException) -> list[BaseException]:
    """The error, and then each one that led to it."""
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__ if last.__suppress_context__ else last.__context__
        if cause is None or cause in chain:
            return chain
        chain.append(cause)


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _package(frame: FrameType) -> str:
    """By `__package__` first, since a worker runs one of fedfair's modules as `__main__`."""
    names = frame.f_globals
    return str(names.get("__package__") or names.get("__name__")).partition(".")[0]


def _is_users(frame: FrameType) -> bool:
    """An installed package counts as the user's if the experiment names a part in it."""
    package, path = _package(frame), frame.f_globals.get("__file__")
    if package in OURS or package in sys.stdlib_module_names:
        return False
    if package in named_packages or package == "__main__":
        return True
    return bool(path) and not str(path).startswith(LIBRARIES)


def _is_a_parts(frame: FrameType) -> bool:
    """Whether it is in a module that the experiment names, or in a method of a user's part."""
    own, *bases = (k.__module__.partition(".")[0] for k in type(frame.f_locals.get("self")).__mro__)
    extends = own not in BASES and any(each in BASES for each in bases)
    return _is_users(frame) and (extends or _package(frame) in named_packages)


def _printed(calls: list[traceback.FrameSummary]) -> str:
    return "".join(traceback.StackSummary.from_list(calls).format())
