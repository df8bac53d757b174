"""The compiled kernel against PyTorch."""

import os
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLAGS, command, people, table_bytes

from fedfair import InputError
from fedfair.config import Model
from fedfair.data.schema import Column, Schema
from fedfair.models.backend import Descent, build_backend
from fedfair.models.kernel import KernelBackend
from fedfair_clients.training import batch_bounds

SHAPES = st.tuples(st.integers(1, 60), st.integers(1, 40), st.integers(1, 90), st.integers(0, 999))


def schema(inputs):
    return Schema(tuple(Column(str(at)) for at in range(inputs)), (), "y", "1")


def case(shape):
    inputs, hidden, rows, seed = shape
    both = [
        build_backend(Model(hidden=hidden, backend=kind), schema(inputs))
        for kind in ("auto", "torch")
    ]
    assert isinstance(both[0], KernelBackend)
    assert both[0].layout == both[1].layout
    rng = np.random.default_rng(seed)
    return both, both[0].initial(seed), rng.normal(size=(rows, inputs)).astype("f4"), rng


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
    descent = Descent(features, labels, weights, order, bounds, 0.1, clip_norm, *terms, 0)
    kernel, pytorch = (backend.train(model, descent) for backend in both)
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
def test_the_bound_never_clears_a_row_that_flips(shape, distance, share_moved):
    (kernel, _), model, features, rng = case((*shape[:2], 400, shape[3]))
    model[-1] -= np.median(
        kernel.margins(model, features, features[:, 0])
    )  # many rows near the boundary
    moves = rng.normal(0, distance, (6, len(model))) * (rng.random((6, len(model))) < share_moved)
    variants = (model + moves).astype("f4")
    margins, *pairs = kernel.comparer(model, variants)(features, features[:, 0])
    expected = [
        (kernel.margins(each, features, features[:, 0]) > 0) != (margins > 0) for each in variants
    ]
    np.testing.assert_array_equal(pairs, np.nonzero(expected))


def test_the_run_that_compiles_the_kernel_equals_one_that_finds_it_cached(tmp_path):
    people().to_csv("people.csv", index=False)
    brief = "--seeds", 1, "--rounds", 2, "--workers", 1, "--set", "explain.enabled=false"
    for out in ("fresh", "cached"):
        subprocess.run(
            command("audit", "--data", "people.csv", *FLAGS, *brief, "--out", out),
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")},
            check=True,
        )
    assert table_bytes("fresh") == table_bytes("cached")


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 3))
def test_batches_cover_each_epoch_and_leave_no_row_alone(rows, size, epochs):
    bounds = batch_bounds(rows, size, epochs)
    assert set(range(0, rows * epochs + 1, rows)) <= set(bounds)
    assert min(2, rows, size) <= np.diff(bounds).min() <= np.diff(bounds).max() <= size + 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factory": "plugins:three_outputs"}, "must give 2 logits"),
        ({"factory": "plugins:absent"}, "Cannot load 'plugins:absent'"),
        ({"factory": "os:getcwd"}, "must return a torch.nn.Module"),
        ({"device": "abacus"}, "cannot use 'abacus'"),
    ],
)
def test_a_model_that_cannot_work_is_bad_input(settings, message):
    with pytest.raises(InputError, match=message):
        build_backend(Model(**settings), schema(4))
