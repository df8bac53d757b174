"""A site's privacy budget, and the record of what it has spent.

Every release has Gaussian noise. Its cost is (sensitivity / deviation)^2, and costs add up
exactly: their sum is mu^2 in Gaussian differential privacy (Dong, Roth and Su 2022).
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.base.database import transaction
from fedfair.errors import InputError, Refusal
from fedfair.protocol.sums import digest

TABLE = "spent (run, what, round, cost, asked, reply, PRIMARY KEY (run, what, round))"
ROUNDING = 1e-9
NOTE = "spent.msgpack"
LOST = "its account lacks some of what this run has spent. Restore spent.sqlite, or use a new --out"

Slot = tuple[str, int]  # what a release is of, in words, and its round


@cache
def cost_of(epsilon: float, delta: float) -> float:
    """The total cost, in mu^2, that a budget of (epsilon, delta) allows."""
    from opacus.accountants.analysis.gdp import delta_eps_mu  # which imports torch
    from scipy.optimize import brentq

    mu = brentq(lambda mu: delta_eps_mu(eps=epsilon, mu=mu) - delta, 1e-6, 100, xtol=1e-14)
    return mu**2 * (1 - ROUNDING)


def epsilon_of(cost: float, delta: float) -> float:
    """The epsilon at this delta that a total cost, in mu^2, amounts to."""
    from opacus.accountants.analysis.gdp import delta_eps_mu, eps_from_mu

    if not cost or delta_eps_mu(eps=0, mu=cost**0.5) <= delta:
        return 0.0
    return float(eps_from_mu(mu=cost**0.5, delta=delta))


def noise(shape: tuple[int, ...], deviation: float) -> Array:
    """Gaussian noise from the operating system's randomness, so that nobody can repeat it.

    Each value is a sum of four draws, which leaves no telling gaps among the possible floats.
    """
    bits = np.frombuffer(os.urandom(32 * int(np.prod(shape))), np.uint64) >> np.uint64(12)
    return ndtri((bits + 0.5) / 2.0**52).reshape(4, *shape).sum(axis=0) * deviation / 2


@dataclass(frozen=True)
class Budget:
    """A site's account, as one run draws on it.

    Each run's total is also noted in its folder under `runs`, so that a lost account is noticed.
    """

    path: Path  # one for all of a site's runs
    run: str
    cap: tuple[float, float] | None = None  # on their epsilon together, at that delta
    runs: Path | None = None

    def spent(self) -> tuple[float, float]:
        """The cost spent so far by this run, and that spent by all of the site's other runs."""
        by_run = self._on_account()
        for run, noted in self._noted().items():
            by_run[run] = max(by_run.get(run, 0.0), noted)
        return by_run.pop(self.run, 0.0), sum(by_run.values())

    def require_intact(self) -> None:
        """Refuse if the account lacks any of what this run's folder says that it has spent."""
        noted = self._noted().get(self.run)
        if noted and self._on_account().get(self.run, 0.0) < noted * (1 - ROUNDING):
            raise Refusal(LOST)

    def require_paid(self, slot: Slot) -> None:
        """Refuse if the account has no record of a release that the run has already made.

        This catches a whole site folder that was restored from a backup, whose notes are as old as
        its account.
        """
        if not self._stored(slot):
            raise Refusal(LOST)

    def require_room(self, whole: float) -> None:
        """Refuse a run whose `whole` cost would take the site past its cap on epsilon."""
        if self.cap and (total := self.spent()[1] + whole) > cost_of(*self.cap) * (1 + ROUNDING):
            now, then = (epsilon_of(each, self.cap[1]) for each in (total - whole, total))
            figures = (
                f"Other runs have spent epsilon {now:.3g}. With this one that would be {then:.3g}, "
                f"and the cap is {self.cap[0]:g}."
            )
            raise Refusal("the study would take it past its cap on epsilon") from InputError(
                figures
            )

    def release(
        self, slot: Slot, cost: float, whole: float, asked: object, make: Callable[[], Array]
    ) -> Array:
        """Pay for one noisy reply, and return it. The same request again gets it for nothing.

        Args:
            slot: What the reply is of, and its round. Each slot is filled only once.
            cost: What this reply costs.
            whole: The most that the run may spend in all.
            asked: The request, by which a repeat is recognised.
            make: Works out the reply, with its noise.

        Raises:
            Refusal: The slot was spent on another request, or the budget has no room.
        """
        if stored := self._stored(slot):
            if stored[0] == digest(asked) and stored[1]:
                return codec.decode(stored[1], np.ndarray)
            raise Refusal(f"it has already spent its budget for {slot[0]}. Use a new --out")
        self.require_room(whole)
        if (spent := self.spent()[0] + cost) > whole * (1 + ROUNDING):
            raise Refusal("the request would take it past the study's epsilon")
        reply = make()
        with transaction(self.path, TABLE) as database:
            row = self.run, *slot, cost, digest(asked), codec.encode(reply)
            cursor = database.execute("INSERT OR IGNORE INTO spent VALUES (?, ?, ?, ?, ?, ?)", row)
        if self.runs and cursor.rowcount:
            codec.save(self.runs / self.run / NOTE, spent)
        # If another process was quicker, its reply is the only one that may leave.
        return reply if cursor.rowcount else self.release(slot, cost, whole, asked, make)

    def forget_before(self, what: str, confirmed: int) -> None:
        """Delete stored replies that the server will not ask for again. Their cost stays."""
        with transaction(self.path, TABLE) as database:
            where = "WHERE run = ? AND what = ? AND round < ? AND reply NOT NULL"
            database.execute(f"UPDATE spent SET reply = NULL {where}", (self.run, what, confirmed))

    def _stored(self, slot: Slot) -> tuple[bytes, bytes | None] | None:
        """The digest of what was asked there, and the reply unless that is forgotten."""
        with transaction(self.path, TABLE) as database:
            query = "SELECT asked, reply FROM spent WHERE run = ? AND what = ? AND round = ?"
            return database.execute(query, (self.run, *slot)).fetchone()

    def _on_account(self) -> dict[str, float]:
        if not self.path.exists():
            return {}
        with transaction(self.path, TABLE) as database:
            return dict(database.execute("SELECT run, SUM(cost) FROM spent GROUP BY run"))

    def _noted(self) -> dict[str, float]:
        notes = self.runs.glob(f"*/{NOTE}") if self.runs else ()
        return {note.parent.name: codec.read(note, float) for note in notes}
