"""What a run's stored models say of a party's new rows, as the scores that an evaluation audits."""

from collections.abc import Callable, Iterable

import numpy as np

from fedfair.base.arrays import Array, stream
from fedfair.data.columns.scores import class_margins
from fedfair.runs.finished import FinishedRun
from fedfair.runs.seed_ensemble import SeedEnsemble, Seeds, digest, open_ensemble, seeds_in_use

# From a model and some places among the party's rows, to its logits and its margins there.
Say = Callable[[SeedEnsemble, Array], tuple[Array, Array]]


def audited_other_models(result: FinishedRun, name: str) -> bool:
    """Whether the run's own figures are of its seeds' models, and not just of the one in use."""
    audited = result.experiment.seed_values
    return len(audited) > 1 or seeds_in_use(result, name) != audited


def digests(result: FinishedRun, names: Iterable[str], as_audited: bool) -> dict[str, str]:
    """By each model's name, of the files that an evaluation's figures are of."""
    audited = result.experiment.seed_values
    return {n: digest(result, n, audited if as_audited else seeds_in_use(result, n)) for n in names}


def scores_of(
    result: FinishedRun, name: str, party: str | None, labels: Array, say: Say, as_audited: bool
) -> Array:
    """By row, the log-odds and the margin. With more classes, a margin above 0 is right.

    They are by the model in use or, `as_audited`, by one seed's model for each row.
    """
    rows, scores = np.arange(len(labels)), np.empty((len(labels), 2))
    folds: list[tuple[Seeds | None, Array]] = [(None, rows)]
    if as_audited:
        seeds = result.experiment.seed_values
        shuffled = stream("as audited", party or "").permutation(len(rows))
        folds = [
            ([s], fold) for s, fold in zip(seeds, np.array_split(shuffled, len(seeds)), strict=True)
        ]
    for seed, fold in (each for each in folds if len(each[1])):
        logits, margins = say(open_ensemble(result, name, party, seed), fold)
        if result.schema.classes:
            scores[fold] = class_margins(logits.argmax(axis=1), labels[fold])[:, None]
        else:
            scores[fold] = np.stack([logits[:, 1] - logits[:, 0], margins], axis=1)
    return scores
