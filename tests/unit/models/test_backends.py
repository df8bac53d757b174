"""The compiled kernel against PyTorch."""

import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair import InputError
from fedfair.config.experiment import ModelSettings
from fedfair.data.sample import Sample
from fedfair.data.schema import Column, Schema
from fedfair.models.backends.inputs import Inputs
from fedfair.models.backends.kernel import KernelBackend
from fedfair.models.backends.logistic import LogisticBackend
from fedfair.models.backends.select import build_backend
from fedfair.models.base import TrainingPlan
from fedfair.party.planning import batch_bounds

SHAPES = st.tuples(st.integers(1, 60), st.integers(1, 40), st.integers(1, 90), st.integers(0, 999))


def schema(inputs):
    return Schema(tuple(Column(str(at)) for at in range(inputs)), (), "y", "1")


def case(shape):
    """An odd seed is logistic regression."""
    inputs, hidden, rows, seed = shape
    kind = "logistic" if seed % 2 else "network"
    both = [
        build_backend(ModelSettings(kind=kind, hidden=hidden, backend=backend), schema(inputs))
        for backend in ("auto", "torch")
    ]
    assert isinstance(both[0], LogisticBackend if seed % 2 else KernelBackend)
    assert both[0].layout == both[1].layout
    rng = np.random.default_rng(seed)
    model = both[0].initial(seed) + seed % 2 * rng.normal(0, 0.2, both[0].layout.size).astype("f4")
    return both, model, rng.normal(size=(rows, inputs)).astype("f4"), rng


@given(
    SHAPES, st.sampled_from([0.3, np.inf]), st.sampled_from([0.0, 0.5]), st.sampled_from([0.0, 0.7])
)
def test_a_round_of_training_agrees(shape, clip_norm, proximal, control_weight):
    both, model, features, rng = case(shape)
    rows = len(features)
    anchor, control, correction = rng.normal(0, 0.05, (3, len(model))).astype("f4")
    labels, weights = rng.random(rows).round(1).astype("f4"), rng.uniform(0, 2, rows).astype("f4")
    order, bounds = rng.permutation(rows), batch_bounds(rows, 16, 1)
    terms = proximal, anchor, control, control_weight, correction
    plan = TrainingPlan(features, labels, weights, order, bounds, 0.1, clip_norm, *terms, 0)
    kernel, pytorch = (backend.train(model, plan).model for backend in both)
    assert not np.array_equal(kernel, model)
    np.testing.assert_allclose(kernel, pytorch, atol=1e-5)


@given(SHAPES)
def test_margins_and_their_gradients_agree(shape):
    both, model, features, rng = case(shape)
    slopes = rng.normal(size=(3, len(features))).astype("f4")
    np.testing.assert_allclose(
        *(each.margins(model, features, features[:, 0]) for each in both), atol=1e-5
    )
    gradients = (each.margin_gradients(model, features, features[:, 0], slopes) for each in both)
    np.testing.assert_allclose(*gradients, atol=1e-4)


@given(SHAPES, st.sampled_from([0, 1e-3, 3e-2, 1]), st.sampled_from([0.05, 1]))
def test_no_other_model_moves_a_margin_beyond_the_bound(shape, distance, share_moved):
    (kernel, _), model, features, rng = case((*shape[:2], 400, shape[3]))
    model[-1] -= np.median(
        kernel.margins(model, features, features[:, 0])
    )  # many rows near the boundary
    moves = rng.normal(0, distance, (6, len(model))) * (rng.random((6, len(model))) < share_moved)
    others = (model + moves).astype("f4")
    comparer = kernel.comparer(model, others)
    margins, slack = comparer.reach(features, features[:, 0])
    expected = [kernel.margins(each, features, features[:, 0]) for each in others]
    np.testing.assert_array_equal(
        comparer.others(features, features[:, 0], np.arange(len(features))), expected
    )
    assert (np.abs(expected - margins) <= slack).all()


@given(SHAPES, st.booleans())
def test_one_hot_rows_give_what_the_dense_products_do(shape, standardised):
    (kernel, _), model, _, rng = case((40, shape[1], 1, 2 * shape[3]))
    rows, labels = 20 + shape[2], rng.integers(0, 2, 20 + shape[2]).astype("f4")
    # The code past a column's last is a missing cell.
    columns = [rng.integers(0, size + 1, (rows, 1)) == np.arange(size) for size in (2, 7, 29)]
    dense = np.hstack([rng.normal(size=(rows, 2)), *columns]).astype("f4")
    if standardised:
        dense = (dense - dense.mean(axis=0)) / (dense.std(axis=0) + 0.1)
    lasting = Sample(dense.copy(), labels, labels, None, None).lasting().features
    assert len(Inputs.of(lasting).rows[2]) == rows and not len(Inputs.of(dense).rows[2])
    batches, slopes = (rng.permutation(rows), batch_bounds(rows, 16, 1)), rng.normal(size=(2, rows))

    def results(features):
        terms = 0.1, 1.0, 0.3, 0.9 * model, 0.01 * model, 0.5, 0.01 * model, 0
        plan = TrainingPlan(features, labels, 1 + labels, *batches, *terms)
        yield kernel.train(model, plan).model
        yield kernel.margins(model, features, labels)
        yield kernel.margin_gradients(model, features, labels, slopes)
        yield from kernel.comparer(model, model[None] * 1.01).reach(features, labels)

    for quick, plain in zip(results(lasting), results(dense), strict=True):
        np.testing.assert_allclose(quick, plain, rtol=0, atol=1e-4 * standardised)


def test_what_is_known_of_some_features_goes_with_them():
    sample = Sample(np.eye(9, dtype="f4"), np.zeros(9), np.zeros(9), None, None).lasting()
    known = weakref.ref(Inputs.of(sample.features))
    assert Inputs.of(sample.features) is known()
    with pytest.raises(ValueError, match="read-only"):
        sample.features[0] = 1
    del sample
    assert known() is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factory": "plugins:three_outputs"}, "must give 1 or 2 logits"),
        ({"factory": "plugins:absent"}, "Cannot load 'plugins:absent'"),
        ({"factory": "os:getcwd"}, "must return a torch.nn.Module"),
    ],
)
def test_a_model_that_cannot_work_is_bad_input(settings, message):
    with pytest.raises(InputError, match=message):
        build_backend(ModelSettings(**settings), schema(4))
