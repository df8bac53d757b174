"""The party's side of `no-harm`: narrow its own gap in its copy of the final model."""

from typing import Literal

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from fedfair.arrays import Array, ratio
from fedfair.data.schema import Scaler
from fedfair.jobs import STANDALONE, Job
from fedfair.metrics import GAP_RATES, GAPS
from fedfair.models.offsets import (
    OFFSETS,
    REACH,
    ZERO,
    nearest,
    overall_rates,
    rate_curves,
    rates_at,
    shifted,
)
from fedfair.wire import Objective, Repair, Repaired, Task

from .holdings import Holdings
from .memory import Kept
from .survey import margin_histogram
from .toolkit import Toolkit
from .training import descend

TRUST = (1, 0.75, 0.5, 0.25, 0)  # in the federation's offsets, given up until the bound holds
DOSES = np.linspace(0, 1, 41)  # shares of the offsets, tried in turn against a budget


class Repairer:
    def __init__(
        self,
        toolkit: Toolkit,
        holdings: Holdings,
        task: Task,
        scalers: dict[int, Scaler],
        asked: Repair,
    ) -> None:
        self._toolkit, self._holdings, self._task = toolkit, holdings, task
        self._scalers, self._asked = scalers, asked
        seed = task.job.seed
        self._held_out = len(holdings.indices(seed, "validation")) > 0
        # A model's errors on its training rows flatter it, but its selection rates do not.
        if asked.metric == "dp_gap" or not self._held_out:
            self._sample = holdings.fitting_sample(task.job, scalers)
            rows = np.concatenate(
                [holdings.indices(seed, "train"), holdings.indices(seed, "validation")]
            )
        else:
            self._sample = holdings.sample(task.job, "validation", scalers)
            rows = holdings.indices(seed, "validation")
        self._counts = holdings.scorer_of(rows).estimable[
            asked.attribute, GAP_RATES[asked.metric], :
        ]

    def repair(self, model: Array, standalone: Array) -> tuple[Kept, Repaired]:
        asked, (curves, rows) = self._asked, self._curves(model)
        bound = self._standalone_gap(standalone) if asked.budget is None else asked.budget
        choice = self._choose(curves, rows, bound)
        kept, rates = Kept(self._task.round + 1, None), rates_at(curves, choice)
        if asked.epochs:
            kept.model = self._distil(model, rates, choice)
            rates = self._curves(kept.model)[0][..., ZERO]
        else:
            kept.offsets = self._table(OFFSETS[choice])
        reached = _gap(rates) if self._counts.sum(axis=1).max() > 1 else np.nan
        form: Literal["offsets", "training"] = "training" if asked.epochs else "offsets"
        return kept, Repaired(asked.attribute, asked.metric, form, float(bound), float(reached))

    def _choose(self, curves: Array, rows: Array, bound: float) -> Array:
        """Each group's offset, as an index into OFFSETS."""
        pooled = rate_curves(self._asked.pooled, self._asked.metric)
        prior = nearest(pooled[0], overall_rates(*pooled), np.full(rows.shape[1], ZERO))
        candidates = [_shrunk(curves, rows, prior, trust) for trust in TRUST]
        if self._asked.budget is not None:  # the least that meets it
            doses = [np.rint(ZERO + dose * (candidates[0] - ZERO)).astype(int) for dose in DOSES]
            candidates = doses + candidates
        elif _gap(curves[..., ZERO]) < min(bound, *(_gap(rates_at(curves, c)) for c in candidates)):
            return np.full(rows.shape[1], ZERO)  # one offset cannot always help two rates
        gaps = np.array([_gap(rates_at(curves, choice)) for choice in candidates])
        return candidates[np.maximum(gaps, bound).argmin()]

    def _distil(self, model: Array, wanted: Array, choice: Array) -> Array:
        """Train the model toward its own shifted predictions, so that it needs no offsets.

        The targets hold no label noise to overfit. After each epoch they move further by
        whatever offset is still needed, which lets proxies stand in for a hidden attribute.
        """
        sample, name, centre = self._sample, self._holdings.name, np.full(len(choice), ZERO)
        margins, pushes = self._toolkit.margins(model, sample), OFFSETS[choice]
        best, least_miss = model, _miss(self._curves(model)[0], wanted)
        for epoch in range(self._asked.epochs if least_miss else 0):
            taught = sample._replace(
                labels=expit(shifted(margins, sample.groups, self._table(pushes)))
            )
            task = replace(self._task, round=self._task.round + epoch)
            model = descend(self._toolkit, name, taught, model, task, Objective())
            curves = self._curves(model)[0]
            if (miss := _miss(curves, wanted)) < least_miss:
                best, least_miss = model, miss
            pushes = (pushes + OFFSETS[nearest(curves, wanted, centre)] / 2).clip(-REACH, REACH)
        return best

    def _curves(self, model: Array) -> tuple[Array, Array]:
        """As `rate_curves`, with NaN for cells that are too small to count."""
        counts = margin_histogram(self._toolkit, model, self._sample)[self._asked.attribute]
        curves, rows = rate_curves(counts, self._asked.metric)
        return np.where(self._counts[..., None], curves, np.nan), rows * self._counts

    def _standalone_gap(self, standalone: Array) -> float:
        holdings, job = self._holdings, Job(self._task.job.seed, STANDALONE)
        sample = holdings.sample(job, "validation" if self._held_out else "train", self._scalers)
        scorer = holdings.scorer(job.seed, "validation" if self._held_out else "train")
        gaps = scorer.gaps(self._toolkit.margins(standalone, sample) > 0)
        return np.nan_to_num(gaps[self._asked.attribute, GAPS.index(self._asked.metric)], nan=1)

    def _table(self, by_group: Array) -> Array:
        offsets = np.zeros((self._sample.groups.shape[1], len(by_group)))
        offsets[self._asked.attribute] = by_group
        return offsets


def _shrunk(curves: Array, rows: Array, prior: Array, trust: float) -> Array:
    """Start from the federation's offsets, and correct what the party's rows show beyond noise.

    A group that is d from the overall rate there, with standard error s, is moved by
    d * max(0, 1 - trust * s^2 / d^2): not at all within noise, and fully when far out.
    """
    centre, found = overall_rates(curves, rows), rates_at(curves, prior)
    distance, variance = found - centre, ratio(centre * (1 - centre), rows)
    believed = (1 - trust * variance / np.maximum(distance**2, 1e-12)).clip(0)
    return nearest(curves, found - believed * distance, prior)


def _gap(rates: Array) -> float:
    return np.nan_to_num(np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)).max()


def _miss(curves: Array, wanted: Array) -> float:
    return np.nan_to_num(np.abs(curves[..., ZERO] - wanted)).max()
