"""What a run's server can learn of its parties, as the settings `silos` and `privacy` decide.

Outside `config` and `aggregation` nothing reads those settings. It asks what the mode offers.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

Offer = Literal[
    "pooled rows",  # everyone's rows are in one place, so nothing is withheld
    "single updates",  # the server reads each party's own, and not just their sum
    "counts by party",  # likewise for counts
    "exact counts",  # what a party sends may rest on its rows as a whole, and has no noise
]


@dataclass(frozen=True)
class Mode:
    """What an aggregator offers to methods and analyses, and how reports put that."""

    offered: frozenset[Offer]
    withholder: str = ""  # as in "... counts for women"
    route: str = "in each site's own name"  # by which updates and counts reach the coordinator
    budget: tuple[float, float] | None = None  # epsilon and delta

    def offers(self, capability: Offer) -> bool:
        """Whether methods and analyses can count on this in the run."""
        return capability in self.offered

    @property
    def noise(self) -> str:
        """The budget in words, if there is one."""
        return "epsilon {:g}, delta {:g}".format(*self.budget) if self.budget else ""


OPEN = Mode(frozenset({"pooled rows", "single updates", "counts by party", "exact counts"}))
SUPPRESSED = Mode(OPEN.offered - {"pooled rows"}, "sites withhold their")
SECURE = Mode(frozenset({"exact counts"}), "the floor withholds the", "only as sums over all sites")


@cache
def noised(inner: Mode, epsilon: float, delta: float) -> Mode:
    """The mode of sites that add noise to all that they send by the `inner` one."""
    offered = inner.offered - {"counts by party", "exact counts"}
    return replace(inner, offered=offered, budget=(epsilon, delta))
