"""LoGoFair (Zhang et al. 2025): the most accurate decisions under a local and a global bound.

For two groups, with s = -1 or +1, p a row's calibrated risk, t the threshold and pi = P(a, k),
    decide 1  if  2 (p - t) + s w (lambda / P(a) + mu_k / pi) > 0
where w is 1 for demographic parity. For equal opportunity it is p, and the shares are of positives.
The paper descends a smoothed dual in mu and lambda, over many rounds. We solve the same dual in two
exchanges. The first sums P(a). In the second each party finds its own mu for every lambda on a
grid, and sends its part of the pooled gap there. Lambda is the least that meets the global bound.
docs/reference/strategies.md lists how the authors' code differs.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec.structs import replace
from pydantic import Field
from scipy.special import expit, logit

from fedfair.base.arrays import Array, share, subset, weighed
from fedfair.config.experiment import Experiment
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.part import Mitigation
from fedfair.methods.postprocessor import Fitted
from fedfair.models.regression import worth
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Additive, GroupSums, axes

from .offsets import REACH, Offsetting, as_table

SIGNS = np.array([-1.0, 1.0])
# In units of the smaller group's share, closer together near 0.
LAMBDAS = 4 * np.sinh(np.linspace(-5, 5, 401)) / np.sinh(5)
HALVINGS, MOST_MU = 30, 16.0
PRIOR_ROWS = 10  # that hold a group's calibration to the model's own


class Profile(Additive):
    """The party's part of the pooled gap, for each of a grid of multipliers."""

    parts: Annotated[np.ndarray, axes("multiplier")]
    totals: Annotated[np.ndarray, axes("side")]  # the two groups' in the federation, as it was told
    parties: int

    def release(self, policy: Policy) -> Self:
        """Round the parts. They come from shielded rows, at one knot for every `floor` rows."""
        return replace(self, parts=self.parts.round(4))


