"""Counts a party's rows by group, to measure any model from its outputs on those rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array, ratio, weighed
from fedfair.metrics.bars import Bars, bars_of
from fedfair.metrics.counting import count_decisions, count_others, rates_of
from fedfair.metrics.gaps import ACCURACY, FALSE_POSITIVE, FURTHER, Metrics
from fedfair.metrics.histogram import BINS, CELLS, LABELS, Predictions, cells
from fedfair.metrics.metric import Average
from fedfair.metrics.net_benefit import count_flagged
from fedfair.metrics.tally import Tally

TEMPERATURE = 0.1  # a smoothed decision is sigmoid(margin / TEMPERATURE)


class ModelOutputs(NamedTuple):
    """A model's outputs for some rows: the margins that decide, and the log-odds of the risk."""

    margins: Array  # above 0 decides for the positive label
    log_odds: Array  # of the risk, which a threshold or a repair does not change
    tells: str = "risk"  # or only each row's "rank", or only its "decision"
    # The log-odds at the party's threshold, if a repair has moved the margins away from it.
    cut: Array | float | None = None

    @property
    def cuts(self) -> Array:
        """Each row's threshold, in log-odds."""
        if self.cut is None:
            return np.subtract(self.log_odds, self.margins, dtype=float)
        return np.broadcast_to(self.cut, self.margins.shape)

    def take(self, rows: Array | slice) -> "ModelOutputs":
        """The outputs for only these rows."""
        cut = None if self.cut is None else self.cuts[rows]
        return ModelOutputs(self.margins[rows], self.log_odds[rows], self.tells, cut)


class Rules(NamedTuple):
    """What is measured, and which groups count toward a gap."""

    metrics: Metrics
    groups: int
    min_rows: int
    min_share: float = 0.0
    classes: bool = False  # a margin above 0 says that the row was got right
    weighted: bool = False  # each row stands for some number of people
    censored: bool = False  # those without the outcome also stand for some who were lost

    def enough(self, people: Array) -> Array:
        """Which cells have `min_rows` people or more, from their people by (..., measure, group).

        Under censoring a group also needs that many without the outcome, on whom all else rests.
        """
        found = people >= self.min_rows
        return found & found[..., [FALSE_POSITIVE], :] if self.censored else found

    def estimable(self, people: Array, rows: int | Array) -> Array:
        """The cells that count toward the gaps of a party with this many test `rows`."""
        found = self.enough(people) & (people[..., :1, :] > self.min_share * rows)
        if self.classes:
            found[..., np.arange(found.shape[-2]) != ACCURACY, :] = False
        return found


