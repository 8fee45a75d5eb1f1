"""Dask on a cluster of two one-thread worker processes, on loopback, and on its local scheduler.

The rows are persisted first. Times include the labels, computed and left on the workers. The cost is
that of 100,000 fresh rows. A call of under ten seconds is timed twice, and the better time counts.
"""

import operator
import time
from contextlib import contextmanager, nullcontext

import numpy as np

from bench.measure import cost, isolated
from bench.report import Table
from bench.suites._scale import chunk

# Rows, columns, clusters, chunks and iterations. Each is 2 GB.
CASES = {
    "64-columns": (8_000_000, 64, 64, 16, 25),
    "5-iterations": (8_000_000, 64, 64, 16, 5),
    "16-columns": (32_000_000, 16, 16, 16, 25),
    "small-chunks": (8_000_000, 64, 64, 250, 25),
}
# Workers and chunks.
CLUSTERS = {"2-workers": (2, 16), "2-workers-2000-chunks": (2, 2000), "20-workers": (20, 400)}


@contextmanager
def cluster(workers, *, processes=True):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp://",
            host="127.0.0.1",
            memory_limit=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=40,
        ) as local,
        Client(local) as client,
    ):
        yield client


def computed(array):
    from distributed import futures_of, wait

    array = array.persist()
    if futures_of(array):
        wait(array)
    return array


def persisted(n, d, chunks):
    import dask
    import dask.array as da

    shape = (n // chunks, d)
    parts = [da.from_delayed(dask.delayed(chunk)(i, *shape), shape, np.float32) for i in range(chunks)]
    return computed(da.concatenate(parts))


def fit(shape, library, default):
    n, d, k, chunks, iterations = shape
    options = {"init": chunk(chunks, k, d), "max_iter": iterations, "tol": 0}
    if default:
        options = {"random_state": 0} | ({"init": "k-means||"} if "memory" in library else {})
    if library == "dask-ml":
        from dask_ml.cluster import KMeans
    else:
        from anymeans import KMeans

    def call(X, **changes):
        model = KMeans(k, **options | changes).fit(X)
        if "memory" not in library:
            computed(model.labels_)
        return model

    def measure(X):
        call(
            X[::256], max_iter=2, **({} if library == "dask-ml" else {"kernel": "tuned"})
        )  # loads compiled code
        times = []
        while len(times) < 2 and sum(times) < 10:
            began = time.perf_counter()
            model = call(X)
            times.append(time.perf_counter() - began)
        held_out = cost(chunk(chunks + 1, 100_000, d), model.cluster_centers_)
        return {"seconds": min(times), "cost": held_out, "iterations": int(model.n_iter_)}

    if "memory" in library:
        return measure(np.concatenate([chunk(i, n // chunks, d) for i in range(chunks)]))
    with nullcontext() if "local" in library else cluster(2):
        return measure(persisted(n, d, chunks))


def _nothing(kernel, centers):
    return np.zeros((2, len(centers), centers.shape[1] + 3))


def _loopback_bytes():
    import psutil

    return sum(nic.bytes_sent for name, nic in psutil.net_io_counters(True).items() if name.startswith("lo"))


def round_trip(workers, chunks):
    """A pass that sends what an iteration does with 64 centres of 64 columns, and computes nothing."""
    from anymeans._kernels import Job
    from anymeans._options import request
    from anymeans._sources import open_source

    centers, rounds = chunk(0, 64, 64), 5
    # Twenty workers share this one process with the scheduler, so their time counts in full.
    with (
        cluster(workers, processes=workers == 2),
        open_source(
            persisted(chunks, 64, chunks), request("euclidean", Job("portable"), fitting=False)
        ) as source,
    ):
        source.assign(centers)
        sent, began = _loopback_bytes(), time.perf_counter()
        for _ in range(rounds):
            source.reduce(operator.add, _nothing, centers)
        seconds, sent = time.perf_counter() - began, _loopback_bytes() - sent
    return {"seconds": seconds / rounds, "kB a worker": round(sent / rounds / workers / 1e3)}


def run(options):
    def shape(case):
        n, *rest = CASES[case]
        return (n // 50 if options.quick else n, *rest)

    same = Table("The same iterations from one start")
    for case in options.cases(CASES, quick=["64-columns"]):
        for library in options.pick(["anymeans", "anymeans-local", "anymeans-memory", "dask-ml"]):
            same.add(case, library, isolated(fit, shape(case), library, False))
    same.target("speed-up on dask-ml", same.ratios("dask-ml", "anymeans"), at_least=5)
    same.target("time over our own in memory", same.ratios("anymeans", "anymeans-memory"), at_most=2)
    yield same

    whole = Table("Default calls, with k-means||")
    for _ in options.cases(["default"], quick=["none"]):
        for library in options.pick(["anymeans", "anymeans-memory", *["dask-ml"] * options.slow]):
            whole.add("default", library, isolated(fit, shape("64-columns"), library, True))
    whole.target("time over our own in memory", whole.ratios("anymeans", "anymeans-memory"), at_most=2)
    yield whole

    trips = Table("What an iteration costs besides computing")
    for case in options.cases(CLUSTERS, quick=["2-workers"]):
        for library in options.pick(["anymeans"]):
            trips.add(case, library, isolated(round_trip, *CLUSTERS[case]))
    yield trips