class LoGoFair(Offsetting):
    """Set two groups' thresholds at each party, to bound both its own gap and the pooled one."""

    costs = "Three more exchanges, at the end, and a version of the model for each party."
    discloses = (
        "As FedAvg, and each party's groups' sizes and how its thresholds would move the gap."
    )
    exchanges = 2

    class Settings(Mitigation):
        metric: Literal["dp_gap", "opportunity_gap"] = "dp_gap"
        """The gap to bound."""

        local_bound: float = Field(0.01, ge=0, le=1)
        """The widest gap that is allowed within each party. 0.01 is one percentage point."""

        global_bound: float = Field(0.01, ge=0, le=1)
        """The widest gap that is allowed over all parties' rows together."""

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        attribute = schema.attributes[experiment.attribute(self.settings.attribute)]
        if len(attribute.groups) != 2:
            said = f"it is for two groups, and '{attribute.name}' has {len(attribute.groups)}"
            raise ValueError(f"{said}. `thresholds` and `no-harm` take any number.")

    def query(self, party: PartyContext, model: Model) -> GroupSums:
        sample = party.sample("fitting")
        counted = sample.labels == 1 if self.settings.metric != "dp_gap" else np.ones(len(sample))
        return GroupSums.of(counted, sample, "fitting")

    def refine(self, party: PartyContext, model: Model, pooled: GroupSums) -> Profile:
        totals = pooled.sums[party.experiment.attribute(self.settings.attribute), :2]
        return Profile(Dual(party, model, self.settings, totals).profile(), totals, 1)

    def fit(self, party: PartyContext, model: Model, pooled: Profile) -> Fitted:
        bound, gaps = self.settings.global_bound, np.maximum.accumulate(pooled.parts)
        unbound = gaps[len(gaps) // 2]
        multiplier = np.interp(np.clip(unbound, -bound, bound), gaps, LAMBDAS) * (
            abs(unbound) > bound
        )
        dual = Dual(party, model, self.settings, pooled.totals / pooled.parties)
        at = party.experiment.attribute(self.settings.attribute)
        return Fitted({"offsets": as_table(dual.offsets(multiplier), at, party.schema)})


class Dual:
    """One party's part of the problem. Group 1's rate less group 0's rises with each multiplier."""

    def __init__(self, party: PartyContext, model: Model, settings: Any, totals: Array) -> None:
        self._settings, self._totals, self._cut = settings, totals, model.cut
        sample, floor = party.sample("fitting", shielded=True), party.study.rules().min_rows
        groups = sample.groups[:, party.experiment.attribute(settings.attribute)]
        self._groups = [_Group(sample[groups == g], model, settings.metric, floor) for g in (0, 1)]
        self._sizes = np.array([each.size for each in self._groups])
        self._has_gap = self._sizes.all()

    def profile(self) -> Array:
        """Return the party's part of the pooled signed gap, at each of `LAMBDAS`."""
        if not self._totals.all():
            return np.zeros(len(LAMBDAS))
        return self._rates(self._shifts(LAMBDAS)) @ (SIGNS * self._sizes / self._totals)

    def offsets(self, multiplier: float) -> Array:
        """Return the two groups' offsets on the margin, in log-odds, at the chosen lambda."""
        (cuts,) = self._cuts(self._shifts(np.array([multiplier])))
        return (self._cut - cuts).clip(-REACH, REACH)

    def _shifts(self, lambdas: Array) -> Array:
        """By (lambda, group), with the least mu that keeps the party's own gap within its bound."""
        shared = np.outer(lambdas, share(SIGNS * self._totals.min(), self._totals))
        if not self._has_gap:
            return shared
        own, bound = SIGNS * self._sizes.min() / self._sizes, self._settings.local_bound
        unbound = self._rates(shared) @ SIGNS
        mu, wanted = np.zeros(len(lambdas)), unbound.clip(-bound, bound)
        for halving in range(1, HALVINGS):
            gaps = self._rates(shared + np.outer(mu, own)) @ SIGNS
            mu += np.sign(wanted - gaps) * MOST_MU / 2**halving
        return shared + np.outer(mu * (wanted != unbound), own)

    def _cuts(self, shifts: Array) -> Array:
        """In the model's log-odds."""
        risk = expit(self._cut)
        if self._settings.metric == "dp_gap":
            risks = risk - shifts / 2
        else:
            risks = 2 * risk / np.maximum(2 + shifts, 1e-9)
        return logit(risks.clip(1e-9, 1 - 1e-9)) - [each.shift for each in self._groups]

    def _rates(self, shifts: Array) -> Array:
        cuts = zip(self._groups, self._cuts(shifts).T, strict=True)
        return np.stack([each.rates(own) for each, own in cuts], axis=-1)


class _Group:
    def __init__(self, sample: Sample, model: Model, metric: str, floor: int) -> None:
        log_odds = model.say(sample).log_odds.astype(float) if len(sample) else np.zeros(0)
        risks, known = expit(log_odds), sample.labels >= 0
        # One Newton step on the intercept calibrates the group, as far as its rows bear out.
        scaled = worth(subset(sample.weights, known))
        spread = weighed((risks * (1 - risks))[known], scaled).sum() + PRIOR_ROWS / 4
        missed = weighed((sample.labels - risks)[known], scaled).sum()
        self.shift = missed / spread * (model.tells == "risk")
        counted = np.s_[:] if metric == "dp_gap" else sample.labels == 1
        scores, weights = log_odds[counted], subset(sample.weights, counted)
        people = len(scores) * (len(scores) >= floor)
        self.size = people if weights is None or not people else weights.sum()
        places = np.linspace(1, 0, max(people // floor, 1) + 1)
        self._knots = np.quantile(scores, 1 - places) if people else np.zeros(2)
        self._above = places
        if people and weights is not None:  # the knots are still `floor` people apart
            ordered = weights[np.argsort(scores)]
            below = np.append(0, (ordered[1:] + ordered[:-1]).cumsum())
            self._above = 1 - np.quantile(below / (below[-1] or 1), 1 - places)

    def rates(self, cuts: Array) -> Array:
        return np.interp(cuts, self._knots, self._above)