class Tabulator:
    """Measures models on one fixed set of rows, whose labels and groups it indexes once.

    Its counts are shaped (attribute, 1 + group, cell). The first group is for rows whose group is
    unknown, and a cell is a combination of label and decision.
    """

    weights: Array | None = None  # by row

    def __init__(self, labels: Array, groups: Array, rules: Rules) -> None:
        self.labels = np.where(labels < 0, -1, 1) if rules.classes else labels
        self.groups, self.rules, self.metrics = groups, rules, rules.metrics
        self.shape = (groups.shape[1], rules.groups + 1, CELLS)
        self.size = int(np.prod(self.shape))
        # Each row's cell under each attribute, if it is predicted 0.
        places = np.arange(groups.shape[1])[:, None] * (rules.groups + 1) + groups.T + 1
        self.cells = np.ascontiguousarray(places * CELLS + cells(self.labels, 0), np.int32)
        # Those of the core measures are the same for every model.
        self.sizes = self.tally_of(self.counts(np.zeros(len(labels))))[:, :FURTHER]
        self.estimable = rules.estimable(self.sizes.rows, len(labels))

    def counts(self, margins: Array) -> Array:
        """Count the rows in each cell, flagging those whose margin is above 0."""
        return count_decisions(self.cells, self._decisions(margins), self.size).reshape(self.shape)

    def counts_of_others(self, margins: Array, near: Array, decisions: Array) -> Array:
        """The counts of several models much like this one, and last of this one.

        The others differ from it only in their `decisions` on the rows `near`.
        """
        counts = count_others(self.cells, self._decisions(margins), near, decisions, self.size)
        return counts.reshape(-1, *self.shape)

    def gaps_of(self, counts: Array) -> Array:
        """Gaps by (model, attribute, metric) from counts, if every metric is a gap in rates."""
        metrics = self.metrics
        if len(metrics.figures) > FURTHER:  # which groups count may then depend on the model
            return metrics.gaps(self.counting(self.tally_of(counts)).rates())
        return metrics.gaps(rates_of(counts, metrics.hit, metrics.counted, self.estimable))

    def tally_of(self, counts: Array) -> Tally:
        """The numerators and denominators of the rates alone, from `counts`."""
        return self.metrics.tally(counts[..., 1:, :])

    def tally(self, said: ModelOutputs) -> Tally:
        """Every measure's numerator and denominator, shaped (attribute, measure, group)."""
        tally, scored = self.tally_of(self.counts(said.margins)), self.metrics.told(said.tells)
        for (attribute, group), _, rows in self._by_group(said) if scored else ():
            for at in scored:
                with np.errstate(all="ignore"):
                    value, support = self.metrics.figures[at].of_rows(rows)
                # The odds at a threshold are unbounded, so false alarms may swamp a small group.
                bounded = "cut" not in self.metrics.figures[at].reads
                if bounded and abs(value) > 1 + 1e-9 and np.isfinite(value):
                    raise ValueError(f"{self.metrics.figures[at].name} must lie between -1 and 1")
                if np.isfinite(value):
                    tally.hits[attribute, at, group] = value * support
                    tally.totals[attribute, at, group] = support
        return tally

    def histogram(self, said: ModelOutputs) -> Array:
        """The rows counted by score, shaped (attribute, group, label, decision, bin)."""
        kind = np.int32 if self.weights is None else float
        counts = np.zeros((self.shape[0], self.rules.groups, LABELS, 2, BINS), kind)
        for cell, _, rows in self._by_group(said) if self._has_bins(said) else ():
            counts[cell] = rows.histogram().counts
        return counts

    def headcounts(self, said: ModelOutputs) -> Array | None:
        """The people behind each count of the histogram, if those are not the same."""
        return None

    def bars(self, said: ModelOutputs) -> Bars | None:
        """The finer counts that go with the histogram, if the run has AUROC."""
        if self.metrics.auroc is None or not self._has_bins(said):
            return None
        return bars_of(said.log_odds, self.labels, self.groups, self.rules.groups, self.weights)

    def flagged(self, said: ModelOutputs) -> Array | None:
        """The counts behind decision curves, if the model gives risks."""
        if said.tells != "risk" or self.rules.classes:
            return None
        return count_flagged(
            said.log_odds, self.labels, self.groups, self.rules.groups, self.weights
        )

    def counting(self, tally: Tally) -> Tally:
        """The tally, with the groups that are too small to count toward a gap emptied."""
        if len(self.metrics.figures) == FURTHER:
            return tally.keep(self.estimable)
        return tally.keep(self.rules.estimable(tally.rows, len(self.labels)))

    def gaps(self, said: ModelOutputs) -> Array:
        """A model's gaps, shaped (attribute, metric)."""
        return self.metrics.gaps(self.counting(self.tally(said)).rates())

    def terms(
        self, said: ModelOutputs, tally: Tally
    ) -> Iterator[tuple[tuple[int, int], Array, Array]]:
        """Yield each (attribute, group), its rows' indices, and what each row adds to each measure.

        The last is shaped (measure, numerator or denominator, row). For a measure such as AUROC,
        the numerator is the row's effect and the denominator is 0.
        """
        metrics, shares = self.metrics, np.stack([self.metrics.hit, self.metrics.counted], axis=1)
        for (attribute, group), members, rows in self._by_group(said):
            terms = shares.take(cells(rows.labels, rows.decisions), axis=-1)
            for at in metrics.told(said.tells):
                if isinstance(figure := metrics.figures[at], Average):
                    terms[at] = figure.row_terms(rows), rows.labels >= 0
                elif support := tally.totals[attribute, at, group]:
                    effects = figure.row_effects(rows)
                    terms[at, 0] = support * (effects - np.average(effects, weights=rows.weights))
            yield (attribute, group), members, weighed(terms, rows.weights)

    def slopes(self, said: ModelOutputs, weights: Array, anchors: Array | None) -> Array:
        """How weighted sums of measures change with each row's log-odds, by (attribute, gap, row).

        `weights` is shaped (attribute, gap, measure, group). Decisions are smoothed, so that they
        have a derivative. If the threshold rule keeps a fixed share of some `anchors` flagged, then
        the threshold moves with those rows.
        """
        metrics, tally = self.metrics, self.tally(said)
        soft = expit(said.margins / TEMPERATURE)
        steepness = soft * (1 - soft) / TEMPERATURE
        # By cell: how much each sum grows when a row there turns from 0 to 1.
        hit, counted = (each[:, 1::2] - each[:, ::2] for each in (metrics.hit, metrics.counted))
        changes = hit[:, None] - np.nan_to_num(tally.rates())[..., None] * counted[:, None]
        shares = np.nan_to_num(ratio(weights, tally.totals[:, None]))
        gains = np.zeros((weights.shape[1], *self.shape))
        gains[:, :, 1:, ::2] = np.einsum("atrg,argl->tagl", shares, changes)
        pressure = weighed(steepness, self.weights)
        slopes = gains.reshape(len(gains), -1)[:, self.cells].swapaxes(0, 1) * pressure
        for at, figure in enumerate(metrics.figures):
            if isinstance(figure, Average) and "decisions" in figure.reads:
                for (attribute, group), members, rows in self._by_group(said):
                    rises = figure.row_gains(rows) * steepness[members]
                    slopes[attribute][:, members] += np.outer(
                        weights[attribute, :, at, group], rises
                    )
        if anchors is not None and (pull := pressure * anchors).sum() > 0:
            slopes -= slopes.sum(axis=-1, keepdims=True) * pull / pull.sum()
        for (attribute, group), members, rows in self._by_group(said) if metrics.scored else ():
            for at in metrics.scored:
                if (own := weights[attribute, :, at, group]).any() and tally.totals[
                    attribute, at, group
                ]:
                    slopes[attribute][:, members] += np.outer(
                        own, metrics.figures[at].row_slopes(rows)
                    )
        return slopes.astype(np.float32)

    def smoothed(self, said: ModelOutputs) -> Array:
        """The measures that count, with the rates' decisions smoothed."""
        flagged, counts = expit(said.margins / TEMPERATURE).astype(float), np.zeros(self.size)
        for decision, shares in ((1, flagged), (0, 1 - flagged)):
            by_cell = np.tile(weighed(shares, self.weights), len(self.cells))
            counts += np.bincount(self.cells.ravel() + decision, by_cell, self.size)
        hard = self.counting(self.tally(said))
        soft = self.metrics.tally(counts.reshape(self.shape)[..., 1:, :])
        return np.where((hard.totals > 0) & (soft.totals > 0), soft.rates(), hard.rates())

    def _has_bins(self, said: ModelOutputs) -> bool:
        return {*self.metrics.binned} <= {*self.metrics.told(said.tells)}

    def _decisions(self, margins: Array) -> Array:
        if margins.shape != self.labels.shape:  # compiled code does not check its indices
            raise ValueError(f"expected {len(self.labels)} margins, not {margins.shape}")
        return margins > 0

    def _by_group(self, said: ModelOutputs) -> Iterator[tuple[tuple[int, int], Array, Predictions]]:
        cuts = said.cuts if self.metrics.reads_cut else None
        everyone = Predictions(self.labels, said.margins > 0, said.log_odds, cuts, self.weights)
        return ((cell, rows, everyone.take(rows)) for cell, rows in self._members.items())

    @cached_property
    def _members(self) -> dict[tuple[int, int], Array]:
        return {
            (attribute, group): np.flatnonzero(groups == group)
            for attribute, groups in enumerate(self.groups.T)
            for group in np.unique(groups[groups >= 0])
        }


