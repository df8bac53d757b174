"""The party's side of the source test.

A training row's score is <gradient of its loss, gradient of the pooled gap>, averaged over some
rounds' models and over seeds. A step on the row changes the gap by minus that times the
learning rate, so a negative score widens it.
"""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from scipy.special import ndtr

from fedfair.analyses.base import Tested
from fedfair.analyses.influence import GapGradients
from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.data.rows import Part
from fedfair.metrics.tabulator import Tabulator
from fedfair.metrics.two_sample import Standing, against_the_rest
from fedfair.party.context import PartyContext
from fedfair.party.folds import Folds, in_turn
from fedfair.party.training import loss_weights
from fedfair.protocol.messages import Objective
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Counts, Statistic, axes

TEMPERATURE = 0.5  # of a smoothed decision, in log-odds; wide, so that many rows have a say
STEP = 0.01  # the length of the move in the weights by which a derivative is taken


class RowScores(Statistic):
    """The mean of the training rows' scores, its variance, and the parts of that mean."""

    rows: int
    means: Annotated[np.ndarray, axes("attribute metric")]
    variances: Annotated[np.ndarray, axes("attribute metric")]
    parts: Annotated[np.ndarray, axes("metric attribute group label")]
    cell_rows: Annotated[np.ndarray, axes("attribute group label")]  # in the whole table

    def release(self, policy: Policy) -> Self:
        policy.require(self.rows)
        enough = ((self.cell_rows >= policy.floor) | (self.cell_rows == 0)).all(axis=-1)
        shown = (enough & policy.groups(self.cell_rows.sum(axis=-1), "whole", by_label=True))[
            ..., None
        ]
        parts = np.where(shown | (not policy.masks), self.parts, np.nan)
        return replace(self, parts=parts, cell_rows=self.cell_rows * shown)

    def summand(self, policy: Policy) -> Self:
        return self.times(self.rows)

    def totalled(self, policy: Policy) -> Self:
        return self.times(1 / self.rows).release(policy)

    def times(self, factor: float) -> Self:
        means, parts = self.means * factor, self.parts * factor
        return replace(self, means=means, variances=self.variances * factor**2, parts=parts)

    def without(self, part: "RowScores") -> "RowScores":
        """Those of the other rows."""
        whole, own = (astuple(each.times(each.rows)) for each in (self, part))
        rest = RowScores(*(a - b for a, b in zip(whole, own, strict=True)))
        return replace(rest.times(1 / rest.rows), cell_rows=rest.cell_rows.clip(0))


class Standings(Statistic):
    """How the mean of the party's rows' scores stands against that of everyone else's."""

    standing: Annotated[np.ndarray, axes("attribute metric pull-low-high-z-p-unused")]
    # For its own page. They never leave.
    own: RowScores | None
    rest: RowScores | None

    def release(self, policy: Policy) -> "Standings":
        return self.aside(policy) if policy.masks else self

    def summand(self, policy: Policy) -> None:
        return None

    def aside(self, policy: Policy) -> "Standings":
        # In full, its standard error could be solved for the party's rows.
        found = Standing(*np.moveaxis(self.standing, -1, 0))
        z, rough = found.z.round(2), np.vectorize(lambda figure: float(f"{figure:.2g}"))
        fields = *rough(found[:3]), z, rough(2 * ndtr(-np.abs(z))), 0 * z
        return Standings(np.stack(fields, axis=-1), None, None)


class AskCounts(Struct, tag=True):
    """Which groups are at the ends of each pooled gap?"""

    def answer(self, final: list[Tested], objective: Objective) -> Counts:
        folds, metrics = Folds.of(final[0].party.data), final[0].party.study.metrics.watched
        return Counts(
            folds.tabulator(metrics).tally(in_turn(each.said for each in final)), folds.among
        )


class AskGradients(Struct, tag=True):
    """Parties' answers add up to the pooled gaps' gradients."""

    models: dict[int, np.ndarray]  # by seed: (round, weight)
    ends: np.ndarray  # (attribute, metric, figure, group): +1 or -1, over that cell's pooled total

    def answer(self, final: list[Tested], objective: Objective) -> GapGradients:
        found = [self._at(final[seed].party, models) for seed, models in self.models.items()]
        return GapGradients(
            *(
                np.array([[getattr(e, k) for e in seed] for seed in found])
                for k in ("gradients", "rows")
            )
        )

    def _at(self, party: PartyContext, models: Array) -> list[GapGradients]:
        part: Part = "validation" if party.experiment.split.validation else "test"
        sample, rules = (
            party.sample(part, shielded=True),
            party.study.rules(party.study.metrics.watched),
        )
        tabulator, found = Tabulator(sample.labels, sample.groups, rules), []
        scale = len(Folds.of(party.data).rows) / max(len(sample), 1)
        for model in map(party.model, models):
            said = model.say(sample)
            weights = self.ends * scale * tabulator.tally(said).totals[:, None]
            slopes = tabulator.slopes(
                said, weights, model.cutter.anchors(sample.labels), TEMPERATURE
            )
            found.append(GapGradients.of(party, np.asarray(model.weights), sample, slopes))
        return found


