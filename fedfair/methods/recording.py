"""Collects the numbers that a method records of its own, and keeps them by round.

`Strategy.record` and `LocalRule.record` add to whichever collection is open. It is held here and
not on the method, since a strategy with attributes of its own cannot be resumed.
"""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.protocol.messages import Reply
from fedfair.protocol.statistics import Mean

RECORDED = "recorded"  # the name of the table, and of its trace in a checkpoint
SERVER = "(server)"  # in place of a party, for what the strategy recorded
PREFIX = "recorded: "  # of the name under which a party sends a number

Numbers = dict[str, list[float]]
_open: ContextVar[Numbers | None] = ContextVar("recording", default=None)


def record(name: str, value: Any) -> None:
    """Add a number to the open collection. With none open, it is only checked."""
    if not (isinstance(name, str) and name.strip()):
        raise TypeError(f"record(name, value) needs some text as the name, and got {name!r}")
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(
            f"record('{name}', value) takes one number, which this {type(value).__name__} is not. "
            "Record each element under a name of its own"
        ) from None
    if (numbers := _open.get()) is not None:
        numbers.setdefault(name, []).append(number)


@contextmanager
def collecting() -> Iterator[Numbers]:
    """Collect what is recorded within the block. No collection around the block gets any of it."""
    numbers: Numbers = {}
    token = _open.set(numbers)
    try:
        yield numbers
    finally:
        _open.reset(token)


@contextmanager
def refusing_records() -> Iterator[None]:
    """Refuse a number that a party records between rounds, when it has no update to go with."""
    with collecting() as numbers:
        yield
    if numbers:
        raise ValueError(
            "a local rule cannot record in `answer`. Return the number there, and record it in "
            "the strategy's `receive`"
        )


def as_statistics(numbers: Numbers, rows: int, weight: float) -> dict[str, Mean]:
    """What a party drafts of its round's numbers: each one's mean, which the gate then releases."""
    return {
        PREFIX + name: Mean(sum(values) / len(values), rows, weight=weight)
        for name, values in sorted(numbers.items())
    }


class Records:
    """One job's recorded numbers, which live among its checkpoint's traces and so are resumed.

    The trace has an array for each party and name. It is shaped (round, 2), and holds the sum of
    the values and their count. Round 0 is before training, and the last is after it.
    """

    def __init__(self, traces: dict[str, dict[str, Array]], rounds: int) -> None:
        self._traces, self._rounds = traces, rounds

    @contextmanager
    def at_server(self, round_: int) -> Iterator[None]:
        """Keep what the strategy records within the block, as that round's."""
        with collecting() as numbers:
            yield
        for name, values in numbers.items():
            self._add(round_, SERVER, name, values)

    def add_replies(self, round_: int, replies: Mapping[str, Reply]) -> None:
        """Keep the numbers that came with the parties' updates, and their mean over all rows."""
        sent: dict[str, dict[str, Mean]] = {}
        for party, reply in replies.items():
            for name, packed in reply.get("update", {}).items():
                if name.startswith(PREFIX):
                    sent.setdefault(name.removeprefix(PREFIX), {})[party] = packed.open()
        for name, means in sent.items():
            values = {party: each.value for party, each in means.items()}
            weights = [each.weight for each in means.values()]
            values.setdefault(POOLED, float(np.average(list(values.values()), weights=weights)))
            for party, value in values.items():
                self._add(round_, party, name, [value])

    def __iter__(self) -> Iterator[tuple[int, str, str, float]]:
        """Yield each round, party and name that has a number, with that number."""
        for key, kept in self._traces.get(RECORDED, {}).items():
            party, name = json.loads(key)
            for round_ in np.flatnonzero(kept[:, 1]).tolist():
                yield round_, party, name, float(kept[round_, 0] / kept[round_, 1])

    def of_round(self, round_: int) -> dict[str, float]:
        """A round's finite numbers by name: the parties' means, and over those the server's."""
        found: dict[str, dict[str, float]] = {POOLED: {}, SERVER: {}}
        for key, kept in self._traces.get(RECORDED, {}).items():
            (party, name), (total, count) = json.loads(key), kept[round_].tolist()
            if party in found and count and math.isfinite(total):
                found[party][name] = total / count
        return found[POOLED] | found[SERVER]

    def _add(self, round_: int, party: str, name: str, values: list[float]) -> None:
        trace, key = self._traces.setdefault(RECORDED, {}), json.dumps([party, name])
        if key not in trace:
            trace[key] = np.zeros((self._rounds + 2, 2))
        trace[key][round_] += sum(values), len(values)
