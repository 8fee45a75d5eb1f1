"""`Clustering`, and applying its centres to new rows."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import kmeans
from anymeans._apply import Model
from tests import oracle
from tests.kernels import cases
from tests.oracle import host

X = cases.blobs(np.random.default_rng(0), 900, 3)


def test_the_repr_is_one_readable_line():
    result = kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], 2, init=[[0, 0], [9, 0]], kernel="portable")
    assert repr(result) == (
        "Clustering(k=2, rows=4, features=2, metric='euclidean', inertia=4, n_iter=2, converged=True, "
        "kernel='portable')"
    )


def test_scalars_are_pythons_own(backend):
    result = backend.kmeans(X, 3, random_state=0)
    scalars = (result.inertia, result.n_iter, result.converged, *result.history[-1])
    assert [type(value) for value in scalars] == [float, int, bool, int, str, float, float, int]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.inertia = 0


def test_sizes_count_rows_and_costs_count_weight(backend):
    result = backend.kmeans([[0], [4], [5], [50]], 2, init=[[0], [50]], sample_weight=[3, 1, 0, 2])
    assert host(result.sizes).tolist() == [3, 1] and host(result.cluster_inertia).tolist() == [12, 0]


def test_a_pickle_holds_numpy_arrays_and_predicts_anywhere(backend):
    result = backend.kmeans(X, 4, metric="cosine", random_state=0)
    pickled = pickle.dumps(result)
    assert b"array_api_strict" not in pickled and b"cupy" not in pickled
    copy = pickle.loads(pickled)
    assert type(copy.centers) is np.ndarray and copy.history == result.history
    assert_array_equal(host(copy.predict(backend.put(X))), host(result.labels))


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("fitted", ["float32", "float64"])
def test_predict_takes_any_type_and_any_number_of_rows(metric, fitted):
    result = kmeans(X.astype(fitted), 6, metric=metric, init=X[:6])
    for rows in (
        X,
        X.astype(np.float32),
        X.astype(np.float16),
        X.astype(np.int8),
        (X / 9).astype(int),
        X > 0,
    ):
        expected = oracle.labels(rows, result.centers, metric).astype(np.int32)
        for count in (1, 50, len(X)):
            assert_array_equal(result.predict(rows[:count]), expected[:count], strict=True)
    assert_array_equal(result.predict(X[:2].tolist()), oracle.labels(X[:2], result.centers, metric))


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_row_has_the_same_label_alone_as_among_others(metric):
    rows = cases.ties(np.random.default_rng(1), 300, 9) / 10
    model = Model(rows[:20] + 0.1, metric)
    assert [model.predict(row[None])[0] for row in rows] == model.predict(rows).tolist()


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_costs_and_distances_of_new_rows(backend, metric):
    centers, weights = oracle.seen(X[:30] + 1e4, metric), np.linspace(0, 3, 930)
    rows = np.vstack([centers, X + 1e4])
    model = Model(centers, metric, backend.kernel)
    assert model.cost(backend.put(rows), weights) == pytest.approx(
        oracle.inertia(rows, centers, metric, weights)
    )
    distances = host(model.distances(backend.put(rows)))
    assert_allclose(distances, oracle.distances(rows, centers, metric), rtol=1e-8, atol=1e-30)


@pytest.mark.parametrize("scale", [0, 1e-300, 1e100])
def test_new_rows_may_be_on_any_scale(backend, scale):
    labels = Model(X[:9], kernel=backend.kernel).predict(backend.put(X * scale))
    assert_array_equal(host(labels), oracle.labels(X * scale, X[:9]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:2, :2], "2 features.*expecting 3"),
        (X[0], r"shape is \(3,\).*reshape\(1, -1\)"),
        (X[:0], r"0 sample"),
        (np.array([[0, 0, 1], [0, np.nan, 0]]), "NaN at row 1, column 1"),
        (np.array([[0, 0, -np.inf]]), "infinity at row 0, column 2"),
    ],
)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_predict_refuses(metric, rows, message):
    with pytest.raises(ValueError, match=message):
        kmeans(X, 2, init=X[:2], metric=metric).predict(rows)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_is_predicted_by_column_name(library):
    frame = pytest.importorskip(library).DataFrame({"a": [0.0, 0.0, 9.0, 9.0], "b": [9.0, 8.0, 0.0, 1.0]})
    result = kmeans(frame, 2, init=[[0, 9], [9, 0]])
    assert result.predict(frame[["b", "a"]]).tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
        result.predict(frame[["a"]])
