"""Through which inputs do the groups' predictions differ, and since which round?

An attribution is the part of a row's predicted risk that one column accounts for, by integrated
gradients. It is measured from a reference row, and lies roughly between -1 and 1. A model's
reliance on an attribute is the mean absolute attribution to that attribute's own columns.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.analyses.base import Analysis, Exchange, Moment
from fedfair.analyses.frames import long, name_groups, stack, with_pool
from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.analyses.rounds.dynamics import STAGES
from fedfair.base.arrays import Array, ratio, subset, weighed
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.models.integrated_gradients import BuiltIn, baselines
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.jobs import Job
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Counted, Statistic, axes

if TYPE_CHECKING:
    from fedfair.models.captum_gradients import Attributor

ATTRIBUTION_BINS = 80  # over attributions, -1 to 1
TRACE_THINNING = 4  # rounds before the last get this many times fewer rows
RARE_SHARE = 0.1  # of the rows: a column in which fewer differ from its commonest value is rare
WITHHELD = "withheld: few people have another value than the usual, and it would show their groups"
NO_GRADIENT = "the network reads it by a look-up or a step, which gradients do not show"


class Reliance(Statistic):
    """The model's mean reliance on each attribute.

    The stages are the model that the party received and, if it trained, the model afterwards.
    """

    stored_as: ClassVar[str] = "fedfair.analyses.attribution:Reliance"

    means: Annotated[np.ndarray, axes("stage attribute")]
    rows: int

    def release(self, policy: Policy) -> "Reliance | None":
        return None if self.rows < policy.floor else self


class Attributions(Counted):
    """Attributions summed by group, and a histogram of those to the attribute itself."""

    stored_as: ClassVar[str] = "fedfair.analyses.attribution:Attributions"

    rows: Annotated[np.ndarray, axes("attribute group")]
    sums: Annotated[np.ndarray, axes("signed-or-absolute attribute group column")]
    histogram: Annotated[np.ndarray, axes("attribute group bin")]
    # For all rows and then each column, those whose value is not its commonest. They are never
    # stored, and leave a site only inside a secure sum.
    unusual: Annotated[np.ndarray | None, axes("attribute none-or-each-group column")] = None
    # If rows have weights, the sums are weighted. These are the weights of each group and bin.
    weights: Annotated[np.ndarray | None, axes("attribute group")] = None
    weighted_histogram: Annotated[np.ndarray | None, axes("attribute group bin")] = None

    def release(self, policy: Policy) -> "Attributions":
        """Withhold small groups, and the sums of a column in which few people have a rare value.

        Those few rows would stand out in their groups' sums. The histogram is blurred.
        """
        assert self.unusual is not None
        groups, unusual = policy.withheld_groups(self.rows, "attributed"), self.unusual[..., 1:]
        rare = unusual[0].sum(axis=0) < max(policy.floor, RARE_SHARE * self.unusual[0, :, 0].sum())
        columns = policy.few(unusual).any(axis=1, keepdims=True) & rare & ~groups[..., None]
        people = self.histogram * ~groups[..., None]
        histogram = policy.blurred(people, apart=2)
        sums = np.where(columns, np.nan, np.where(groups[..., None], 0, self.sums))
        withheld = {"rows": groups, "sums": columns}
        shown = Attributions(self.rows * ~groups, sums, histogram, withheld=withheld)
        if self.weights is not None and self.weighted_histogram is not None:
            shown.weights = self.weights * ~groups
            shown.weighted_histogram = policy.blurred(self.weighted_histogram, 2, people)
        return shown

    def summand(self, policy: Policy) -> "Attributions":
        """Replace NaN, which cannot be summed securely, by 0 and a flag in a third layer."""
        sums = np.concatenate([np.nan_to_num(self.sums), np.isnan(self.sums[:1])])
        return replace(self, sums=sums)

    def totalled(self, policy: Policy) -> "Attributions":
        """Restore NaN in each sum that any site flagged as unknown, and release the total."""
        return replace(self, sums=np.where(self.sums[2] > 0, np.nan, self.sums[:2])).release(policy)

    @property
    def spread(self) -> Array:
        """The histogram, by weight if rows have any."""
        return self.histogram if self.weighted_histogram is None else self.weighted_histogram

    @property
    def totals(self) -> Array:
        """Each group's rows, or their weight, by which its sums are divided to give means."""
        return self.rows if self.weights is None else self.weights

    @property
    def withheld_sums(self) -> Array:
        """Which sums are withheld for a rare value, shaped (attribute, group, column)."""
        return self.withheld.get("sums", np.zeros(self.sums.shape[1:], bool))


