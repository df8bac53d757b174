"""Whose updates move whose gap?

    influence[i, j] = sum over rounds of gap_j(aggregate without i) - gap_j(aggregate)

Party i is the source and party j the target. A positive influence means that the source's updates
narrow the target's gap. Under `--influence exact`, each target scores every leave-one-out model.
Under `gradient`, it sends its gaps' gradients, from which the server estimates the same changes.
"""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import add
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd

from fedfair.analyses.base import Analysis, Exchange, Moment
from fedfair.analyses.cohort import CohortMoment, WatchesCohorts
from fedfair.analyses.frames import columns, known_mean, long, stack
from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.base.arrays import Array, ratio
from fedfair.config.experiment import Experiment
from fedfair.data.rows import POOLED
from fedfair.data.sample import Sample
from fedfair.metrics.gaps import ACCURACY, SELECTION
from fedfair.metrics.tabulator import Tabulator, effective_rows, gap_ends
from fedfair.metrics.tally import Tally
from fedfair.party.context import PartyContext
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import Job
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Counts, Statistic, axes

NEGLIGIBLE_SLOPE = 1e-6  # relative to the steepest row's


class GapChanges(Statistic):
    """How the party's gaps change when each source's update is left out."""

    stored_as: ClassVar[str] = "fedfair.analyses.influence:GapChanges"

    changes: Annotated[np.ndarray, axes("source attribute metric")]

    def release(self, policy: Policy) -> Self:
        """Release them as they are. Sites send them only if a study asks for exact influence."""
        return self


class GapGradients(Statistic):
    """The gradients of the party's smoothed gaps, from shielded rows that it did not train on."""

    stored_as: ClassVar[str] = "fedfair.analyses.influence:GapGradients"

    gradients: Annotated[np.ndarray, axes("attribute metric weight")]
    # The effective number behind each, which never leaves.
    rows: Annotated[np.ndarray | None, axes("attribute metric")]

    @classmethod
    def of(cls, party: PartyContext, model: Array, sample: Sample, slopes: Array) -> Self:
        """Compute the gradients in the weights, from each gap's slope in each row's log-odds.

        `slopes` is shaped (attribute, metric, row).
        """
        flat = slopes.reshape(slopes.shape[0] * slopes.shape[1], len(sample))
        sizes = np.abs(flat)
        steepest = sizes.max(axis=1, keepdims=True, initial=1e-30)
        rows = (sizes >= NEGLIGIBLE_SLOPE * steepest).any(axis=0)
        rows[:1] = True  # never an empty product
        gradients = party.study.backend.margin_gradients(
            model, sample.features[rows], sample.labels[rows], flat.compress(rows, axis=1)
        )
        gradients, worth = gradients.reshape(*slopes.shape[:2], -1), effective_rows(slopes)
        return cls(np.where(worth[..., None] >= 1, gradients, np.nan), worth)

    def release(self, policy: Policy) -> "GapGradients":
        assert self.rows is not None
        enough = self.rows[..., None] >= policy.floor
        return GapGradients(np.where(enough, self.gradients, np.nan), None)


