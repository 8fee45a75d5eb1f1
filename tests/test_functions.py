"""`kmeans` and `kmeans_plusplus` on the inputs that people have."""

import inspect
from dataclasses import fields

import array_api_compat as compat
import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import kmeans, kmeans_plusplus
from anymeans._options import Options
from tests import oracle
from tests.kernels import cases
from tests.oracle import host

X = cases.blobs(np.random.default_rng(0), 400, 4)
PLAIN = {"random_state": 0, "refine": False}


def test_results_come_back_beside_x_whatever_the_other_arguments_are(backend):
    rows = backend.put(X)
    elsewhere = {"init": array_api_strict.asarray(X[:3]), "sample_weight": pd.Series(np.ones(len(X)))}
    seen = []
    result = kmeans(
        rows, 3, kernel=backend.kernel, callback=lambda s: seen.extend([s.centers, s.labels]), **elsewhere
    )
    arrays = [result.centers, result.labels, result.sizes, result.cluster_inertia, result.predict(rows)]
    for array in (*arrays, *seen, *kmeans_plusplus(rows, 3)):
        assert type(array) is type(rows) and compat.device(array) == compat.device(rows)
    assert result.kernel == backend.kernel
    assert type(result.predict(X)) is np.ndarray
    assert type(kmeans(X, 3, init=result.centers, sample_weight=rows[:, 0] ** 2).centers) is np.ndarray


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random", "box"])
def test_a_device_without_float64_takes_the_same_steps(metric, init):
    device, narrow = array_api_strict.Device("no_float64"), X.astype(np.float32)
    options = {"metric": metric, "init": init, "n_init": 1, "sample_weight": np.arange(len(X)) % 3, **PLAIN}
    result = kmeans(array_api_strict.asarray(narrow, device=device), 7, **options)
    expected = kmeans(narrow, 7, **options)
    assert {a.device for a in (result.centers, result.labels, result.sizes, result.cluster_inertia)} == {
        device
    }
    assert_array_equal(host(result.labels), expected.labels)
    assert result.inertia == pytest.approx(expected.inertia, rel=1e-5)


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_values_at_the_ends_of_a_type_neither_wrap_nor_truncate(kernel, dtype):
    dtype = np.dtype(dtype)
    low, high = {"b": (0, 1), "f": (-65504, 65504)}.get(dtype.kind) or (
        np.iinfo(dtype).min,
        np.iinfo(dtype).max,
    )
    rows = np.array([[low] * 4, [low] * 3 + [high], [high] * 4, [high] * 3 + [low]], dtype).repeat(
        150, axis=0
    )
    result = kmeans(rows, 2, init=rows[[0, 300]], kernel=kernel)
    assert result.labels.dtype == np.int32
    assert result.centers.dtype == (np.float32 if dtype in ("f2", "f4") else np.float64)
    assert_allclose(result.centers, [[low] * 3 + [(low + high) / 2], [high] * 3 + [(low + high) / 2]], atol=1)
    assert_array_equal(result.centers, oracle.centers(rows, np.arange(600) // 300, 2))


@pytest.mark.parametrize(
    "convert",
    [
        *cases.LAYOUTS.values(),
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        np.ma.array,
        lambda X: X.astype(object),
        lambda X: X.astype(np.longdouble),
        lambda X: pd.DataFrame(X).astype("Float64"),
    ],
)
def test_the_container_and_layout_change_no_bit(convert):
    result, expected = kmeans(convert(X), 6, **PLAIN), kmeans(X, 6, **PLAIN)
    assert_array_equal(result.centers, expected.centers, strict=True)
    assert result.history == expected.history


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-35), ("f4", 1e35), ("f8", 1e-130), ("f8", 1e130)])
def test_the_scale_changes_no_label(backend, dtype, scale):
    scaled = (X * scale).astype(dtype)
    assert_array_equal(host(backend.kmeans(scaled, 5, **PLAIN).labels), kmeans(X, 5, **PLAIN).labels)


def test_the_defaults_are_written_alike_in_both_places():
    parameters = list(inspect.signature(kmeans).parameters.values())[2:]
    assert {p.name: p.default for p in parameters} == {f.name: f.default for f in fields(Options)[1:]}


def test_plusplus_has_scikit_learns_signature():
    assert inspect.signature(kmeans_plusplus).parameters.keys() == (
        inspect.signature(sklearn.cluster.kmeans_plusplus).parameters.keys()
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_plusplus_returns_rows_that_are_the_start_of_the_same_seeds_fit(backend, dtype):
    rows = X.astype(dtype)
    centers, indices = map(host, kmeans_plusplus(backend.put(rows), 12, random_state=0))
    assert len(set(indices)) == 12
    assert_array_equal(centers, rows[indices], strict=True)
    assert kmeans(rows, 12, init=centers).history == kmeans(rows, 12, **PLAIN).history


def test_plusplus_starts_as_well_as_scikit_learns():
    ours, theirs = (
        np.mean([oracle.inertia(X, seeding(X, 20, random_state=seed)[0]) for seed in range(15)])
        for seeding in (kmeans_plusplus, sklearn.cluster.kmeans_plusplus)
    )
    assert ours < 1.03 * theirs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_clusters": 401}, "n_clusters=401"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_local_trials": 0}, "n_local_trials"),
        ({"x_squared_norms": np.ones(3)}, "x_squared_norms"),
        ({"sample_weight": -np.ones(400)}, "sample_weight"),
        ({"X": [[0, 1], [np.nan, 2]], "n_clusters": 1}, "NaN at row 1, column 0"),
    ],
)
def test_plusplus_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        kmeans_plusplus(**{"X": X, "n_clusters": 3} | arguments)


def test_a_sample_with_too_few_distinct_rows_leaves_no_cluster_empty():
    X = np.zeros((5000, 2))
    X[:20] = np.random.default_rng(0).normal(size=(20, 2))
    assert kmeans(X, 8, sample_size=100, random_state=0).sizes.min() > 0