def gap_ends(metrics: Metrics, values: Array) -> Array:
    """Each traced gap as a sum of measures, with weights shaped (attribute, gap, measure, group).

    `values` is NaN where a group does not count. A gap that cannot be estimated has no weights.
    """
    weights, known = (
        np.zeros((len(values), len(metrics.traced), *values.shape[1:])),
        metrics.gaps(values),
    )
    for attribute, gap in np.ndindex(weights.shape[:2]):
        if np.isfinite(known[attribute, metrics.names.index(name := metrics.traced[gap])]):
            own = values[attribute]
            at = max(metrics.figures_of[name], key=lambda r: np.nanmax(own[r]) - np.nanmin(own[r]))
            weights[attribute, gap, at, np.nanargmax(own[at])] += 1
            weights[attribute, gap, at, np.nanargmin(own[at])] -= 1
    return weights


def with_everyone(groups: Array) -> Array:
    """Add a last attribute to `groups`, whose one group holds every row."""
    return np.pad(groups, ((0, 0), (0, 1)))


def effective_rows(slopes: Array) -> Array:
    """How many equally weighted rows a weighted sum is worth (Kish 1965)."""
    sizes = np.abs(slopes, dtype=float)
    return np.nan_to_num(ratio(sizes.sum(axis=-1) ** 2, (sizes**2).sum(axis=-1)))
