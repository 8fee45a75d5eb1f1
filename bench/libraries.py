"""How each library is called, so that all of them do the same work.

Each adapter does its imports and conversions, which are not timed, and returns the call that is.
"""

import importlib.util
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.measure import cost, timed
from bench.workloads import Unavailable, start

PEERS = ("scikit-learn", "intelex", "faiss", "superkmeans")
ITERATIONS = 25


class Fit(NamedTuple):
    centers: Any
    labels: Any
    iterations: int | None
    kernel: str | None = None


def estimator(library):
    """The library's scikit-learn-style class."""
    module = {"anymeans": "anymeans", "scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}
    return importlib.import_module(module[library]).KMeans


def fitted(library, centers):
    """An estimator with these centres: each is a cluster of its own, so the fit leaves it in place."""
    rows = np.repeat(centers, 2, axis=0)  # With only k rows, intelex would hand over to scikit-learn.
    return estimator(library)(len(centers), init=centers, n_init=1, max_iter=1).fit(rows)


def _same_work(init):
    return {} if init is None else {"init": init, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}


def _anymeans(X, k, init, seed, **options):
    from anymeans import kmeans

    options = _same_work(init) | options

    def call():
        result = kmeans(X, k, random_state=seed, **options)
        return Fit(result.centers, result.labels, result.n_iter, result.kernel)

    return call


def _anymeans_cupy(X, k, init, seed, **options):
    cupy = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    if not cupy or not cupy.is_available():
        raise Unavailable('needs a CUDA device and CuPy: pip install ".[cuda12]" or ".[cuda13]"')
    launch = _anymeans(cupy.asarray(X), k, init, seed, **options)

    def call():
        fit = launch()
        cupy.cuda.Device().synchronize()
        return fit

    return call


def _scikit_learn(library, X, k, init, seed, sample_weight=None, **options):
    make = partial(estimator(library), k, random_state=seed, **_same_work(init) | options)

    def call():
        model = make().fit(X, sample_weight=sample_weight)
        return Fit(model.cluster_centers_, model.labels_, model.n_iter_)

    return call


def _faiss(X, k, init, seed):
    import faiss

    X = np.ascontiguousarray(X, np.float32)
    options = {} if init is None else {"niter": ITERATIONS, "max_points_per_centroid": len(X) // k + 1}
    init = None if init is None else np.ascontiguousarray(init, np.float32)

    def call():
        model = faiss.Kmeans(X.shape[1], k, seed=seed, **options)
        model.train(X, init_centroids=init)
        return Fit(model.centroids, model.assign(X)[1], len(model.iteration_stats))

    return call


def _superkmeans(X, k, init, seed):
    if importlib.util.find_spec("superkmeans") is None:
        raise Unavailable("superkmeans is not installed: pip install superkmeans")
    from superkmeans import SuperKMeans

    X = np.ascontiguousarray(X, np.float32)
    # It takes no start, and draws k rows of its own.
    whole = {"hierarchical": False, "sampling_fraction": 1.0, "max_points_per_cluster": len(X) // k + 1}
    options = {} if init is None else {"iters": ITERATIONS, "early_termination": False, **whole}

    def call():
        model = SuperKMeans(k, X.shape[1], seed=seed, **options)
        centers = model.train(X)
        return Fit(centers, model.assign_training_points(X, centers), len(model.iteration_stats) or None)

    return call


ADAPTERS = {
    "anymeans": _anymeans,
    "anymeans-portable": partial(_anymeans, kernel="portable"),
    "anymeans-cupy": _anymeans_cupy,
    "anymeans-cupy-portable": partial(_anymeans_cupy, kernel="portable"),
    "scikit-learn": partial(_scikit_learn, "scikit-learn"),
    "intelex": partial(_scikit_learn, "intelex"),
    "faiss": _faiss,
    "superkmeans": _superkmeans,
}


def measure_fit(library, X, k, init=None, seed=0, runs=3, **options):
    """Time and cost of the same work from `init` or, without it, of the library's default call."""
    call = ADAPTERS[library](X, k, init, seed, **options)
    fit, row = timed(call, runs=runs, warm_slow=library not in PEERS)
    centers, labels = (array.get() if hasattr(array, "get") else array for array in fit[:2])
    row["cost"] = cost(X, centers, labels, options.get("metric", "euclidean"), options.get("sample_weight"))
    return row | {"iterations": fit.iterations, "kernel": fit.kernel}


def compile_kernel():
    """Job: fill the compile cache, as a first large fit does. Until then, short fits keep to NumPy."""
    from anymeans import kmeans

    X = np.random.default_rng(0).random((5000, 2))
    kmeans(X, 20, kernel="tuned")  # so many rows are assigned by boxes, which compile apart
    return {"kernel": kmeans(X[:1000], 20, kernel="tuned").kernel}


def same_work(workload, library, **options):
    """Job: 25 iterations on all rows from k distinct rows, and the final labels."""
    X, k = workload.load()
    return measure_fit(library, X, k, start(X, k), **options)


def seeded_fit(workload, library, seeds, **options):
    """Job: the library's own seeding and stopping; time and cost are means over the seeds."""
    X, k = workload.load()
    rows = [measure_fit(library, X, k, seed=seed, runs=1, **options) for seed in range(seeds)]
    keys = [key for key in ("seconds", "cores", "cost", "iterations") if rows[0][key] is not None]
    return rows[0] | {key: float(np.mean([row[key] for row in rows])) for key in keys}
