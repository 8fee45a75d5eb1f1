"""A kernel that is kept from one `partial_fit` to the next changes nothing but the time."""

import copy
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import MiniBatchKMeans
from tests import oracle

FITTED = ("cluster_centers_", "labels_", "inertia_", "cluster_sizes_", "cluster_inertia_", "_counts")


def twins(k, **options):
    return [MiniBatchKMeans(k, kernel=kernel, random_state=0, **options) for kernel in ("tuned", "portable")]


def step(models, batch, weights=None):
    tuned, portable = (model.partial_fit(batch, sample_weight=weights) for model in models)
    for name in FITTED:
        assert_array_equal(getattr(tuned, name), getattr(portable, name), err_msg=name, strict=True)
    centers, metric = tuned.cluster_centers_, tuned.metric
    assert_array_equal(tuned.labels_, oracle.labels(batch, centers, metric))
    assert_allclose(tuned.inertia_, oracle.inertia(batch, centers, metric, weights), atol=1e-12)


def started(k=5, d=4, **options):
    models, rng = twins(k, **options), np.random.default_rng(0)
    for _ in range(3):
        step(models, rng.normal(size=(200, d)))
    return models, rng


def test_the_layout_of_the_start_changes_no_bit():
    X = np.random.default_rng(0).normal(size=(2000, 33))
    models = twins(5, init=np.asfortranarray(X[:5]), metric="cosine")
    for _ in range(4):
        step(models, X)


@given(
    seed=st.integers(0, 999),
    k=st.sampled_from([1, 3, 20, 70]),
    d=st.sampled_from([1, 2, 7, 8, 50, 136]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    ratio=st.sampled_from([0, 0.3]),
)
def test_both_kernels_give_the_same_bits(seed, k, d, metric, ratio):
    rng, models = np.random.default_rng(seed), twins(k, metric=metric, reassignment_ratio=ratio)
    for turn in range(8):
        if turn % 4 == 0:
            dtype, order, weighted = rng.choice(["f4", "f8"]), rng.choice(["C", "F"]), rng.random() < 0.5
        n = int(rng.integers(1 if turn else k, 500))
        batch = (3 * rng.normal(size=(n, d)) + turn).astype(dtype, order=order)
        batch[rng.random(n) < 0.05] = 0
        step(models, batch, rng.random(n) * (np.arange(n) % 5 < 4) if weighted else None)


def test_threads_change_no_bit_and_end_with_each_call():
    models, rng, before = twins(40, n_threads=3), np.random.default_rng(0), threading.active_count()
    for _ in range(4):
        step(models, rng.random((4000, 400), np.float32))
        assert threading.active_count() == before


@pytest.mark.parametrize("scale", [1e-35, 1e-9, 1e9, 1e60])
def test_a_stream_may_change_its_scale(scale):
    models, rng = started()
    for factor in (scale, scale, 1, 1):
        step(models, rng.normal(size=(200, 4)) * factor)


def test_sums_that_a_pair_of_floats_cannot_hold():
    models, rng = started()
    step(models, rng.normal(size=(200, 4)) * 10.0 ** rng.integers(-30, 3, (200, 4)))


def test_rows_on_their_centres_move_nothing():
    models, _ = started()
    centers = models[0].cluster_centers_.copy()
    step(models, np.repeat(centers, 37, axis=0))
    assert_array_equal(models[0].cluster_centers_, centers)


def test_centres_and_parameters_may_be_changed_between_calls():
    models, rng = started()

    def shifted(model):
        model.cluster_centers_[2] += 1

    def shortened(model):
        model.cluster_centers_ = model.cluster_centers_[:3]

    for change in (shifted, shortened, lambda model: model.set_params(metric="cosine")):
        for model in models:
            change(model)
        step(models, rng.normal(size=(200, 4)))
    with pytest.raises(ValueError, match="reassignment_ratio must be"):
        models[0].set_params(reassignment_ratio=-1).partial_fit(np.eye(4))


@pytest.mark.parametrize("compute_labels", [True, False])
@pytest.mark.parametrize(
    ("rows", "value", "message"),
    [(150, np.nan, "NaN at row 150"), (7, 1e200, "too large"), (slice(None), 1e-200, "too small")],
)
def test_a_bad_batch_is_refused_and_changes_nothing(compute_labels, rows, value, message):
    models, rng = started()
    bad = rng.normal(size=(200, 4))
    bad[rows] = value
    tuned = models[0].set_params(compute_labels=compute_labels)
    step_before = rng.normal(size=(200, 4))
    for model in models:
        model.partial_fit(step_before)
    with pytest.raises(ValueError, match=message):
        tuned.partial_fit(bad)
    tuned.set_params(compute_labels=True)
    step(models, rng.normal(size=(200, 4)))


def test_the_kernel_is_kept_but_not_the_batch():
    (model, _), rng = started()
    batch, weights = rng.normal(size=(200, 4)), rng.random(200)
    kernel = model.partial_fit(batch, sample_weight=weights)._stream.spare[0]
    centers, labels = model.cluster_centers_, model.labels_
    copies = centers.copy(), labels.copy()
    model.partial_fit(batch[::-1], sample_weight=weights)
    assert model._stream.spare == [kernel] and not hasattr(copy.copy(model), "_stream")
    assert_array_equal(centers, copies[0])
    assert_array_equal(labels, copies[1])
    watched = weakref.ref(batch), weakref.ref(weights)
    del batch, weights
    assert [ref() for ref in watched] == [None, None]
