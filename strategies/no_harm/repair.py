"""The party's side of `no-harm`: narrow its own gap in its copy of the final model."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from fedfair.base.arrays import Array, ratio
from fedfair.methods.part import Mitigation
from fedfair.methods.postprocessor import Fitted
from fedfair.metrics.weighted import tabulator_of
from fedfair.party.context import Model, PartyContext
from fedfair.party.planning import plan_training
from fedfair.party.training import train
from fedfair.protocol.messages import Objective
from fedfair.protocol.statistics import Histogram

from ..offsets import (
    MARGIN_BINS,
    OFFSETS,
    RATES,
    REACH,
    ZERO,
    GapName,
    as_table,
    margin_bins,
    nearest,
    overall_rates,
    rate_curves,
    rates_at,
    shifted,
    widest,
)
from .guard import Guard
from .repairs import Repaired

TRUST = (1, 0.75, 0.5, 0.25, 0)  # in the federation's offsets, given up until the bound holds
DOSES = np.linspace(0, 1, 41)  # shares of the offsets, tried in turn


class Wish(Mitigation):
    """What one party asks of its repair: which gap to narrow, how far, and by what means."""

    metric: GapName = "dp_gap"
    """The gap that a party narrows."""

    budget: float | None = Field(None, ge=0, le=1)
    """The widest gap that a party accepts. 0.05 is five percentage points. With a budget, the
    repair may widen other gaps. Without one, the gap is to be no wider than under the party's
    baseline, and the other gaps are protected.
    """

    form: Literal["offsets", "training"] = "offsets"
    """How the repair is made. `offsets` moves each group's threshold, so it needs each person's
    group in order to predict. `training` trains weights of the party's own to imitate those
    decisions.
    """


class Repairer:
    """Repairs the shared model at one party, given its wish and the federation's histogram."""

    def __init__(self, party: PartyContext, wish: Wish, pooled: Histogram) -> None:
        self._party, self._wish = party, wish
        self._attribute = party.experiment.attribute(wish.attribute)
        self._pooled = pooled
        self._unseen: Literal["train", "validation"] = (
            "validation" if len(party.sample("validation")) else "train"
        )
        # A model's errors on its training rows flatter it, but its selection rates do not.
        whole = wish.metric == "dp_gap" or self._unseen == "train"
        self._among: Literal["fitting", "validation"] = "fitting" if whole else "validation"
        self._sample = sample = party.sample(self._among)
        rules = party.study.rules(party.study.metrics.core)
        self._tabulator = tabulator_of(sample.labels, sample.groups, rules, sample.weights)
        self._counts = self._tabulator.estimable[self._attribute, RATES[wish.metric], :]
        self._worth = self._tabulator.sizes.effective[self._attribute, RATES[wish.metric], :]

    def repair(self, model: Model, epochs: int) -> Fitted:
        """Choose each group's offset, and return those or weights that imitate them.

        `epochs` limits the training of such weights. The result has a `Repaired` for the tables.
        """
        wish, (curves, rows), weights, arrays = self._wish, self._curves(model), None, {}
        bound, alone_totals = (
            self._standalone_gap(model) if wish.budget is None else (wish.budget, None)
        )
        choice, dose = self._choose(curves, rows, bound), 1.0
        if wish.budget is None:
            guard = Guard(self._party, model, wish.metric, self._attribute, self._pooled)
            dose = next((d for d in DOSES[:0:-1] if guard.allows(_dosed(choice, d))), 0.0)
            choice = _dosed(choice, dose)
        rates = rates_at(curves, choice)
        if wish.form == "training":
            model = self._distil(model, rates, choice, epochs)
            weights, rates = model.deciding, self._curves(model)[0][..., ZERO]
        else:
            arrays["offsets"] = self._table(OFFSETS[choice])
        reached = widest(rates) if self._counts.sum(axis=1).max() > 1 else np.nan
        met = None if np.isnan(reached) else bool(reached <= bound + 1e-9)
        about = self._attribute, wish.metric, wish.form, float(bound), float(reached), met
        totals = self._tabulator.sizes.rows * self._tabulator.estimable
        return Fitted(
            arrays, weights, Repaired(*about, self._among, float(dose), alone_totals, totals)
        )

    def _choose(self, curves: Array, rows: Array, bound: float) -> Array:
        """Each group's offset, as an index into OFFSETS."""
        pooled = rate_curves(self._pooled.counts[self._attribute], self._wish.metric)
        prior = nearest(pooled[0], overall_rates(*pooled), np.full(rows.shape[1], ZERO))
        candidates = [_shrunk(curves, rows, self._worth, prior, trust) for trust in TRUST]
        if self._wish.budget is not None:  # the least that meets it
            doses = [_dosed(candidates[0], dose) for dose in DOSES]
            candidates = doses + candidates
        elif widest(curves[..., ZERO]) < min(
            bound, *(widest(rates_at(curves, c)) for c in candidates)
        ):
            return np.full(rows.shape[1], ZERO)  # one offset cannot always help two rates
        gaps = np.array([widest(rates_at(curves, choice)) for choice in candidates])
        return candidates[np.maximum(gaps, bound).argmin()]

    def _distil(self, model: Model, wanted: Array, choice: Array, epochs: int) -> Model:
        """Train the model toward its own shifted predictions, so that it needs no offsets.

        The targets hold no label noise to overfit. After each epoch they move further by
        whatever offset is still needed, which lets proxies stand in for a hidden attribute.
        """
        sample, centre = self._sample, np.full(len(choice), ZERO)
        log_odds, pushes = model.say(sample).log_odds, OFFSETS[choice]
        best, least_miss = model, _miss(self._curves(model)[0], wanted)
        for epoch in range(epochs if least_miss else 0):
            taught = replace(
                sample, labels=expit(shifted(log_odds, sample.groups, self._table(pushes)))
            )
            party, weights = (
                replace(self._party, round=self._party.round + epoch),
                np.asarray(model.weights if model.deciding is None else model.deciding),
            )
            plan = plan_training(party, taught, weights, Objective())
            model = replace(model, deciding=train(party, weights, plan).model)
            curves = self._curves(model)[0]
            if (miss := _miss(curves, wanted)) < least_miss:
                best, least_miss = model, miss
            pushes = (pushes + OFFSETS[nearest(curves, wanted, centre)] / 2).clip(-REACH, REACH)
        return best

    def _curves(self, model: Model) -> tuple[Array, Array]:
        """As `rate_curves`, with NaN for cells that are too small to count."""
        found = Histogram.of(
            margin_bins(model(self._sample)), MARGIN_BINS, self._sample, self._among
        )
        curves, rows = rate_curves(found.counts[self._attribute], self._wish.metric)
        return np.where(self._counts[..., None], curves, np.nan), rows * self._counts

    def _standalone_gap(self, shared: Model) -> tuple[float, Array]:
        """Return the baseline's gap and the rows behind it. With no baseline, use `shared`."""
        alone, model = self._party.alone()
        model = model or shared
        tabulator = alone.tabulator(self._unseen, alone.study.metrics.core)
        gaps = tabulator.gaps(model.say(alone.sample(self._unseen)))
        gap = gaps[self._attribute, tabulator.metrics.names.index(self._wish.metric)]
        return np.nan_to_num(gap, nan=1), tabulator.sizes.rows * tabulator.estimable

    def _table(self, by_group: Array) -> Array:
        return as_table(by_group, self._attribute, self._party.schema)


def _dosed(choice: Array, dose: float) -> Array:
    return np.rint(ZERO + dose * (choice - ZERO)).astype(int)


def _shrunk(curves: Array, rows: Array, worth: Array, prior: Array, trust: float) -> Array:
    """Start from the federation's offsets, and correct what the party's rows show beyond noise.

    A group that is d from the overall rate there, with standard error s, is moved by
    d * max(0, 1 - trust * s^2 / d^2): not at all within noise, and fully when far out. The
    error goes by how many equally weighted rows its `rows` are `worth`.
    """
    centre, found = overall_rates(curves, rows), rates_at(curves, prior)
    distance, variance = found - centre, ratio(centre * (1 - centre), worth * (rows > 0))
    believed = (1 - trust * variance / np.maximum(distance**2, 1e-12)).clip(0)
    return nearest(curves, found - believed * distance, prior)


def _miss(curves: Array, wanted: Array) -> float:
    return np.nan_to_num(np.abs(curves[..., ZERO] - wanted)).max()
