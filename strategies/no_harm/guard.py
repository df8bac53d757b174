"""How far a repair may go before it widens one of the party's other gaps."""

import numpy as np

from fedfair.base.arrays import Array
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.metrics.tally import Tally
from fedfair.metrics.weighted import tabulator_of
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Histogram

from ..offsets import OFFSETS, ZERO, counted_curves, rates_at, shifted, widest

GUARDED = ("dp_gap", "eo_gap")
# In standard errors. Offsets hardly move another attribute's gaps, but noise does.
ELSEWHERE = 2.0


class Guard:
    """Checks that a repair leaves a party's other gaps within limits, on its fitting rows.

    Each gap may be as wide as under the shared model, or as the baseline's less its standard error,
    whichever is wider. Other attributes' gaps get some slack for noise. `named` is the metric that
    is being repaired, which is not checked for that `attribute`.
    """

    def __init__(
        self, party: PartyContext, model: Model, named: str, attribute: int, pooled: Histogram
    ) -> None:
        self._attribute, self._named = attribute, named
        self._pooled = pooled.counts[attribute], pooled.headcounts[attribute]
        self._rules, self._sample = (
            party.study.rules(party.study.metrics.core),
            party.sample("fitting"),
        )
        sample = self._sample
        self._tabulator = tabulator_of(sample.labels, sample.groups, self._rules, sample.weights)
        self._said = model.say(self._sample)
        shared, noise = self._gaps(self._tabulator.counting(self._tabulator.tally(self._said)))
        others = np.arange(len(shared))[:, None] != attribute
        self._limits = np.fmax(shared + ELSEWHERE * noise * others, self._alone(party))
        self._unknown = np.isnan(shared[attribute])

    def allows(self, choice: Array) -> bool:
        """Whether those offsets keep within the limits. Each is an index into `OFFSETS`."""
        offsets = np.zeros((len(self._limits), len(choice)))
        offsets[self._attribute] = OFFSETS[choice]
        margins = shifted(self._said.margins, self._sample.groups, offsets)
        tally = self._tabulator.counting(
            self._tabulator.tally(ModelOutputs(margins, self._said.log_odds))
        )
        wider = self._gaps(tally)[0] > self._limits + 1e-9
        for at, name in enumerate(GUARDED):
            if name == self._named:
                wider[self._attribute, at] = False
            elif self._unknown[at]:  # too few rows here, so go by the federation's
                curves = counted_curves(*self._pooled, name, self._rules.min_rows)
                wider[self._attribute, at] = widest(rates_at(curves, choice)) > widest(
                    curves[..., ZERO]
                )
        return not wider.any()

    def _alone(self, party: PartyContext) -> Array:
        """Return the baseline's gaps less their errors, on the same rows so that luck cancels."""
        alone, model = party.alone()
        if not model:
            return np.array(np.nan)
        tally = self._tabulator.tally(model.say(alone.sample("fitting")))
        gaps, noise = self._gaps(self._tabulator.counting(tally))
        return gaps - noise

    def _gaps(self, counted: Tally) -> tuple[Array, Array]:
        """The guarded gaps by attribute, and about their standard errors."""
        metrics, even = self._rules.metrics, counted.evened()
        smoothed = (even.hits + 1) / (even.totals + 2)
        variances = smoothed * (1 - smoothed) / np.maximum(even.totals, 1) * (even.totals > 0)
        noise = metrics.widest(np.sqrt(np.sort(variances)[..., -2:].sum(axis=-1)))
        guarded = [metrics.names.index(name) for name in GUARDED]
        return metrics.gaps(counted.rates())[:, guarded], noise[:, guarded]