class Influence(Analysis, WatchesCohorts):
    """Makes the tables `influence` and `cumulative_influence`.

    If no party has a gap of its own, the one target is the pool of all their rows. The trace has:

    - `sums`: the changes summed over rounds, shaped (source, target, attribute, metric).
    - `rounds`: in how many rounds each target could measure each gap.
    - `measured` and `last`: the number of rounds that were measured, and the last of them.
    - `by_round`: the mean over targets, shaped (round, source, attribute, metric).
    - `rows`: each source's number of training rows.
    """

    explains = True

    def covers(self, job: Job) -> bool:
        return job.audited and job.federated and self.experiment.pairwise

    def watch(self, party: PartyContext, moment: Moment) -> Statistic | None:
        tabulator = party.tabulator("test", metrics := self.study.metrics.watched)
        if self.experiment.influence == "gradient":
            if not (party.round and self.experiment.measures(party.round)):
                return None
            test = party.sample("test", shielded=True)
            ends = gap_ends(metrics, tabulator.smoothed(said := moment.model.say(test)))
            slopes = tabulator.slopes(said, ends, moment.model.cutter.anchors(test.labels))
            return GapGradients.of(party, moment.received, test, slopes)
        if (others := moment.task.leave_one_out) is None:
            return None
        if metrics.scored:
            theirs = (party.model(each).say(party.sample("test")) for each in others)
            tally = Tally.stacked(list(map(tabulator.tally, (*theirs, moment.said))))
            return self.reply(tally, tabulator, moment.task.pooled_target)
        counts = _counts_without_each(moment, tabulator)
        if moment.task.pooled_target:
            return self.reply(tabulator.tally_of(counts), tabulator, pooled=True)
        return GapChanges(self._changes(tabulator.gaps_of(counts)))

    def watch_cohort(self, cohort: CohortMoment) -> list[GapChanges] | None:
        tabulator, task = cohort.tests.tabulator, cohort.moments[0].task
        if not tabulator or task.leave_one_out is None or task.pooled_target:
            return None
        gaps = tabulator.gaps_of_others(*_decisions_without_each(cohort))
        return list(map(GapChanges, self._changes(gaps.swapaxes(0, 1)).swapaxes(0, 1)))

    def reply(self, tally: Tally, tabulator: Tabulator, pooled: bool) -> Counts | GapChanges:
        """Make a party's reply from the tallies of each leave-one-out model and, last, the model.

        It has counts if the target is `pooled`, and otherwise the changes in the party's own gaps.
        """
        if pooled:
            meant = (np.arange(tally.hits.shape[-2]) >= ACCURACY) | (not self.schema.classes)
            return Counts(tally.keep(meant[:, None]), "test")
        return GapChanges(self._changes(tabulator.metrics.gaps(tabulator.counting(tally).rates())))

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        task, others = exchange.task, exchange.leave_one_out
        if POOLED in exchange.trained:
            return
        if exchange.trained:
            trace |= trace or self._blank(len(exchange.parties), task.pooled_target)
            for party, rows in exchange.trained.items():
                trace["rows"][exchange.parties[party]] = rows
        if not (found and trace):
            return
        if task.pooled_target:
            change = self._pooled_change(found.values())
        elif self.experiment.influence == "exact":
            unknown = GapChanges(np.nan * next(iter(found.values())).changes)
            change = np.stack([found.get(p, unknown).changes for p in exchange.parties], axis=1)
        elif others is None or task.model is None:
            return
        else:  # first-order. In float32, BLAS's last digit depends on where arrays lie in memory.
            gradients = np.array([each.gradients for each in found.values()], float)
            change = np.tensordot(others - task.model.astype(float), gradients, axes=(1, 3))
        places = np.array(exchange.sources)
        self._record(trace, task.round, places[places >= 0], change[places >= 0])

    def _pooled_change(self, replies: Iterable[Counts]) -> Array:
        pooled = reduce(add, (each.tally for each in replies))
        pooled = pooled.keep(self.study.rules().enough(pooled.rows))
        return self._changes(self.study.metrics.watched.gaps(pooled.rates()))[:, None]

    def _record(self, trace: Trace, round_: int, sources: Array, change: Array) -> None:
        """Add one round's `change`, shaped (source, target, attribute, metric), to the trace."""
        measured = np.isfinite(change).all(axis=0)
        known = np.where(measured, change, 0)
        trace["sums"][sources] += known
        trace["rounds"] += measured
        trace["measured"] += 1
        trace["last"] = np.array(round_)
        summed = np.zeros(trace["by_round"].shape[1:])  # one that sat the round out had none
        summed[sources] = known.sum(axis=1)
        trace["by_round"][round_ - 1] = ratio(summed, measured.sum(axis=0))

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        by_model, gaps, parties = (
            found.traces(self.name),
            self.study.metrics.traced,
            list(found.parties),
        )
        pairs, running = [], []
        for model, by_seed in by_model.items():
            summed = np.array([totals(each)[..., : len(gaps)] for each in by_seed])
            axes = {  # categorical, since the rows grow as the square of the parties
                "seed": range(len(by_seed)),
                "model": pd.CategoricalIndex([model], list(by_model)),
                "attribute": pd.CategoricalIndex(found.attributes),
                "metric": pd.CategoricalIndex(gaps),
                "source": pd.CategoricalIndex(parties),
                "target": pd.CategoricalIndex([POOLED] if summed.shape[2] == 1 else parties),
            }
            pairs.append(long(axes, {"influence": summed.transpose(0, 3, 4, 1, 2)}))

            rounds = [each["by_round"][..., : len(gaps)] for each in by_seed]
            by_round = known_mean(np.array(rounds, float))
            # A measured round stands for those since the last one.
            kept = [r for r in range(1, len(by_round) + 1) if self.experiment.measures(r)]
            by_round = (by_round[np.subtract(kept, 1)].T * np.diff(kept, prepend=0)).T
            so_far = np.where(np.isnan(by_round), np.nan, np.nancumsum(by_round, axis=0))
            axes = {"model": model, "round": kept, "source": parties, "attribute": found.attributes}
            running.append(long(axes, columns(gaps, so_far)))
        return {
            "influence": stack(pairs, "seed model attribute metric source target influence"),
            "cumulative_influence": stack(
                running, " ".join(["model round source attribute", *gaps])
            ),
        }

    def _changes(self, gaps: Array) -> Array:
        """Subtract the model's own gaps, which come last, from each leave-one-out model's."""
        return (gaps[:-1] - gaps[-1]).take(self._traced, axis=-1)

    @cached_property
    def _traced(self) -> Array:
        metrics = self.study.metrics.watched
        return np.array([metrics.names.index(name) for name in metrics.traced])

    def _blank(self, parties: int, pooled: bool) -> Trace:
        gaps = len(self.schema.attributes), len(self.study.metrics.traced)
        return {
            "sums": np.zeros((parties, 1 if pooled else parties, *gaps)),
            "rounds": np.zeros((1 if pooled else parties, *gaps)),
            "by_round": np.full((self.experiment.rounds, parties, *gaps), np.nan, np.float32),
            "rows": np.zeros(parties),
            "measured": np.array(0),
        }


