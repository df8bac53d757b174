"""Measures of what a representation, the input of a network's last layer, reveals."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedfair.base.arrays import Array, subset
from fedfair.models.backends.pytorch import TorchBackend

LEAST_SKEW = 0.05  # nats between party and label, under which there is nothing to collapse


def representations(backend: TorchBackend, model: Array, features: Array) -> tuple[Array, Array]:
    """Each row's representation, and its predicted class."""
    backend.load(model)
    with torch.no_grad(), backend.computing():
        parts: Any = [backend.represent(features[rows]) for rows in backend.batches(features)]
    found, logits = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
    return found, logits.argmax(axis=1)


def group_auc(
    seen: Array, known: Array, unseen: Array, asked: Array, seed: int, weights: Array | None = None
) -> float:
    """Train a new network to guess groups from representations, and return its test AUROC.

    That is the mean over the groups of telling each from the rest. A half means that nothing is
    revealed.

    Args:
        seen: The representations to train on, shaped (row, feature).
        known: Their groups, with -1 for unknown.
        unseen: The representations to test on.
        asked: Their groups.
        seed: The new network's seed.
        weights: The test rows' weights, if they have any.
    """
    common = np.intersect1d(known[known >= 0], asked)
    if len(common) < 2:
        return np.nan
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=40, random_state=seed)
    fit, held = np.isin(known, common), np.isin(asked, common)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        guesser = make_pipeline(StandardScaler(), network).fit(seen[fit], known[fit])
    chances = guesser.predict_proba(unseen[held]).T
    auc = partial(roc_auc_score, sample_weight=subset(weights, held))
    return float(np.mean([auc(asked[held] == g, p) for g, p in zip(common, chances, strict=True)]))


def collapse(parties: Array, labels: Array, predictions: Array) -> float:
    """Return the share of the parties' real differences in class that the predictions have lost.

    That is 1 - I(party; prediction) / I(party; label), where I is mutual information. It is NaN if
    the parties hardly differ.
    """
    known = labels >= 0
    real = mutual_info_score(parties[known], labels[known])
    if real < LEAST_SKEW:
        return np.nan
    return float(1 - mutual_info_score(parties[known], predictions[known]) / real)


def picture(found: Array, groups: Array, group_count: int, bins: int) -> Array:
    """Count the representations on a grid over their first two principal components.

    The result is shaped (attribute, group, bins, bins).
    """
    padded = np.pad(found, ((0, 1), (0, 1)))  # so that there are always two
    with np.errstate(invalid="ignore"):
        plane = PCA(2, random_state=0).fit(padded).transform(padded[:-1])
    low, high = np.quantile(plane, [0.002, 0.998], axis=0)
    cells = ((plane - low) / (high - low + 1e-12) * bins).astype(int).clip(0, bins - 1)
    counts = np.zeros((groups.shape[1], group_count, bins, bins), np.int32)
    for own, members in zip(counts, groups.T, strict=True):
        np.add.at(own, (members[members >= 0], *cells[members >= 0].T), 1)
    return counts
