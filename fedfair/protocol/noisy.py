"""What a site sends under a privacy budget. The noise is already on it, so it leaves as it is."""

from typing import Annotated, Self

import numpy as np
from msgspec.structs import replace

from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Additive, Statistic, axes

NOISY = "noisy"  # a reply's section
SURE = 4.0  # deviations of noise, above which a count is taken to hold rows
POWERS = 2.0 ** np.arange(-12, 41)
SIZE_EDGES = np.concatenate([-POWERS[::-1], POWERS])  # of a number whose scale is not known
SCORE_EDGES = np.arange(-32, 33) / 4  # in log-odds


class Noisy(Additive):
    """Counts with noise: by column and size, label and score, or attribute, group and outcome."""

    counts: Annotated[np.ndarray, axes("cell")]
    variance: float  # of that noise
    rows: int  # the site's, which the budget does not hide
    counted: int  # how many rows went in, some perhaps several times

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
