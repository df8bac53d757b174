"""How did a gap move between people of the same party?

A pooled gap also compares one party's people with another's, and so can narrow while it widens at
every party (Simpson's paradox). Here each party takes the difference between two groups, and those
differences are averaged with Mantel and Haenszel's weights.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import add
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.analyses.base import Analysis, Tested, seeds_of
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.quality.estimates import Estimated
from fedfair.base.arrays import Array, share
from fedfair.metrics.comparison import counting
from fedfair.metrics.intervals import Cells, gain_interval
from fedfair.metrics.moments import Moments
from fedfair.party.context import PartyContext
from fedfair.party.folds import Folds, in_turn
from fedfair.protocol.jobs import Job
from fedfair.protocol.policy import Policy, Rows
from fedfair.protocol.statistics import Counted, axes

HEADER = "model attribute metric figure group other_group standalone joined verdict p_value"


class Differences(Counted):
    """Two models' differences between each two groups of the party, weighted by their rows.

    For each pair of groups, `moments` has the first group's measure less the second's, times Mantel
    and Haenszel's weight. Adding these over parties gives the weighted mean difference.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.within:Differences"

    moments: Annotated[Moments, axes("attribute figure pair-of-groups ...")]
    among: Rows
    # The fewer of the two models' units in each group, with everyone last. They never leave.
    units: Annotated[np.ndarray | None, axes("attribute figure group")]

    @classmethod
    def of(cls, groups: Moments, among: Rows) -> Self:
        """Take the differences from two models' moments by group, with everyone last."""
        first, second = (groups[:-1, :, at] for at in _pairs(groups.hits.shape[2]))
        weights = share(first.totals * second.totals, first.totals + second.totals)
        values, by_seed, covariances = (
            (read(first), read(second))
            for read in (
                lambda each: share(each.hits, each.totals),
                lambda each: share(each.by_seed, each.totals[..., None, :]),
                Moments.covariances,
            )
        )
        products = np.zeros_like(first.products)
        squared = weights[..., None, :, None] * weights[..., None, None, :]
        products[..., ::2, ::2] = np.add(*covariances) * squared
        moments = Moments(
            np.subtract(*values) * weights,
            weights,
            np.minimum(first.units, second.units),
            products,
            np.subtract(*by_seed) * weights[..., None, :],
        )
        if groups.squares is not None:
            worth = np.minimum(first.effective, second.effective)
            moments.people, moments.squares = moments.units, share(weights**2, worth)
        return cls(moments, among, groups.units.min(axis=-1))

    def release(self, policy: Policy) -> Self:
        assert self.units is not None
        # A seed's share rests on its own rows, of which less may be shown.
        withheld = policy.withheld_cells(self.units, "test")[:-1]
        first, second = _pairs(withheld.shape[-1])
        return self._without(withheld[..., first] | withheld[..., second])

    def summand(self, policy: Policy) -> Self:
        return replace(self, among="folds", units=None)

    def totalled(self, policy: Policy) -> Self:
        return self._without(self.moments.units.min(axis=-1) < policy.floor)

    def _without(self, pairs: Array) -> Self:
        moments = self.moments.keep(~pairs)
        return replace(self, moments=moments, units=None, withheld={"moments": pairs})


class Within(Analysis):
    """Makes the table `within_parties`, which checks each pooled gap within the parties.

    It follows the two groups that are furthest apart in the pooled rows, under the baseline or the
    shared model, whichever has the wider gap.
    """

    after = ("estimates",)

    def covers(self, job: Job) -> bool:
        return job.audited and job.federated and self.experiment.is_offered(job.model)

    def compare(self, party: PartyContext, final: Mapping[Job, Tested]) -> Differences | None:
        sides = [seeds_of(job, final) for job in (party.job.baseline, party.job)]
        if not all(sides):
            return None
        folds, (first, second) = Folds.of(party.data), (in_turn(e.said for e in s) for s in sides)
        return Differences.of(folds.moments(self.study.metrics.watched, first, second), folds.among)

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        rows = []
        for job, by_party in found.comparisons(self.name):
            estimated: Estimated = found.shared["estimates"][job]
            if estimated.against and len(found.parties) > 1:
                within = reduce(add, (each.moments for each in by_party.values()))
                pooled = estimated.against.paired.moments
                rows += [(job.model, *row) for row in self._rows(within, pooled)]
        return {"within_parties": pd.DataFrame(rows, columns=HEADER.split())}

    def _rows(self, within: Moments, pooled: Moments) -> Iterator[tuple[Any, ...]]:
        watched, metrics, cells = self.study.metrics.watched, self.study.metrics, Cells.of(within)
        values = np.where(counting(pooled, self.study.rules()), pooled.values(), np.nan)
        first, second = _pairs(self.schema.group_count)
        for at, attribute in enumerate(self.schema.attributes):
            for metric in watched.names:
                own = values[at, metrics.figures_of[metric]]
                spreads = np.fmax.reduce(np.abs(own[:, first] - own[:, second]), axis=-1)
                if np.isnan(spreads).all():
                    continue
                part, pair = np.unravel_index(np.nanargmax(spreads), spreads.shape)
                figure = watched.figures_of[metric][part]
                if within.units[at, figure, pair].min() >= self.experiment.groups.min_rows:
                    names = attribute.groups[first[pair]], attribute.groups[second[pair]]
                    found = _judged(cells.at(at, [figure], slice(pair, pair + 1)))
                    yield attribute.name, metric, watched.columns[figure], *names, *found


def _judged(cells: Cells) -> tuple[float, float, str, float]:
    """Return the signed difference under each model, and the verdict and p-value on its size.

    Its size has clearly changed if the two models' differences are clearly neither equal nor
    opposite.
    """
    signs = np.array([-1, 1])
    opposed = cells._replace(
        values=cells.values * signs,
        by_seed=cells.by_seed * signs,
        covariances=cells.covariances * np.outer(signs, signs),
    )
    change = gain_interval(cells)
    p_value = max(change.p_value, gain_interval(opposed).p_value)
    way = "worse" if abs(change.after) > abs(change.before) else "better"
    return change.before, change.after, way if p_value < 0.05 else "unclear", p_value


def _pairs(groups: int) -> tuple[Array, ...]:
    return np.triu_indices(groups, 1)
