"""What the GPU suite runs in fresh processes. Every timed call waits for the device before it returns."""

import importlib
import importlib.util

import numpy as np

from bench.libraries import ADAPTERS, ITERATIONS
from bench.measure import timed
from bench.workloads import Unavailable, start

KERNELS = {"anymeans tuned": "tuned", "anymeans portable": "portable"}
CPU = "anymeans CPU"
SLOW = (CPU, "anymeans portable", "fastkmeans")


def _library(name, install):
    if importlib.util.find_spec(name) is None:
        raise Unavailable(f"{name} is not installed: pip install {install}")
    return importlib.import_module(name)


def _cupy():
    cupy = _library("cupy", '".[cuda12]" or ".[cuda13]"')
    if not cupy.is_available():
        raise Unavailable("CuPy finds no CUDA device")
    return cupy


def _torch():
    torch = _library("torch", "torch")
    if not torch.cuda.is_available():
        raise Unavailable("PyTorch finds no CUDA device")
    return torch


def card(side):
    """Job: the card's name, and the operations a second that its tensor cores reach in float16."""
    cupy = _cupy()
    a = cupy.asarray(np.random.default_rng(0).standard_normal((side, side), np.float32).astype(np.float16))
    _, row = timed(lambda: (a @ a, cupy.cuda.Device().synchronize()))
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return {"name": name, "cupy": cupy.__version__, "TFLOP/s": 2e-12 * side**3 / row["seconds"]}


def _flash(module, install, function):
    def adapter(X, k, init):
        torch, fit = _torch(), getattr(_library(module, install), function)
        rows, first = torch.from_numpy(X).cuda()[None], torch.from_numpy(init).cuda()[None]

        def call():
            # flashlib writes over the start that it is given.
            labels, centers, done = fit(rows, k, max_iters=ITERATIONS, tol=0.0, init_centroids=first.clone())
            torch.cuda.synchronize()
            return centers[0], labels[0], done

        return call

    return adapter


def _fastkmeans(X, k, init):
    """It draws its own start, and takes rows only from the host."""
    torch, fastkmeans = _torch(), _library("fastkmeans", "fastkmeans")
    options = {"niter": ITERATIONS, "tol": -1.0, "max_points_per_centroid": len(X)}

    def call():
        model = fastkmeans.FastKMeans(X.shape[1], k, dtype=getattr(torch, X.dtype.name), **options)
        model.train(X)
        return model.centroids, model.predict(X), ITERATIONS

    return call


def _cuml(X, k, init):
    cupy, cuml = _cupy(), _library("cuml", "cuml-cu12 or cuml-cu13")
    rows, first = cupy.asarray(X), cupy.asarray(init)

    def call():
        # The least tolerance stands for zero, which it refuses.
        model = cuml.KMeans(n_clusters=k, init=first.copy(), n_init=1, max_iter=ITERATIONS, tol=1e-30).fit(
            rows
        )
        cupy.cuda.Device().synchronize()
        return model.cluster_centers_, model.labels_, int(model.n_iter_)

    return call


# Each peer, and the types that it computes in.
PEERS = {
    "flashlib": (_flash("flashlib", "flashlib", "flash_kmeans"), ("float16", "float32")),
    "flash-kmeans": (_flash("flash_kmeans", "flash-kmeans", "batch_kmeans_Euclid"), ("float16", "float32")),
    "fastkmeans": (_fastkmeans, ("float16", "float32")),
    "cuml": (_cuml, ("float32", "float64")),
}


def _cost(X, centers, labels):
    """In float64, by plain CuPy calls."""
    cupy, step = _cupy(), 2**25 // X.shape[1]
    centers, labels = cupy.asarray(centers).astype(np.float64), cupy.asarray(labels)
    parts = (slice(low, low + step) for low in range(0, len(X), step))
    return sum(float(cupy.square(cupy.asarray(X[part]) - centers[labels[part]]).sum()) for part in parts)


def prepare(workload):
    """Job: build the rows, unless they are cached."""
    workload.prepare()
    return {}


def each(job, workloads, *args):
    """Job: `job` on each workload. A process for each would spend most of its time starting CUDA."""
    rows = {}
    for name, workload in workloads.items():
        _cupy().get_default_memory_pool().free_all_blocks()
        rows[name] = job(workload, *args)
    return {"rows": rows}


def same_work(workload, library):
    """25 iterations from k distinct rows, with the rows on the device already."""
    X, k = workload.load()
    init, extra = start(X, k), {}
    if library in PEERS:
        call = PEERS[library][0](X, k, init)
    elif library in KERNELS:
        call = ADAPTERS["anymeans-cupy"](X, k, init, 0, kernel=KERNELS[library])
    else:
        call = ADAPTERS["anymeans"](X, k, init, 0, n_threads=2)
    # Those that take seconds are run once after the warm-up.
    (centers, labels, done, *_), row = timed(call, runs=1 if library in SLOW else 5)
    if library in KERNELS:  # the pool keeps all that it was ever asked for
        extra["device memory"] = _cupy().get_default_memory_pool().total_bytes() - X.nbytes
    return {"seconds": row["seconds"], "cost": _cost(X, centers, labels), "iterations": done} | extra


def seeding(workload, library):
    """k-means++ and one iteration, as `kmeans_plusplus` offers no choice of kernel."""
    from anymeans import kmeans

    X, k = workload.load()
    rows, options = _cupy().asarray(X), {"max_iter": 1, "refine": False, "random_state": 0}
    result, row = timed(lambda: kmeans(rows, k, kernel=KERNELS[library], **options))
    return {"seconds": row["seconds"], "cost": _cost(X, result.centers, result.labels)}


def transfer(workload):
    """Copying the rows to the device."""
    cupy, (X, _) = _cupy(), workload.load()
    return {"seconds": timed(lambda: (cupy.asarray(X), cupy.cuda.Device().synchronize()))[1]["seconds"]}
