"""Says which simulated party an error came from."""

from types import TracebackType

from fedfair.base.tracebacks import where_it_failed
from fedfair.errors import Refusal, RunError


class naming:  # noqa: N801
    """Raise any error of the block again as one of ours, with the party's name and its cause.

    It is a class since it is entered for each party in each round, and `contextmanager` is slow.
    """

    def __init__(self, party: str) -> None:
        self._party = party

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if not isinstance(error, Exception) or isinstance(error, RunError):
            return
        if isinstance(error, Refusal):
            who = f"Party '{self._party}'"
            raise Refusal(f"{who} could not take part as a site: {error}.") from error
        cause = f"{type(error).__name__}: {error}{where_it_failed(error)}"
        raise RunError(f"Party '{self._party}' failed: {cause}") from error
