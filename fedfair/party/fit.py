"""How well a model fits a party's training and validation rows."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from msgspec.structs import replace

from fedfair.base.arrays import Array, ratio, significant, softplus
from fedfair.data.sample import Sample
from fedfair.metrics.histogram import Predictions
from fedfair.metrics.risk import Auroc, auroc_between
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Statistic, axes

PARTS: tuple[Literal["train", "validation"], ...] = ("train", "validation")
FIGURES = ("loss", "accuracy", "auroc")
NAMES = [f"{part}_{figure}" for part in PARTS for figure in FIGURES]
UNMEASURED = (0, np.nan, np.nan, np.nan)  # no rows, and no figures


class Fit(Statistic, omit_defaults=True):
    """The model's loss, accuracy and AUROC on the party's training and validation rows."""

    figures: Annotated[np.ndarray, axes("part figure")]
    rows: Annotated[np.ndarray, axes("part figure")]  # 0 where the figure is unknown
    weights: Annotated[np.ndarray | None, axes("part figure")] = None  # of those rows, if any

    @classmethod
    def of(cls, party: PartyContext, model: Model) -> Self:
        """Measure a model on this party's training and validation rows."""
        return cls.of_figures(party, np.array([_figures(party, model, part) for part in PARTS]))

    @classmethod
    def of_figures(cls, party: PartyContext, found: Array) -> Self:
        """From each part's rows and `FIGURES`, as `FittingRows.figures` gives them."""
        known, weights = np.isfinite(found[:, 1:]), None
        if party.data.weights is not None:
            weights = known * np.array([[party.sample(part).weight] for part in PARTS], float)
        return cls(found[:, 1:], (found[:, :1] * known).astype(int), weights)

    @classmethod
    def pooled(cls, parties: Iterable["Fit"]) -> Self:
        """The parties' mean, weighted by rows or by their weights."""
        arrays = np.array([(each.figures, each.rows, each._sizes) for each in parties])
        figures, rows, sizes = np.moveaxis(arrays, 1, 0)
        sums = np.where(rows > 0, figures * sizes, 0).sum(axis=0)
        return cls(ratio(sums, sizes.sum(axis=0)), rows.sum(axis=0).astype(int))

    @property
    def _sizes(self) -> Array:
        return self.rows if self.weights is None else self.weights

    def _only(self, shown: Array) -> Self:
        weights = None if self.weights is None else self.weights * shown
        return type(self)(np.where(shown, self.figures, np.nan), self.rows * shown, weights)

    def cost(self, monitor: str) -> float:
        """The validation "loss", or minus the "accuracy" or "auroc", so that less is better."""
        return float(self.figures[1, FIGURES.index(monitor)] * (1 if monitor == "loss" else -1))

    def release(self, policy: Policy) -> Self:
        """Round to three digits, and withhold a part that is small or whose label counts are.

        The accuracy of a model that decides all rows alike is a count of one label, and an exact
        loss can be solved for one.
        """
        shown = _shows_labels(policy) & (self.rows >= policy.floor)
        return replace(self, figures=significant(self.figures, 3))._only(shown)

    def summand(self, policy: Policy) -> Self:
        return replace(self, figures=np.nan_to_num(self.figures) * self._sizes)

    def totalled(self, policy: Policy) -> Self:
        """Turn the sums back into means. With a rare label, only the loss is kept.

        Accuracy and AUROC would say how that label's few rows did.
        """
        shown = _shows_labels(policy) | (np.array(FIGURES) == "loss")
        means = replace(self, figures=ratio(self.figures, self._sizes))
        return means._only(shown & (self.rows >= policy.floor))


def _shows_labels(policy: Policy) -> Array:
    return np.array([[policy.shown[part].classes.all()] for part in PARTS])


def validation_cost(party: PartyContext, weights: Array, monitor: str) -> float:
    """As `Fit.cost`, for these weights on the party's validation rows. NaN if it has none."""
    if monitor != "loss":
        return -float(
            _figures(party, party.model(weights), "validation")[1 + FIGURES.index(monitor)]
        )
    if not len(sample := party.sample("validation")):
        return np.nan
    losses = party.study.backend.row_losses(weights, sample.features, sample.labels)
    return sample.mean(losses)


class FittingRows:
    """Several samples with a label of two values, one after another, for measuring a fit."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples, starts = samples, np.cumsum([0, *map(len, samples)]).tolist()
        self._spans = [slice(*ends) for ends in pairwise(starts)]
        self._labels = np.concatenate([each.labels for each in samples])
        self._signs = 1 - 2 * (self._labels == 1).astype(np.int8)
        self._by_label = [[np.flatnonzero(each.labels == y) for y in (0, 1)] for each in samples]

    def figures(self, log_odds: Array, margins: Array) -> Array:
        """By sample: its rows, and then each of `FIGURES` of a model with these outputs."""
        decisions, losses = margins > 0, softplus(self._signs * log_odds)
        right, found = decisions == self._labels, []
        for sample, span, by_label in zip(self._samples, self._spans, self._by_label, strict=True):
            if not len(sample):
                found.append(UNMEASURED)
                continue
            if sample.weights is None:
                auroc = auroc_between(*map(log_odds[span].take, by_label))
            else:
                said = sample.labels, decisions[span], log_odds[span], None, sample.weights
                auroc = Auroc().of_rows(Predictions(*said))[0]
            found.append((len(sample), sample.mean(losses[span]), sample.mean(right[span]), auroc))
        return np.array(found)


def _figures(party: PartyContext, model: Model, part: Literal["train", "validation"]) -> Array:
    """The rows, and then each of FIGURES."""
    sample = party.sample(part)
    if not (len(sample) and party.data.rows.labelled):
        return np.array(UNMEASURED)
    said = model.say(sample)
    if not party.schema.classes:
        return FittingRows([sample]).figures(said.log_odds, said.margins)[0]
    assert model.weights is not None
    losses = party.study.backend.row_losses(model.weights, sample.features, sample.labels)
    return np.array([len(sample), sample.mean(losses), sample.mean(said.margins > 0), np.nan])
