"""predict, score and transform on all rows, with the same centres in every library."""

from functools import partial

import numpy as np

from bench.libraries import PEERS, fitted
from bench.measure import cost, isolated, timed
from bench.report import Table
from bench.workloads import start

# For each method: the peers that have it, those that the target names, and the speed-up on the fastest.
METHODS = {
    "predict": (PEERS, PEERS, 2),
    "score": (PEERS[:3], PEERS, 2),
    "transform": (PEERS[:2], "scikit-learn", 1),
}


def _call(library, method, X, centers):
    if library not in ("faiss", "superkmeans"):
        return partial(getattr(fitted(library, centers), method), X)
    X, centers = X.astype(np.float32), centers.astype(np.float32)
    if library == "superkmeans":
        from superkmeans import SuperKMeans

        return partial(SuperKMeans(*centers.shape).assign, X, centers)
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers)
    if method == "predict":
        return lambda: index.search(X, 1)[1][:, 0]
    return lambda: -index.search(X, 1)[0].sum(dtype=np.float64)


def apply(workload, library, method):
    X, k = workload.load()
    centers = start(X, k)
    result, row = timed(_call(library, method, X, centers))
    if method == "score":
        return row | {"relative error": abs(-float(result) / cost(X, centers) - 1)}
    return row | {"cost": cost(X, centers, result if method == "predict" else result.argmin(axis=1))}


def run(options):
    for method, (peers, rivals, speedup) in METHODS.items():
        table = Table(method)
        for workload in options.workloads():
            for library in options.pick(("anymeans", *peers)):
                table.add(workload.name, library, isolated(apply, workload, library, method))
        rival = "the fastest peer" if rivals is PEERS else rivals
        table.target(f"speed-up on {rival}", table.ratios(rivals, "anymeans"), at_least=speedup)
        yield table
