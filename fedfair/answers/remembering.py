"""Remembers a run's answers for as long as the run itself is in use, and no longer."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from fedfair.answers.evidence import Evidence
from fedfair.runs.finished import FinishedRun

P = ParamSpec("P")
T = TypeVar("T")


def remembered(
    decide: Callable[Concatenate[Evidence, P], T],
) -> Callable[Concatenate[Evidence, P], T]:
    """Decide each question once. An `lru_cache` would keep all the run's tables in memory.

    What `decide` returns must not refer to the evidence, or the run would never be freed.
    """
    by_run: WeakKeyDictionary[FinishedRun, dict[Any, T]] = WeakKeyDictionary()

    @wraps(decide)
    def once(evidence: Evidence, /, *given: P.args, **named: P.kwargs) -> T:
        about = evidence.model, evidence.attribute, evidence.metric, evidence.wants_parity
        known, key = by_run.setdefault(evidence.result, {}), (*about, *given, *named.items())
        if key not in known:
            known[key] = decide(evidence, *given, **named)
        return known[key]

    return once
