"""Group thresholds (Hardt et al. 2016): one threshold for each group, the same at every party.

From the summed histograms of validation rows, each group's threshold is set so that its rate meets
a common one. That is the rate with the fewest errors or, if the run's rule fixes a share of people
to flag, the one that keeps that share. No decision is drawn by lot, so equalized odds is only
approached.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from fedfair.base.arrays import Array, subset
from fedfair.config.threshold import Threshold
from fedfair.methods.part import Mitigation
from fedfair.methods.postprocessor import Fitted
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Histogram

from .offsets import (
    MARGIN_BINS,
    OFFSETS,
    ZERO,
    GapName,
    Offsetting,
    as_table,
    counted_curves,
    margin_bins,
    nearest,
    rate_curves,
    rates_at,
    widest,
)

TARGETS = 200  # common rates that are tried, evenly spaced in the share predicted positive


class Thresholds(Offsetting):
    """Set each group's threshold so that the pooled gap closes. The simplest post-processor."""

    costs = "Two more exchanges, at the end."
    discloses = "As FedAvg, and each party's histogram of scores by group and label, once."

    class Settings(Mitigation):
        metric: GapName = "dp_gap"
        """The pooled gap to close."""

        budget: float = Field(0.0, ge=0, le=1)
        """How wide a pooled gap may remain. 0.05 is five percentage points."""

    def query(self, party: PartyContext, model: Model) -> Histogram:
        part: Literal["train", "validation"] = (
            "validation" if len(party.sample("validation")) else "train"
        )
        sample, attribute = party.sample(part), party.experiment.attribute(self.settings.attribute)
        return Histogram.of(margin_bins(model(sample)), MARGIN_BINS, sample, part).only([attribute])

    def fit(self, party: PartyContext, model: Model, pooled: Histogram) -> Fitted:
        at, floor = (
            party.experiment.attribute(self.settings.attribute),
            party.study.rules().min_rows,
        )
        choice = self.choose(
            pooled.counts[at], party.study.threshold, floor, subset(pooled.people, at)
        )
        return Fitted({"offsets": as_table(OFFSETS[choice], at, party.schema)})

    def choose(
        self, counts: Array, rule: Threshold, floor: int, people: Array | None = None
    ) -> Array:
        """Choose each group's offset, and return their indices into `OFFSETS`.

        Args:
            counts: The pooled histogram of margins, shaped (group, label, bin).
            rule: The run's threshold, which says what a change in decisions costs.
            floor: The fewest people on whom a group's rate may rest.
            people: The number of people behind each count, if the counts are weighted.
        """
        curves = counted_curves(
            counts, counts if people is None else people, self.settings.metric, floor
        )
        budget, unmoved = self.settings.budget, np.full(len(counts), ZERO)
        if widest(curves[..., ZERO]) <= budget:
            return unmoved
        flagged = counts[..., ::-1].cumsum(axis=-1)[..., ::-1][..., 1:]
        shares = flagged.sum(axis=(0, 1)) / counts.sum()
        tried = np.unique([ZERO, *np.searchsorted(-shares, np.linspace(-1, 0, TARGETS))])
        common = rate_curves(counts.sum(axis=0, keepdims=True), self.settings.metric)[0]
        choices = [
            nearest(curves, curves[..., ZERO].clip(each - budget / 2, each + budget / 2), unmoved)
            for each in np.moveaxis(common[..., tried[tried < len(OFFSETS)]], -1, 0)
        ]
        by_label = flagged[np.arange(len(counts)), :, np.array(choices)].sum(axis=1)
        costs = _costs(by_label - flagged[..., ZERO].sum(axis=0), counts, rule)
        if len(curves) > 1:  # one threshold cannot meet two rates, so the remaining gap counts too
            costs += [max(widest(rates_at(curves, each)) - budget, 0) for each in choices]
        return choices[costs.argmin()]


def _costs(more: Array, counts: Array, rule: Threshold) -> Array:
    """Given how many more rows of each label are flagged, by (choice, label)."""
    if rule.kind == "probability":
        return more @ [2 * rule.value, -2 * (1 - rule.value)] / counts.sum()
    if rule.kind == "sensitivity":
        return np.abs(more[:, 1]) / (counts[:, 1].sum() or 1)
    return np.abs(more.sum(axis=1)) / counts.sum()
