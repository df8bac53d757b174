"""Says which simulated party an error came from."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedfair.base.tracebacks import where_it_failed
from fedfair.errors import Refusal, RunError


@contextmanager
def naming(party: str) -> Iterator[None]:
    """Raise any error of the block again as one of ours, with the party's name and its cause."""
    try:
        yield
    except RunError:
        raise
    except Refusal as error:
        raise Refusal(f"Party '{party}' could not take part as a site: {error}.") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}{where_it_failed(error)}"
        raise RunError(f"Party '{party}' failed: {cause}") from error
