"""Call a user's function after each round, in the process that began the run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fedfair.errors import RunError
from fedfair.runs.journal import Round
from fedfair.runs.plan import Plan

Callback = Callable[[Round], object]


@contextmanager
def calling_back(plan: Plan, callback: Callback | None) -> Iterator[None]:
    """While the block runs, pass each `Round` in the run's journal to `callback`, on a thread.

    Training does not wait for it. If it fails, the run is finished and kept, and then a RunError is
    raised.
    """
    if callback is None:
        yield
        return
    journal, ended, failures = plan.journal, threading.Event(), list[Exception]()

    def follow() -> None:
        try:
            for last in iter(lambda: ended.wait(0.1), None):
                for entry in journal.news():
                    if isinstance(entry, Round):
                        callback(entry)
                if last:
                    return
        except Exception as error:
            failures.append(error)

    (follower := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
    for error in failures:
        said = (
            f"on_round failed ({type(error).__name__}: {error}). The run is whole, in {plan.out}."
        )
        raise RunError(said) from error
