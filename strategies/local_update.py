"""Local update: each party corrects the shared model's risks on its own rows.

The outcome is regressed on the shared model's log-odds, on how the party's own model differs from
those, and on the person's groups. Ridge penalties shrink every term toward the shared model, so a
small party changes little but the intercept. Nothing leaves the party.
"""

from collections.abc import Sequence

import numpy as np

import fedfair
from fedfair.base.arrays import Array, stream, subset
from fedfair.config.experiment import FOLDS, Experiment
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.postprocessor import Fitted, PostProcessor
from fedfair.models.regression import Tuned, fit_logistic, tuned_logistic
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.jobs import STANDALONE

# On the intercept, the shared model's slope, the own model's weight, and then on each group.
PENALTIES, GROUP_PENALTY = (0.25, 50.0, 20.0), 25.0
SAY = 2


class LocalUpdate(PostProcessor):
    """Let each party correct the shared model's risks with its own records."""

    costs = "One more exchange, and a version of the model for each party."
    discloses = "As FedAvg."
    heeds_source_test = True

    class Settings(fedfair.Settings):
        groups: bool = True
        """Whether the correction has a term for each group of each attribute. If it has, you need
        each person's groups in order to predict.
        """

    @property
    def uses_groups(self) -> bool:  # type: ignore[override]
        return self.settings.groups

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        for column in schema.columns:
            if column.tells == "rank" and column.name != STANDALONE:
                raise ValueError(f"it corrects risks, and '{column.name}' holds points.")

    def fit(self, party: PartyContext, model: Model, pooled: None) -> Fitted:
        """Fit the party's correction on its training and validation rows.

        A party that the source test names gets only an intercept and a slope, or it would learn its
        own bias back.

        Returns:
            The arrays `terms`, shaped (fold, 3), with the intercept and the coefficients on the
            shared and the own log-odds; `groups`, shaped (fold, attribute, group); and, if they
            apply, `own`, a linear model of the inputs, and `folds`, each row's fold.
        """
        sample, schema, trusted = party.sample("fitting"), party.schema, not party.named_as_source
        assert sample.places is not None
        shared, units = model.say(sample).log_odds.astype(float), party.data.units(sample.places)
        own, own_log_odds = (trusted and _own_model(party, sample, units)) or (np.zeros(0), shared)
        # Centred, so that the slope's penalty does not hold the intercept back.
        centre = sample.mean(shared)
        members = (sample.groups[..., None] == np.arange(schema.group_count)).reshape(
            len(sample), -1
        )
        (present,) = (members.any(axis=0) & (trusted and self.settings.groups)).nonzero()
        design = np.column_stack(
            [np.ones(len(sample)), shared - centre, own_log_odds - shared, members[:, present]]
        )
        penalties = np.append(PENALTIES, np.full(len(present), GROUP_PENALTY))
        folds = _folds(party)
        subsets = [folds[sample.places] != at for at in range(FOLDS)] if len(folds) else [np.s_[:]]
        fits = np.array(
            [
                _regressed(
                    design[rows],
                    sample.labels[rows],
                    penalties,
                    shared[rows],
                    subset(sample.weights, rows),
                )
                for rows in subsets
            ]
        )
        intercept, slope, say = fits[:, :3].T
        groups = np.zeros((len(fits), members.shape[1]))
        groups[:, present] = fits[:, 3:]
        arrays = {
            "terms": np.column_stack([intercept - slope * centre, 1 + slope - say, say]),
            "groups": groups.reshape(len(fits), -1, schema.group_count),
        }
        return Fitted(arrays | {k: v for k, v in (("own", own), ("folds", folds)) if len(v)})

    def rescore(self, arrays: dict[str, Array], log_odds: Array, sample: Sample) -> Array:
        fold = arrays["folds"][sample.places] if "folds" in arrays else np.zeros(len(sample), int)
        intercept, on_shared, on_own = arrays["terms"][fold].T
        by_group = arrays["groups"][fold[:, None], np.arange(sample.groups.shape[1]), sample.groups]
        found = intercept + on_shared * log_odds + (by_group * (sample.groups >= 0)).sum(axis=1)
        if "own" in arrays:
            found += on_own * (sample.features @ arrays["own"][:-1] + arrays["own"][-1])
        return found

    def reads(self, arrays: dict[str, Array], schema: Schema) -> list[int]:
        return np.flatnonzero(arrays["groups"].any(axis=(0, 2))).tolist() if arrays else []


def _regressed(
    design: Array, labels: Array, penalties: Array, shared: Array, weights: Array | None
) -> Array:
    """Fit the correction, without the own model's term if its coefficient would be negative.

    A negative one would come only from the shared model's having learned these rows, which the own
    model's leave-one-out log-odds have not.
    """
    coefficients = fit_logistic(design, labels, penalties, shared, weights=weights).coefficients
    if coefficients[SAY] >= 0:
        return coefficients
    rest = np.arange(len(penalties)) != SAY
    return fit_logistic(design * rest, labels, penalties, shared, weights=weights).coefficients


def _own_model(party: PartyContext, sample: Sample, units: Array) -> Tuned | None:
    """Fit the party's own linear model, and predict each row as if it had been left out.

    A model's fit to its own training rows would win it far too much weight.
    """
    if not (party.experiment.score or party.schema.images):
        return tuned_logistic(sample.features, sample.labels, units, sample.weights)
    baseline = party.alone()[1] if party.experiment.score else None
    if baseline is None or baseline.tells != "risk":
        return None
    weights = np.arange(party.schema.width + 1) == party.schema.place(STANDALONE)
    return Tuned(weights.astype(float), baseline.say(sample).log_odds)


def _folds(party: PartyContext) -> Array:
    """Return each row's fold, if given scores are tested on all rows at once, or else nothing.

    Each fold's update is then fitted on the other folds.
    """
    if not (party.experiment.score and party.experiment.seeds == 1):
        return np.zeros(0, np.int8)
    units = party.data.units(np.arange(len(party.data.rows.labels)))
    distinct, places = np.unique(units, return_inverse=True)
    return (stream("update folds", party.name).permutation(len(distinct)) % FOLDS)[places].astype(
        np.int8
    )
