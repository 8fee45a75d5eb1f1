import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bench import measure, workloads
from bench.libraries import same_work
from bench.measure import cost, isolated, timed
from bench.shapes import Shape
from bench.suites.metrics import k_medians


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 50), st.integers(1, 6), st.integers(1, 5), st.sampled_from([0, 1e8]))
def test_cost_agrees_with_scipy(n, d, k, offset):
    rng = np.random.default_rng(n)
    X, centers = rng.normal(offset, size=(n, d)), rng.normal(offset, size=(k, d))
    labels, weights = rng.integers(k, size=n), rng.random(n)
    assert cost(X, centers) == pytest.approx(cdist(X, centers, "sqeuclidean").min(axis=1).sum())
    for metric, name in {"euclidean": "sqeuclidean", "manhattan": "cityblock", "cosine": "cosine"}.items():
        expected = cdist(X, centers, name)[np.arange(n), labels] @ weights
        assert cost(X, centers, labels, metric, weights) == pytest.approx(expected)


def test_cost_covers_every_chunk_and_does_not_wrap_bytes():
    assert cost(np.zeros((5000, 1000), np.uint8), np.full((1, 1000), 200, np.uint8)) == 5000 * 1000 * 200**2


@pytest.mark.parametrize(
    ("seconds", "warm_slow", "calls", "best"),
    [
        ([9, 2, 1, 2, 0], True, 4, 1),
        ([9, 5, 0], True, 2, 5),
        ([9, 0], False, 1, 9),
        ([0, 2, 1, 2], False, 4, 1),
    ],
)
def test_warm_up_and_repeats(monkeypatch, seconds, warm_slow, calls, best):
    spent = []
    clock = SimpleNamespace(perf_counter=lambda: sum(spent), process_time=time.process_time)
    monkeypatch.setattr(measure, "time", clock)
    _, row = timed(lambda: spent.append(seconds[len(spent)]), warm_slow=warm_slow)
    assert (len(spent), row["seconds"]) == (calls, best)


def test_a_late_compile_is_not_measured(monkeypatch):
    modules, clocks = {}, iter([(1, 1), (9, 9), (3, 3), (4, 4)])

    def clock(call):
        if (now := next(clocks)) == (9, 9):
            modules["numba"] = None
        return call(), now

    monkeypatch.setattr(measure, "sys", SimpleNamespace(modules=modules))
    monkeypatch.setattr(measure, "_clock", clock)
    assert timed(list, runs=1)[1]["seconds"] == 4


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_memory_is_the_calls_own_peak():
    np.ones(200_000_000, np.uint8)  # An earlier, higher peak must not count.
    assert timed(lambda: np.ones(80_000_000, np.uint8).sum())[1]["memory"] == pytest.approx(80e6, rel=0.15)


def test_a_crash_is_reported():
    assert "KeyError" in isolated(same_work, Shape(10, 2, 2), "no-such-library")["failed"]


def test_a_missing_package_is_a_skip(tmp_path):
    (tmp_path / "faiss.py").write_text("import absent_package")
    row = isolated(same_work, Shape(10, 2, 2), "faiss", env={"PYTHONPATH": tmp_path})
    assert "absent_package is not installed" in row["skipped"]


@pytest.mark.parametrize("library", ["anymeans-portable", "scikit-learn", "intelex", "faiss", "superkmeans"])
def test_each_library_does_25_iterations_on_all_rows(library):
    shape = Shape(6000, 4, 6, "noise")  # Past the 256 rows a centre at which two peers would subsample.
    row = isolated(same_work, shape, library)
    if "skipped" in row:
        pytest.skip(row["skipped"])
    X, k = shape.load()
    centers = workloads.start(X, k)
    for _ in range(25):
        labels = cdist(X, centers).argmin(axis=1)
        centers = np.array([X[labels == j].mean(axis=0, dtype=float) for j in range(k)])
    assert row["iterations"] == 25
    # SuperKMeans draws its own start.
    assert row["cost"] == pytest.approx(cost(X, centers), rel=0.02 if library == "superkmeans" else 1e-5)


def test_the_scipy_loop_finds_medians():
    X = np.array([[0.0], [1], [5], [100], [102], [110]])
    centers, labels, _ = k_medians(X, X[[0, 5]])
    assert (centers.ravel().tolist(), labels.tolist()) == ([1, 102], [0, 0, 0, 1, 1, 1])
