"""Chooses a party's baseline: the best round of training alone, or else logistic regression."""

from statistics import median_low

import numpy as np

from fedfair.base.arrays import Array, weighed
from fedfair.data.sample import Sample
from fedfair.models import mlp
from fedfair.models.regression import tuned_logistic, worth
from fedfair.party.context import PartyContext
from fedfair.party.fit import validation_cost
from fedfair.protocol.jobs import ALL_ROWS, STANDALONE, TWIN
from fedfair.protocol.rounds import Best, State

REGRESSION = 0  # in place of a round, where logistic regression did better than every round
CLASS_PENALTIES = (100, 10, 1, 0.1)  # tried for a label of more than two classes


def chosen_so_far(
    party: PartyContext, model: Array, best: Best | None, seeds: list[Best | None]
) -> tuple[Best | None, bool]:
    """The best of the party's own models up to this round, and whether its training is over.

    `model` is this round's, and `best` the earlier rounds'. A model of all rows has none to be
    judged on, and follows what its `seeds` chose.
    """
    training, now, rounds = party.training, party.round, party.experiment.rounds
    if not training.chooses_round or party.job.model == TWIN:
        return None, False
    if party.job.seed == ALL_ROWS:
        best = best or _as_the_seeds_chose(party, model, seeds)
        return best, best is not None
    if party.experiment.measures(now):
        cost = validation_cost(party, model, training.monitor)
        best = Best(now, cost, State(model)).or_better(best)
    if now == rounds and (regression := _regression(party)) is not None:
        cost = validation_cost(party, regression, training.monitor)
        best = best if best and best.cost < cost else Best(REGRESSION, cost, State(regression))
    return best, best is not None and (now == rounds or best.is_stale(now, training.patience))


def _as_the_seeds_chose(party: PartyContext, model: Array, seeds: list[Best | None]) -> Best | None:
    rounds = [each.round if each else party.experiment.rounds for each in seeds]
    trained = [each for each in rounds if each != REGRESSION]
    if 2 * len(trained) <= len(rounds) and (regression := _regression(party)) is not None:
        return Best(REGRESSION, 0.0, State(regression))
    return Best(party.round, 0.0, State(model)) if party.round == median_low(trained) else None


def _regression(party: PartyContext) -> Array | None:
    """Tuned logistic regression on the training rows, as weights of the run's own model.

    A user's own network cannot hold one, and pixels are no inputs for one.
    """
    experiment, schema, settings = party.experiment, party.schema, party.experiment.model
    if party.job.model != STANDALONE or experiment.standalone != "best":
        return None
    too_narrow = settings.kind == "network" and settings.hidden < 2 * (schema.logits - 1)
    if settings.factory or schema.pixels or too_narrow:
        return None
    sample = party.training_sample(shielded=False)
    if schema.classes:
        logits = _multinomial(sample)
    else:
        units = party.data.units(party.data.indices(party.job.seed, "train"))
        weights = tuned_logistic(sample.features, sample.labels, units, sample.weights).weights
        logits = np.array([0 * weights, weights])
    if settings.kind == "logistic":
        return np.append(logits[:, :-1], logits[:, -1]).astype(np.float32)
    return mlp.linear(logits, settings.hidden)


def _multinomial(sample: Sample) -> Array:
    """By (class, feature and then intercept). A quarter of the rows choose the penalty."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    classes, width = sample.schema.logits, sample.features.shape[1]

    def fitted(rows: Sample, penalty: float) -> Array:
        # An average row of each class, so that one which the party lacks is merely unlikely.
        features = np.vstack([rows.features, np.tile(rows.features.mean(axis=0), (classes, 1))])
        labels = np.append(rows.labels, range(classes))
        weights = worth(rows.weights)
        weights = None if weights is None else np.append(weights, np.full(classes, weights.mean()))
        model = LogisticRegression(C=1 / penalty, max_iter=1000).fit(features, labels, weights)
        return np.column_stack([model.coef_, model.intercept_])

    def held_out_loss(penalty: float) -> float:
        weights, held = fitted(sample[len(sample) // 4 :], penalty), sample[: len(sample) // 4]
        logits = held.features @ weights[:, :width].T + weights[:, width]
        losses = np.logaddexp.reduce(logits, axis=1) - logits[range(len(held)), held.labels]
        return weighed(losses, held.weights).sum()

    return fitted(sample, min(CLASS_PENALTIES, key=held_out_loss))
