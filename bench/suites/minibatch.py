"""MiniBatchKMeans against scikit-learn's: the default fit over --seeds seeds, and one call of partial_fit.

Every call has the default options. "anymeans" is timed once the tuned kernel is loaded, as it is after a
process's first third of a second of work. The last table shows what comes before: the portable kernel,
or the wait for the tuned one to load from its cache.
"""

import importlib
import time

import numpy as np

from bench.measure import cost, isolated, timed
from bench.report import Table

LIBRARIES = {"anymeans": "anymeans", "scikit-learn": "sklearn.cluster"}


def _model(library, k, seed):
    return importlib.import_module(LIBRARIES[library]).MiniBatchKMeans(k, random_state=seed)


def _load_kernel(library, X):
    if library == "anymeans":
        _model(library, 2, 0).set_params(kernel="tuned").fit(X[:1000])


def first_call(workload, library, method):
    X, k = workload.load()
    call = getattr(_model(library, k, 0), method)
    batches = [X] if method == "fit" else X[np.random.default_rng(0).integers(len(X), size=(20, 1024))]
    began = time.perf_counter()
    for batch in batches:
        model = call(batch)
    return {
        "seconds": (time.perf_counter() - began) / len(batches),
        "kernel": getattr(model, "kernel_", None),
    }


def fit(workload, library, seeds):
    X, k = workload.load()
    _load_kernel(library, X)
    rows = []
    for seed in range(seeds):
        call = _model(library, k, seed).fit
        model, row = timed(lambda call=call: call(X), runs=1, warm_slow=library == "anymeans")
        rows.append([row["seconds"], model.n_steps_, cost(X, model.cluster_centers_, model.labels_)])
    return dict(zip(("seconds", "steps", "cost"), np.mean(rows, axis=0), strict=True))


def step(workload, library, size):
    X, k = workload.load()
    _load_kernel(library, X)
    rng = np.random.default_rng(0)
    model = _model(library, k, 0).partial_fit(X[rng.integers(len(X), size=3 * max(k, 1024))])
    batches = X[rng.integers(len(X), size=(10, size))]
    return {"seconds": timed(lambda: [model.partial_fit(batch) for batch in batches])[1]["seconds"] / 10}


def run(options):
    table = Table("MiniBatchKMeans.fit, mean over seeds")
    for workload in options.workloads():
        for library in options.pick(LIBRARIES):
            table.add(workload.name, library, isolated(fit, workload, library, options.seeds or 3))
    table.target("speed-up on scikit-learn", table.ratios("scikit-learn", "anymeans"), at_least=3)
    table.target("cost / scikit-learn's", table.ratios(*LIBRARIES, key="cost"), at_most=1)
    yield table

    table = Table("One call of partial_fit")
    for workload in options.workloads():
        for size in (256, 1024, 8192):
            for library in options.pick(LIBRARIES):
                table.add(f"{workload.name}, {size} rows", library, isolated(step, workload, library, size))
    table.target("speed-up on scikit-learn", table.ratios("scikit-learn", "anymeans"), at_least=1)
    yield table

    table = Table("A new process: its first call of fit, or the mean of its first 20 of partial_fit")
    for workload in options.workloads():
        for method in ("fit", "partial_fit"):
            for library in options.pick(LIBRARIES):
                table.add(
                    f"{workload.name}, {method}", library, isolated(first_call, workload, library, method)
                )
    yield table
