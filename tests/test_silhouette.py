import tracemalloc

import array_api_strict as strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

from anymeans import silhouette_score
from anymeans._core import silhouette as core
from anymeans._core.arrays import HOST
from anymeans._core.metrics import METRICS
from anymeans._kernels import Job
from anymeans._kernels.portable.pairs import CosinePairs, PortablePairs
from anymeans._options import request
from anymeans._silhouette import row_silhouettes
from anymeans._sources import open_source


def grouped(sizes, d=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(labels), d)) + rng.normal(size=(len(sizes), d))[labels], labels


def direct(X, labels):
    return metrics.silhouette_score(cdist(X, X), labels, metric="precomputed")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [2, 67])
def test_every_row_agrees_with_scikit_learn(backend, metric, d):
    X, labels = grouped([1, 450, 2, 33, 1, 70], d)
    X[5] = 0
    kernel = "auto" if backend.name == "cupy-tuned" else backend.kernel
    values = row_silhouettes(backend.put(X), backend.put(labels), metric, None, None, kernel)[1]
    np.testing.assert_allclose(values, metrics.silhouette_samples(X, labels, metric=metric), atol=1e-9)


@pytest.mark.parametrize("kind", ["portable", "tuned"])
@given(
    sizes=st.lists(st.integers(1, 40), min_size=1, max_size=9),
    rows=st.integers(5, 60),
    held=st.integers(1, 4),
    metric=st.sampled_from(list(METRICS)),
)
def test_the_tiling_changes_nothing(kind, sizes, rows, held, metric):
    X, labels = grouped([2, *sizes])
    if kind == "tuned" and metric != "cosine":
        from anymeans._kernels.cpu.pairs import TunedPairs

        pairs = TunedPairs(METRICS[metric], 3, 1)
    else:
        pairs = (CosinePairs if metric == "cosine" else PortablePairs)(HOST, METRICS[metric], 3)
    pairs.rows, pairs.width = rows, core._HELD_VALUES // (rows * held)
    with open_source(X, request(metric, Job("portable"), fitting=False)) as source:
        values = core.silhouettes(source, np.arange(len(X)), labels, pairs)
    np.testing.assert_allclose(values, metrics.silhouette_samples(X, labels, metric=metric), atol=1e-9)


def test_hundreds_of_tiny_clusters():
    X, labels = grouped([1, 1, 2] * 200)
    assert silhouette_score(X, labels) == pytest.approx(direct(X, labels), abs=1e-12)


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("d", [3, 70])
def test_offsets_and_repeated_rows_cost_no_digits(kernel, d):
    X, labels = grouped([40, 40, 40, 40], d)
    X = X.round() + 1e9 * (labels[:, None] // 2 + 1)
    assert silhouette_score(X, labels, kernel=kernel) == pytest.approx(direct(X, labels), abs=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_equal_rows_score_zero(metric):
    assert silhouette_score(np.full((9, 3), 0.7), np.arange(9) % 2, metric=metric) == 0


def test_threads_change_no_bit():
    X, labels = grouped([900, 700])
    assert len({silhouette_score(X, labels, kernel="tuned", n_threads=n) for n in (1, 2, 3)}) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "wrap",
    [
        sparse.csr_matrix,
        pd.DataFrame,
        lambda X: X.astype(np.float16),
        lambda X: da.from_array(X, chunks=(500, -1)),
        lambda X: strict.asarray(X.astype(np.float32), device=strict.Device("no_float64")),
    ],
)
def test_any_source(wrap, metric):
    X, labels = grouped([1100, 60, 1])
    X = X.round().clip(0)
    score = silhouette_score(wrap(X), labels, metric=metric)
    assert type(score) is float
    assert score == pytest.approx(metrics.silhouette_score(X, labels, metric=metric), abs=1e-6)


@pytest.mark.parametrize("names", [["b", "a", "c"], [-1, 7, 10**12], [0.5, 2.0, 1.0], [0, 5, 3]])
def test_labels_of_any_kind(names):
    X, labels = grouped([10, 12, 9])
    assert silhouette_score(X, pd.Series(names)[labels]) == pytest.approx(direct(X, labels))


def test_samples_only_when_asked_and_as_scikit_learn_does():
    X, labels = grouped([300, 300])
    assert silhouette_score(X, labels, random_state=1) == silhouette_score(X, labels, sample_size=600)
    sampled = {"sample_size": 50, "random_state": 3}
    assert silhouette_score(X, labels, **sampled) == pytest.approx(
        metrics.silhouette_score(X, labels, **sampled)
    )


def test_memory_is_bounded():
    X, labels = grouped([3] * 2000)
    tracemalloc.start()
    silhouette_score(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # the distances would take 288 MB, and a sum for each row and cluster 96 MB


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [0, 0, 0, 0]}, "Number of labels is 1"),
        ({"labels": [0, 1, 2, 3]}, "Number of labels is 4"),
        ({"labels": [0, 1, 1]}, "one label for each row"),
        ({"labels": [0, 1, np.nan, 1]}, "missing at row 2"),
        ({"labels": ["a", "b", None, "a"]}, "none missing"),
        ({"X": [[0], [1], [2], [np.inf]]}, "infinity at row 3"),
        ({"X": [[0], [1e-200], [2e-200], [3e-200]]}, "too small"),
        ({"metric": "precomputed"}, "metric must be"),
        ({"sample_size": 0.5}, "sample_size must be"),
        ({"X": strict.ones((4, 1)), "kernel": "tuned"}, "no tuned silhouette"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(**{"X": [[0], [1], [2], [3]], "labels": [1, 1, 0, 0]} | change)