class AskScores(Struct, tag=True):
    models: list[np.ndarray]  # by seed: (round, weight)
    gradients: list[np.ndarray]  # by seed: (round, attribute, metric, weight)

    def answer(self, final: list[Tested], objective: Objective) -> RowScores | None:
        if not (party := final[0].party).learns:
            return None
        asked = hashlib.sha256(codec.encode((self, objective, party.pooled))).digest()
        return party.data.kept(asked, lambda: self._of(final, objective))

    def _of(self, final: list[Tested], objective: Objective) -> RowScores:
        party = final[0].party
        data, gaps = party.data, self.gradients[0].shape[1:3]
        sums, times = np.zeros((*gaps, len(data.rows.labels))), np.zeros(len(data.rows.labels))
        for seed, tested in enumerate(final):
            rows = data.indices(seed, "train")
            sums[..., rows] += self._scores(tested.party, objective)
            times[rows] += 1
        rows = np.flatnonzero(times)
        return _summed_up(sums[..., rows] / times[rows], rows, party)

    def _scores(self, party: PartyContext, objective: Objective) -> Array:
        """By central differences, which any model allows and which take no per-row gradient."""
        sample, seed, losses = (
            party.training_sample(),
            party.job.seed,
            party.study.backend.row_losses,
        )
        gradients = self.gradients[seed]
        scores, lengths = (
            np.zeros((*gradients.shape[1:3], len(sample))),
            np.linalg.norm(gradients, axis=-1),
        )
        for at in map(tuple, np.argwhere(lengths > 0)):
            model, move = self.models[seed][at[0]], gradients[at] * (STEP / lengths[at])
            up, down = (
                losses(each.astype(np.float32), sample.features, sample.labels)
                for each in (model + move, model - move)
            )
            scores[at[1:]] += (up - down) * (lengths[at] / (2 * STEP))
        return scores * loss_weights(sample, objective, party) / len(gradients)


class AskStandings(Struct, tag=True):
    """Where only their sum was sent, each party sets its own scores against the rest."""

    scores: AskScores
    everyone: RowScores

    def answer(self, final: list[Tested], objective: Objective) -> Standings | None:
        if not (own := self.scores.answer(final, objective)) or own.rows >= self.everyone.rows:
            return None
        rest = self.everyone.without(own)
        return Standings(standings([own, rest])[0], own, rest)


def standings(scores: Sequence[RowScores]) -> Array:
    """By (party, attribute, metric, field of Standing)."""
    rows, means, variances = (np.array([astuple(each)[at] for each in scores]) for at in range(3))
    found = np.zeros((*means.shape, len(Standing._fields)))
    for gap in np.ndindex(means.shape[1:]):
        found[:, *gap] = np.transpose(against_the_rest(rows, means[:, *gap], variances[:, *gap]))
    return found


def _summed_up(scores: Array, rows: Array, party: PartyContext) -> RowScores:
    """A unit's rows are summed before the variance is taken."""
    data, means, count = party.data, scores.mean(axis=-1), party.schema.group_count
    distinct, units = np.unique(data.units(rows), return_inverse=True)
    apart = (scores - means[..., None]).reshape(-1, len(rows))
    squares = np.array([(np.bincount(units, each) ** 2).sum() for each in apart]).reshape(
        means.shape
    )
    variances = squares / len(rows) ** 2 * len(distinct) / max(len(distinct) - 1, 1)
    labels = np.ones_like(data.rows.labels) if party.schema.classes else data.rows.labels
    cells = (data.rows.groups.T.astype(int) + 1) * 2 + labels

    def by_cell(places: Array, weights: Array | None) -> Array:
        return np.bincount(places, weights, 2 * count + 2)[2:].reshape(count, 2)

    parts = [
        [by_cell(own[rows], each) for each in by_gap]
        for own, by_gap in zip(cells, scores, strict=True)
    ]
    cell_rows = np.array([by_cell(own, None) for own in cells])
    return RowScores(len(rows), means, variances, np.swapaxes(parts, 0, 1) / len(rows), cell_rows)
