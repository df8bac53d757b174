"""What a site sends under a privacy budget. The noise is already on it, so it leaves as it is."""

from typing import Annotated, Self

import numpy as np
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Additive, Statistic, axes

NOISY = "noisy"  # a reply's section


class Noisy(Additive):
    """Counts with noise: of rows by label, input or score, or by group, label and decision."""

    counts: Annotated[np.ndarray, axes("cell")]
    variance: float  # of the noise on each

    @property
    def deviation(self) -> float:
        """The standard deviation of the noise on each count."""
        return self.variance**0.5

    @property
    def at_least_one(self) -> Array:
        """The counts with none below 1, so that they are safe to divide by."""
        return self.counts.clip(1)

    def above(self, deviations: float) -> Array:
        """The counts, with 0 for each that is not that far above the noise."""
        return np.where(self.counts >= deviations * self.deviation, self.counts, 0)

    def release(self, policy: Policy) -> Self:
        return self


class Spent(Statistic):
    """What the run has cost the site."""

    epsilon: float
    delta: float

    def release(self, policy: Policy) -> Self:
        return replace(self, epsilon=round(self.epsilon, 6))

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> Self:
        return self.release(policy)
