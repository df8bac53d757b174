"""How well a model fits a party's training and validation rows."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import numpy as np
from msgspec.structs import replace

from fedfair.base.arrays import Array, ratio, significant, softplus
from fedfair.metrics.histogram import Predictions
from fedfair.metrics.risk import Auroc
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Statistic, axes

PARTS: tuple[Literal["train", "validation"], ...] = ("train", "validation")
FIGURES = ("loss", "accuracy", "auroc")
NAMES = [f"{part}_{figure}" for part in PARTS for figure in FIGURES]


class Fit(Statistic, omit_defaults=True):
    """The model's loss, accuracy and AUROC on the party's training and validation rows."""

    figures: Annotated[np.ndarray, axes("part figure")]
    rows: Annotated[np.ndarray, axes("part figure")]  # 0 where the figure is unknown
    weights: Annotated[np.ndarray | None, axes("part figure")] = None  # of those rows, if any

    @classmethod
    def of(cls, party: PartyContext, model: Model) -> Self:
        """Measure a model on this party's training and validation rows."""
        found = np.array([_figures(party, model, part) for part in PARTS])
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


def _figures(party: PartyContext, model: Model, part: Literal["train", "validation"]) -> Array:
    """The rows, and then each of FIGURES."""
    sample = party.sample(part)
    if not (len(sample) and party.data.rows.labelled):
        return np.array([0, *[np.nan] * len(FIGURES)])
    said, labels = model.say(sample), sample.labels
    if party.schema.classes:
        assert model.weights is not None
        losses = party.study.backend.row_losses(model.weights, sample.features, labels)
        return np.array([len(sample), sample.mean(losses), sample.mean(said.margins > 0), np.nan])
    signs = 1 - 2 * (labels == 1).astype(np.int8)  # `where` is slow on labels in no order
    decisions, losses = said.margins > 0, softplus(signs * said.log_odds)
    auroc = Auroc().of_rows(Predictions(labels, decisions, said.log_odds, None, sample.weights))[0]
    return np.array([len(sample), sample.mean(losses), sample.mean(decisions == labels), auroc])