def targets_the_pool(parties: Iterable[Introduction], experiment: Experiment) -> bool:
    """Whether influence is measured on the pooled gap, because no party has one of its own."""
    groups = ((each.make_up[0, SELECTION] >= experiment.groups.min_rows).sum() for each in parties)
    return experiment.influence == "exact" and bool(max(groups) < 2)


def _counts_without_each(moment: Moment, tabulator: Tabulator) -> Array:
    """Count the decisions of each leave-one-out model and, last, of the model itself.

    Only the rows near the threshold are scored again, since no other decision can change.
    """
    test, slack, margins = moment.party.sample("test"), moment.reach[1], moment.said.margins
    cuts = moment.model.cutter.fit_others(moment.comparer)
    if isinstance(cuts, np.ndarray):
        slack, cuts = slack + np.abs(cuts - moment.model.cut).max(), cuts[:, None]
    (near,) = (np.abs(margins) <= slack).nonzero()
    theirs = moment.comparer.others(test.features, test.labels, near)
    return tabulator.counts_of_others(margins, near, theirs > np.float64(cuts))


def _decisions_without_each(cohort: CohortMoment) -> tuple[Array, Array, Array]:
    """As `_counts_without_each`, up to the counting, for all of a cohort's rows.

    Returns the model's margins, the rows near a threshold, and the others' decisions on those.
    """
    tests, comparer, slack, margins = cohort.tests, cohort.comparer, cohort.reach[1], cohort.margins
    if not tests.has_fitted_cuts:
        (near,) = (np.abs(margins) <= slack).nonzero()
        return margins, near, tests.rows.others(comparer, near) > cohort.cuts[0]
    by_party = np.broadcast_arrays(*(each.fit_others(comparer) for each in tests.cutters))
    cuts = np.array(by_party, float).T  # by (model, party)
    moved = np.abs(cuts - cohort.cuts).max(axis=0)
    (near,) = (np.abs(margins) <= slack + moved.repeat(tests.rows.sizes)).nonzero()
    whose = tests.rows.starts.searchsorted(near, "right") - 1
    return margins, near, tests.rows.others(comparer, near) > cuts[:, whose]


def totals(trace: Trace) -> Array:
    """Return influence over the whole of training, shaped (source, target, attribute, metric).

    The sum is scaled up for the rounds that were not measured. It is NaN where a target gave no gap
    in most of the measured rounds.
    """
    known = np.where(2 * trace["rounds"] >= trace["measured"], trace["rounds"], np.nan)
    return trace["sums"] * (trace.get("last", len(trace["by_round"])) / known)
