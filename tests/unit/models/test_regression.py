"""The small regressions that correct a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fedfair.models import mlp
from fedfair.models.regression import fit_logistic, log_loss, tuned_logistic


def rows(seed, count=300, width=5, one_hot=False):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, width))
    if one_hot:
        features = np.eye(width)[rng.integers(width, size=count)]
    log_odds = features @ rng.normal(size=width) / (1 if one_hot else width**0.5) - 1
    return features, rng.binomial(1, expit(log_odds))


@given(st.integers(0, 999), st.floats(0.1, 100))
def test_a_ridge_fit_is_scikit_learns(seed, penalty):
    features, labels = rows(seed)
    design = np.column_stack([features, np.ones(len(labels))])
    found = fit_logistic(design, labels, np.array([penalty] * 5 + [0])).coefficients
    theirs = LogisticRegression(C=1 / penalty, tol=1e-10).fit(features, labels)
    np.testing.assert_allclose(found, np.append(theirs.coef_, theirs.intercept_), atol=1e-5)


@pytest.mark.parametrize("shape", [(200, 5), (60, 90), (900, 150, True)])
@pytest.mark.parametrize("copies", [1, 3])
def test_left_out_log_odds_are_near_those_of_fitting_again(shape, copies):
    features, labels = (each.repeat(copies, axis=0) for each in rows(0, *shape))
    units = np.arange(len(labels)) // copies
    weights, left_out = tuned_logistic(features, labels, units)
    design = np.column_stack([features, np.ones(len(labels))])
    # At the least of the loss, the gradient is the penalty times the weights.
    gradient = features.T @ (labels - expit(design @ weights))
    penalty = gradient @ weights[:-1] / (weights[:-1] @ weights[:-1])
    np.testing.assert_allclose(gradient, penalty * weights[:-1], atol=1e-3)
    penalties = np.append(np.full(features.shape[1], penalty), 0.01)
    for unit in range(8):
        rest = fit_logistic(design[units != unit], labels[units != unit], penalties).coefficients
        assert left_out[unit * copies] == pytest.approx(design[unit * copies] @ rest, abs=0.05)


def test_inputs_that_say_nothing_are_shrunk_away():
    features, labels = rows(1, width=40)[0], rows(2)[1]
    weights, left_out = tuned_logistic(features, labels, np.arange(300))
    assert np.abs(weights[:-1]).max() < 0.05
    constant = np.full(300, np.log(labels.mean() / (1 - labels.mean())))
    assert log_loss(left_out, labels).mean() < log_loss(constant, labels).mean() + 0.01


def test_labels_that_are_all_alike_give_a_finite_model():
    weights, _ = tuned_logistic(rows(0)[0], np.zeros(300), np.arange(300))
    assert -12 < weights[-1] < -5


@given(st.integers(0, 999), st.integers(2, 5))
def test_the_network_can_be_any_linear_model(seed, classes):
    logits, features = np.random.default_rng(seed).normal(size=(classes, 6)), rows(seed)[0]
    first, bias, head, last = mlp.layout(5, 8, classes).unflatten(mlp.linear(logits, 8)).values()
    found = (features @ first.T + bias).clip(0) @ head.T + last
    wanted = features @ logits[:, :-1].T + logits[:, -1]
    np.testing.assert_allclose(found, wanted - wanted[:, :1], atol=1e-5)
