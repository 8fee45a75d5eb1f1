"""The same work under the other metrics: cosine against our Euclidean time, Manhattan against SciPy."""

import numpy as np

from bench.libraries import ITERATIONS, same_work
from bench.measure import cost, isolated, timed
from bench.report import Table
from bench.turns import compare
from bench.workloads import WORKLOADS, start

MINUTES_IN_SCIPY = ("descriptors", "embeddings", "images-many")
UNIT = "anymeans euclidean on unit rows"


def k_medians(X, centers):
    """What one would write without a library: chunked cdist, and numpy.median for each cluster."""
    from scipy.spatial.distance import cdist

    def assign():
        chunks = (X[low : low + 4096] for low in range(0, len(X), 4096))
        return np.concatenate([cdist(chunk, centers, "cityblock").argmin(axis=1) for chunk in chunks])

    centers = centers.copy()
    labels, before, iterations = assign(), None, 0
    while iterations < ITERATIONS and not np.array_equal(labels, before):
        for j in np.flatnonzero(np.bincount(labels)):
            centers[j] = np.median(X[labels == j], axis=0)
        labels, before, iterations = assign(), labels, iterations + 1
    return centers, labels, iterations


def manhattan(workload, library):
    if library == "anymeans":
        return same_work(workload, library, metric="manhattan")
    X, k = workload.load()
    init = start(X, k)
    (centers, labels, iterations), row = timed(lambda: k_medians(X, init), warm_slow=False)
    return row | {"cost": cost(X, centers, labels, "manhattan"), "iterations": iterations}


def variant(X, k, name):
    if name == UNIT:  # The problem that cosine solves, which is often harder than the one on the given rows.
        lengths = np.linalg.norm(X, axis=1, keepdims=True)
        X = (X / np.where(lengths, lengths, 1))[lengths[:, 0] > 0]
    return X, start(X, k), {"metric": name.split()[1]}


def run(options):
    table = Table("Cosine")
    for workload in options.workloads():
        for name, row in compare(
            options, workload, ["anymeans euclidean", "anymeans cosine", UNIT], variant
        ).items():
            table.add(workload.name, name, row)
    for name in ("anymeans euclidean", UNIT):
        table.target(f"cosine time / {name[9:]}", table.ratios("anymeans cosine", name), at_most=1.3)
    yield table

    table = Table("Manhattan")
    everything = options.slow or options.only
    for workload in options.workloads([w for w in WORKLOADS if everything or w not in MINUTES_IN_SCIPY]):
        for library in options.pick(["anymeans", "scipy"]):
            table.add(workload.name, library, isolated(manhattan, workload, library))
    table.target("speed-up on the SciPy loop", table.ratios("scipy", "anymeans"), at_least=10)
    yield table