class Attribution(Analysis):
    """Makes the tables `attributions`, `attribution_spread`, `proxies` and `reliance`.

    The first three describe the final models. `reliance` follows the first seed through training:
    the trace has an array shaped (party, stage, attribute) for each of a few rounds.
    """

    explains = True
    after = ("estimates",)

    def covers(self, job: Job) -> bool:
        """Leave out images, and labels of more than two values, which have no one risk."""
        explained = job.audited and self.experiment.explain.enabled
        return explained and not (self.schema.classes or self.schema.pixels)

    def watch(self, party: PartyContext, moment: Moment) -> Reliance | None:
        if party.job.seed or party.round not in self._rounds or not len(party.sample("test")):
            return None
        if not self.experiment.mode.offers("single updates"):  # whose course this is
            return None
        rows = max(1, self.experiment.explain.rows // TRACE_THINNING)
        models = [each for each in (moment.received, moment.trained) if each is not None]
        own = np.abs([self._own(self._attribute(party, each, rows)) for each in models])
        means = np.average(own, axis=1, weights=subset(party.sample("test").weights, np.s_[:rows]))
        return Reliance(np.where(self._stated.any(axis=1), means, np.nan), own.shape[1])

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        shape = len(exchange.parties), len(STAGES), len(self.schema.attributes)
        for name, each in found.items():
            means = trace.setdefault(str(exchange.task.round), np.full(shape, np.nan))
            means[exchange.parties[name], : len(each.means)] = each.means

    def measure(self, party: PartyContext, model: Model) -> Attributions | None:
        if model.weights is None:
            return None
        values = self._attribute(party, model.weights, self.experiment.explain.rows)
        groups = party.sample("test").groups[: len(values), :, None]
        members = groups == np.arange(self.schema.group_count)
        bins = np.floor((self._own(values) + 1) / 2 * ATTRIBUTION_BINS)
        in_bin = bins.clip(0, ATTRIBUTION_BINS - 1)[..., None] == np.arange(ATTRIBUTION_BINS)
        by_group = members.transpose(1, 2, 0).astype(float)
        weights = subset(party.sample("test").weights, np.s_[: len(values)])
        weighted = weighed(by_group, weights)
        return Attributions(
            rows=members.sum(axis=0),
            sums=np.stack([weighted @ values, weighted @ np.abs(values)]),
            histogram=(by_group @ in_bin.swapaxes(0, 1)).astype(np.int32),
            unusual=self._unusual(party, len(values)),
            weights=None if weights is None else weighted.sum(axis=-1),
            weighted_histogram=None if weights is None else weighted @ in_bin.swapaxes(0, 1),
        )

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        means, spreads, courses, schema = [], [], [], self.schema
        names = [column.name for column in schema.columns]
        centres = (2 * np.arange(ATTRIBUTION_BINS) + 1 - ATTRIBUTION_BINS) / ATTRIBUTION_BINS
        stated = [each.name for each in schema.attributes if schema.features_of(each).any()]
        for model, by_party in found.by_party(self.name).items():
            rows, sums, counts, withheld = (
                _summed(by_party, name) for name in ("rows", "sums", "spread", "withheld_sums")
            )
            axes = {"model": model, "party": dict.fromkeys([*by_party, POOLED]), **found.group_axes}
            enough = rows >= self.experiment.groups.min_rows
            rows, counts = rows * enough, counts * enough[..., None]
            rows = np.repeat(rows[..., None], len(names), axis=-1)
            sizes = (_summed(by_party, "totals") * enough)[..., None]
            values = {"mean": ratio(sums[:, 0], sizes), "mean_absolute": ratio(sums[:, 1], sizes)}
            why = np.select([withheld > 0, np.isnan(values["mean"])], [1, 2])
            frame = long({**axes, "column": names}, {"rows": rows, **values, "reason": why})
            means.append(name_groups(frame[frame["rows"] > 0], schema))
            frame = long({**axes, "attribution": centres}, {"rows": counts})
            kept = (frame["rows"] > 0) & frame["attribute"].isin(stated)
            spreads.append(name_groups(frame[kept], schema))
        for model, (trace,) in found.traces(self.name).items():
            axes = {"model": model, "round": map(int, trace), "party": found.parties}
            axes |= {"stage": STAGES, "attribute": found.attributes}
            courses.append(long(axes, {"attribution": np.array(list(trace.values()))}).dropna())
        header = "model party attribute group column rows mean mean_absolute reason"
        attributions = stack(means, header)
        attributions["reason"] = np.take(["", WITHHELD, NO_GRADIENT], [*attributions["reason"]])
        return {
            "reliance": stack(courses, "model round party stage attribute attribution"),
            "attributions": attributions,
            "attribution_spread": stack(spreads, "model party attribute group attribution rows"),
            "proxies": proxies(attributions, found.tables["groups"], schema),
        }

    def _attribute(self, party: PartyContext, model: Array, rows: int) -> Array:
        """Return the attributions of the first `rows` test rows, shaped (row, column).

        Test rows are in random order, so the first few are a fair sample.
        """
        if not len(features := party.sample("test").features):  # a party of one row has none
            return np.zeros((0, len(self.schema.columns)))
        key = party.job.seed, party.job.alone, "baselines", rows
        starts = party.data.kept(key, lambda: baselines(features, party.scaler, self.schema, rows))
        return self._attributor.by_column(model, features[:rows], starts)

    def _unusual(self, party: PartyContext, rows: int) -> Array:
        """Count, for `Attributions.unusual`, the rows that lack each column's commonest value.

        If a column's reference is each row's opposite value, every row counts as unusual in it.
        """
        sample, found = party.sample("test"), np.ones((rows, 1 + len(self.schema.columns)))
        values = np.nan_to_num(
            party.data.rows.values[party.data.indices(party.job.seed, "test")[:rows]], nan=np.inf
        )
        for at, column in enumerate(self.schema.columns):
            if rows and not self.schema.is_opposed(column):
                kinds, counts = np.unique(values[:, at], return_counts=True)
                found[:, 1 + at] = values[:, at] != kinds[counts.argmax()]
        members = sample.groups[:rows].T[:, None] == np.arange(-1, self.schema.group_count)[:, None]
        return (members @ found).astype(int)

    def _own(self, values: Array) -> Array:
        """Sum the attributions to each attribute's own columns, shaped (row, attribute).

        The sum is NaN if one of those columns has no attribution.
        """
        unknown = np.isnan(values) @ self._stated.T
        return np.where(unknown, np.nan, np.nan_to_num(values) @ self._stated.T)

    @cached_property
    def _attributor(self) -> "Attributor | BuiltIn":
        if self.experiment.model.factory is None:
            return BuiltIn(self.study.backend.layout, self.schema)
        from fedfair.models.captum_gradients import Attributor  # imports torch

        return Attributor(self.study.pytorch, self.schema)

    @cached_property
    def _stated(self) -> Array:
        """By (attribute, column): whether the column states the attribute."""
        starts = [span.start for _, span in self.schema.spans()]
        return np.array([self.schema.features_of(each)[starts] for each in self.schema.attributes])

    @cached_property
    def _rounds(self) -> set[int]:
        """The rounds in which reliance is measured. More are early, when it changes fastest."""
        count = self.experiment.explain.rounds * self._stated.any()
        return {round(self.experiment.rounds * ((k + 1) / count) ** 2) for k in range(count)}


def _summed(by_party: dict[str, list[Attributions]], field: str) -> Array:
    """Sum one field over seeds for each party, and append the total over parties."""
    values = np.sum([[getattr(e, field) for e in seeds] for seeds in by_party.values()], axis=1)
    return with_pool(by_party, values)[1]


def proxies(attributions: pd.DataFrame, groups: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Split the difference between the most and the least flagged group among the columns.

    A row's attributions add up to its predicted risk less the reference row's, so their group means
    split the difference in mean risk. Each party has its own reference, so the difference is taken
    within each party and then averaged.

    Args:
        attributions: The table of that name.
        groups: The table of that name, which gives each group's selection rate.
        schema: The run's columns.
    """
    # Against its opposite, a column's effect shows in full in both groups, and so twice over.
    opposed = [column.name for column in schema.columns if schema.is_opposed(column)]
    frames = []
    pooled = groups[groups["party"] == POOLED]
    singly = attributions["party"] != POOLED
    own = attributions[singly if singly.any() else ~singly].dropna(subset="mean")
    for (model, attribute), rows in own.groupby(["model", "attribute"], sort=False):
        means = rows.pivot(index=["party", "column"], columns="group", values="mean")
        rates = pooled[(pooled["model"] == model) & (pooled["attribute"] == attribute)]
        # A rare group may have an extreme rate by chance, and few parties to compare it in.
        common = means.columns[means.notna().mean() >= 0.5]
        rates = rates[rates["group"].isin(common)].set_index("group")["selection_rate"]
        if len(rates) < 2 or rates.idxmax() == rates.idxmin():
            continue
        higher, lower = rates.idxmax(), rates.idxmin()
        carried = (means[higher] - means[lower]).groupby("column").mean().dropna()
        carried[carried.index.isin(opposed)] /= 2
        frame = carried.sort_values(ascending=False).rename("contribution").reset_index()
        frames.append(frame.assign(model=model, attribute=attribute, higher=higher, lower=lower))
    return stack(frames, "model attribute higher lower column contribution")
