"""A model's figures and their intervals, from confusion counts that carry noise."""

import numpy as np

from fedfair.analyses.paired import Paired
from fedfair.base.arrays import Array, ratio
from fedfair.data.schema import Schema
from fedfair.metrics.comparison import floors, judge_with_levels
from fedfair.metrics.moments import Moments
from fedfair.party.study import Study
from fedfair.protocol.noisy import SURE, Noisy

LEAST = 0.5  # rows in a cell, so that no rate is taken to be surely 0 or 1


def as_paired(noisy: Noisy, study: Study) -> Paired:
    """The model beside itself, from counts by (attribute, group, cell) as a Tabulator has them.

    A figure's units are as many rows as would be that precise without noise.
    """
    metrics, schema, rules = study.metrics, study.schema, study.rules()
    counts, variances = _with_everyone(noisy, schema)
    tally, times = metrics.tally(counts), max(np.ceil(noisy.counted / noisy.rows), 1)
    # Noise on a cell varies a figure as that many more rows there would.
    terms = np.array([metrics.hit, metrics.counted] * 2)
    spread = counts * times + variances
    products = np.einsum("agc,ifc,jfc->afgij", spread, terms, terms)
    rates = np.nan_to_num(
        ratio(tally.hits + noisy.variance**0.5, tally.totals + 2 * noisy.variance**0.5)
    )
    rates = np.where(tally.totals > 0, rates, 0.5)
    centring = np.stack([np.ones_like(rates), -rates], axis=-1)
    of_rates = np.einsum("...i,...ij,...j", centring, products[..., :2, :2], centring)
    units = np.nan_to_num(ratio(rates * (1 - rates) * tally.totals**2, of_rates))
    hits, totals, units = (np.stack([each] * 2, -1) for each in (tally.hits, tally.totals, units))
    moments = Moments(hits, totals, units, np.stack([products] * 2, 3), 0 * hits[..., None, :])
    moments = moments.keep(kept := units[..., 1] >= rules.min_rows)
    judged = *judge_with_levels(moments, rules), floors(moments, rules)
    return Paired(
        moments, "test", *judged, None, withheld={"moments": ~kept & (totals[..., 1] > 0)}
    )


def _with_everyone(noisy: Noisy, schema: Schema) -> tuple[Array, Array]:
    """Counts and the variance of each. Everyone is the sum of the first attribute's groups."""
    sizes = np.array([len(each.groups) for each in schema.attributes])
    possible = np.zeros(noisy.counts.shape, bool)
    labelled = slice(2 * bool(schema.classes), 4)
    possible[..., labelled] = (np.arange(schema.group_count + 1) <= sizes[:, None])[..., None]
    # Most tables have nobody without a group, and those cells would add nothing but noise.
    ungrouped = noisy.counts[0, 0, labelled]
    possible[0, 0] &= ungrouped.sum() > SURE * (len(ungrouped) * noisy.variance) ** 0.5
    found = []
    for each in (possible * noisy.counts.clip(LEAST), possible * noisy.variance):
        everyone = np.pad(
            each[:1].sum(axis=1, keepdims=True), ((0, 0), (0, schema.group_count - 1), (0, 0))
        )
        found.append(np.concatenate([each[:, 1:], everyone]))
    return found[0], found[1]
