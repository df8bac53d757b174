"""What a representation still reveals. Only a simulation, which has all rows, can ask."""

import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedfair.arrays import Array, stream
from fedfair.metrics import PICTURE_BINS
from fedfair.models.adversary import representations
from fedfair.wire import Probe

from .holdings import Sample
from .toolkit import Toolkit

MOST_ROWS = 6000  # to train on, and to test on
LEAST_SKEW = 0.05  # nats between party and label, under which there is nothing to collapse


def probe(
    toolkit: Toolkit, model: Array, seed: int, train: Sample, test: Sample, parties: Array
) -> Probe:
    """`parties` says whose each test row is."""
    rng, groups = stream("probe", seed), toolkit.schema.group_count
    fit, held = (rng.permutation(len(each.labels))[:MOST_ROWS] for each in (train, test))
    seen, _ = representations(toolkit.pytorch, model, train.features[fit])
    unseen, predictions = representations(toolkit.pytorch, model, test.features[held])
    pairs = zip(train.groups[fit].T, test.groups[held].T, strict=True)
    return Probe(
        auc=np.array([group_auc(seen, known, unseen, asked, seed) for known, asked in pairs]),
        picture=_picture(unseen, test.groups[held], groups),
        collapse=collapse(parties[held], test.labels[held], predictions),
    )


def group_auc(seen: Array, known: Array, unseen: Array, asked: Array, seed: int) -> float:
    """A new network's AUC at telling each group from the rest, averaged over the groups."""
    common = np.intersect1d(known[known >= 0], asked)
    if len(common) < 2:
        return np.nan
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=40, random_state=seed)
    fit, held = np.isin(known, common), np.isin(asked, common)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        guesser = make_pipeline(StandardScaler(), network).fit(seen[fit], known[fit])
    chances = guesser.predict_proba(unseen[held]).T
    return float(
        np.mean([roc_auc_score(asked[held] == g, p) for g, p in zip(common, chances, strict=True)])
    )


def collapse(parties: Array, labels: Array, predictions: Array) -> float:
    """1 - I(party; prediction) / I(party; label): the share of the parties' real differences
    in class that the predictions have lost."""
    known = labels >= 0
    real = mutual_info_score(parties[known], labels[known])
    if real < LEAST_SKEW:
        return np.nan
    return float(1 - mutual_info_score(parties[known], predictions[known]) / real)


def _picture(found: Array, groups: Array, group_count: int) -> Array:
    """Rows by attribute, group and cell of the first two principal components."""
    padded = np.pad(found, ((0, 1), (0, 1)))  # so that there are always two
    with np.errstate(invalid="ignore"):
        plane = PCA(2, random_state=0).fit(padded).transform(padded[:-1])
    low, high = np.quantile(plane, [0.002, 0.998], axis=0)
    cells = (
        ((plane - low) / (high - low + 1e-12) * PICTURE_BINS).astype(int).clip(0, PICTURE_BINS - 1)
    )
    counts = np.zeros((groups.shape[1], group_count, PICTURE_BINS, PICTURE_BINS), np.int32)
    for own, members in zip(counts, groups.T, strict=True):
        np.add.at(own, (members[members >= 0], *cells[members >= 0].T), 1)
    return counts
