"""Penalised logistic regression by Newton's method.

scikit-learn's has one penalty for all coefficients, no offset, and no curvature, from which come
the standard errors and the leave-one-out predictions that are needed here.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from fedfair.base.arrays import Array, share, softplus, weighed

Design = Any  # by (row, term): an array, or a sparse one
MOST_STEPS, TOLERANCE = 50, 1e-6  # the latter on a step's gain in log-likelihood
FREE = 0.01  # the penalty on an intercept, which keeps it finite where all labels are alike
USUAL_PENALTY, PENALTY_STEP, MOST_TRIES = 10.0, 10**0.5, 6
SPARSE_SHARE, SPARSE_WIDTH = 0.1, 100  # of cells that are not 0, and of terms
CHUNK_ROWS = 4096
MOST_LEVERAGE = 0.9


class Regression(NamedTuple):
    """A fitted logistic regression."""

    coefficients: Array
    covariance: Array  # the inverse of the penalised loss's curvature


class Tuned(NamedTuple):
    """A ridge logistic regression whose penalty was chosen on the rows that it was fitted on."""

    weights: Array  # by feature, and then the intercept
    left_out: Array  # each row's log-odds, about as if it had not been among those rows


def fit_logistic(
    design: Design,
    labels: Array,
    penalties: Array,
    offset: Array | float = 0.0,
    start: Array | None = None,
    weights: Array | None = None,
) -> Regression:
    """Minimise the summed log loss plus `penalties / 2` times each squared coefficient.

    A row's log-odds are its `offset` plus its row of `design` times the coefficients. Its loss
    counts by its share of any `weights`.
    """

    weights = worth(weights)

    def cost(coefficients: Array) -> float:
        log_odds = offset + design @ coefficients
        return weighed(log_loss(log_odds, labels), weights).sum() + penalties @ coefficients**2 / 2

    coefficients = np.zeros(design.shape[1]) if start is None else start
    now = cost(coefficients)
    for _ in range(MOST_STEPS):
        risks = expit(offset + design @ coefficients)
        gradient = design.T @ weighed(risks - labels, weights) + penalties * coefficients
        curvature = _dense(design.T @ (design * weighed(risks * (1 - risks), weights)[:, None]))
        covariance = np.linalg.inv(curvature + np.diag(penalties))
        step = covariance @ gradient
        if gradient @ step < TOLERANCE:
            return Regression(coefficients - step, covariance)
        while (then := cost(coefficients - step)) > now:  # far off, a full step overshoots
            step = step / 2
        coefficients, now = coefficients - step, then
    return Regression(coefficients, covariance)


def worth(weights: Array | None) -> Array | None:
    """Rescale weights to add up to their effective number of rows (Kish 1965).

    A penalty then holds a fit back as much as it would on that many unweighted rows.
    """
    return None if weights is None else weights * share(weights.sum(), weights @ weights)


def tuned_logistic(
    features: Array, labels: Array, units: Array, weights: Array | None = None
) -> Tuned:
    """Fit a ridge logistic regression, choosing the penalty with the least leave-one-out loss.

    `features` is shaped (row, feature). `units` numbers the person that each row belongs to, and
    one person's rows are left out together.
    """
    design, basis = _design(features)
    members = membership(units)
    together = design if members.shape[0] == len(units) else members.T @ (members @ design)
    tried: dict[int, tuple[float, Regression, Array]] = {}

    def loss(power: int, start: Array | None = None) -> float:
        if power not in tried:
            penalties = np.full(design.shape[1], USUAL_PENALTY * PENALTY_STEP**power)
            penalties[-1] = FREE
            fitted = fit_logistic(design, labels, penalties, start=start, weights=weights)
            left_out = _left_out(design, together, members, labels, fitted, worth(weights))
            mean = np.average(log_loss(left_out, labels), weights=weights)
            tried[power] = float(mean), fitted, left_out
        return tried[power][0]

    best = 0
    for way in (1, -1):
        while abs(best) < MOST_TRIES and loss(best) > loss(best + way, tried[best][1].coefficients):
            best += way
    _, (coefficients, _), left_out = tried[best]
    return Tuned(np.append(basis @ coefficients[:-1], coefficients[-1]), left_out)


def log_loss(log_odds: Array, labels: Array) -> Array:
    """Each row's cross-entropy."""
    return softplus(log_odds) - labels * log_odds


def membership(units: Array) -> sparse.csr_array:
    """Return a sparse 0/1 matrix shaped (unit, row), a product with which sums each unit's rows."""
    places = np.unique(units, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(units)), (places, np.arange(len(units)))))


def _design(features: Array) -> tuple[Design, Design]:
    """The fewest terms that give the same fit, then an intercept; and the features in each term."""
    used = np.flatnonzero(features.any(axis=0))
    basis = sparse.eye_array(features.shape[1], format="csc")[:, used]
    terms = features[:, used]
    if len(used) > len(terms):  # ridge coefficients lie in the span of the rows
        turned, terms = np.linalg.qr(terms.T.astype(float))
        basis, terms = basis @ turned, terms.T
    design = np.column_stack([terms, np.ones(len(terms), terms.dtype)])
    if design.shape[1] > SPARSE_WIDTH and np.count_nonzero(design) < SPARSE_SHARE * design.size:
        return sparse.csr_array(design, dtype=float), basis
    return design.astype(float), basis


def _left_out(
    design: Design,
    together: Design,
    members: sparse.csr_array,
    labels: Array,
    fitted: Regression,
    weights: Array | None,
) -> Array:
    """By one Newton step away from each unit (Rad and Maleki 2020).

    `together` has, for each row, the sum of its unit's rows.
    """
    log_odds = design @ fitted.coefficients
    risks, moved = expit(log_odds), np.empty(len(labels))
    gradients = members.T @ (members @ (design * weighed(risks - labels, weights)[:, None]))
    spreads = weighed(risks * (1 - risks), weights)
    for start in range(0, len(labels), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        reach = design[rows] @ fitted.covariance
        leverage = (together[rows] * reach).sum(axis=1) * spreads[rows]
        moved[rows] = (gradients[rows] * reach).sum(axis=1) / (1 - leverage.clip(0, MOST_LEVERAGE))
    return log_odds + moved


def _dense(matrix: Design) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
