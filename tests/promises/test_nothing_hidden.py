"""No subsampling, no change to the caller's arrays or to the process, no copy to the host."""

import pickle
import random
import warnings

import array_api_strict
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from anymeans import kmeans
from tests import oracle
from tests.oracle import host
from tests.threads import running


def test_three_strays_among_many_rows_are_found_and_counted(backend):
    X = np.random.default_rng(0).normal(size=(80_000, 2))
    X[[5, 40_000, -1]] += 1e4
    result = backend.kmeans(X, 2, random_state=0, refine=False)
    assert sorted(host(result.sizes)) == [3, len(X) - 3]
    assert result.inertia == pytest.approx(oracle.inertia(X, host(result.centers)), rel=1e-9)


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("max_iter", [1, 300])
def test_arguments_are_neither_changed_nor_shared(backend, metric, max_iter):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(200, 3))
    for X, start in ((rows, rows[[0, 0, 1]]), (np.eye(3), np.eye(3))):  # a refill, and a fixed point
        originals = X, start, rng.random(len(X))
        # Writable, unlike `backend.put`'s views, so that a write would go through.
        arguments = [a.copy() if "numpy" in backend.name else backend.put(a.copy()) for a in originals]
        options = {"init": arguments[1], "sample_weight": arguments[2], "kernel": backend.kernel}
        result = kmeans(arguments[0], 3, metric=metric, max_iter=max_iter, **options)
        result.predict(arguments[0])
        for array in (result.centers, result.labels, result.sizes, result.cluster_inertia):
            array[...] = 7
        assert [host(a).tobytes() for a in arguments] == [a.tobytes() for a in originals]


def state_of_the_process():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    generators = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    return blas, generators, np.geterr(), np.getbufsize(), list(warnings.filters)


@pytest.mark.parametrize("seed", [0, None])
def test_the_process_is_left_as_it_was_during_a_fit_and_after(backend, seed):
    X, during = np.random.default_rng(2).normal(size=(30_000, 4)), []
    backend.kmeans(X, 20, max_iter=1)  # libraries may set themselves up as they load
    before, threads = state_of_the_process(), running()
    backend.kmeans(
        X, 20, max_iter=2, random_state=seed, callback=lambda _: during.append(state_of_the_process())
    )
    assert [*during, state_of_the_process()] == [before] * 3
    assert running() <= threads


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random", "box"])
def test_rows_stay_on_their_device(monkeypatch, metric, init):
    rng, device, sizes = np.random.default_rng(3), array_api_strict.Device("device1"), []
    X, weights = (array_api_strict.asarray(rng.random(size), device=device) for size in ((3000, 2), 3000))
    fetch = np.from_dlpack
    monkeypatch.setattr(np, "from_dlpack", lambda array, **k: sizes.append(array.size) or fetch(array, **k))
    options = {"metric": metric, "init": init, "sample_weight": weights, "refine": False, "max_iter": 3}
    kmeans(X, 6, n_init=1, random_state=0, **options).predict(X)
    assert 0 < max(sizes) < 100
