"""TF-IDF rows against scikit-learn, with the kernel left to "auto". --slow adds fifty times the rows.

Most tables give the best of repeated calls, once compiled code is loaded. The last has what a script pays for
its only fit: the import and the first call, with compiled code in the cache. scikit-learn has no cosine, so
ours is set against its Euclidean fit, and both stop when the first of them converges.
"""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.libraries import ITERATIONS, estimator
from bench.measure import isolated, timed
from bench.report import Table
from bench.suites._texts import cost, texts

VARIANTS = {"cosine": {"metric": "cosine"}, "plain": {"refine": False}}
SEEDS = 3  # fits differ in length, so seeded times are means


def _maker(library, X, k):
    name, _, variant = library.partition(" ")
    make = partial(estimator(name), k, **VARIANTS.get(variant, {}))
    # "auto" turns to compiled code once short calls have added up to what loading it costs.
    for _ in range(100 * (name == "anymeans")):
        if make(max_iter=ITERATIONS).fit(X[: k + 2000]).kernel_ == "tuned":
            break
    return make


def _measure(make, X, **options):
    model, row = timed(lambda: make(**options).fit(X), warm_slow=hasattr(make(), "kernel"))
    cosine = getattr(model, "metric", None) == "cosine"
    row["cost"] = None if cosine else cost(X, model.cluster_centers_, model.labels_)
    return row | {"iterations": model.n_iter_, "kernel": getattr(model, "kernel_", None)}


def same_work(text, k, library, cosine=False):
    X = text.load()
    init = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)].toarray()
    options = {"init": init, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
    for peer in ("scikit-learn", "anymeans cosine") * cosine:
        options["max_iter"] = _maker(peer, X, k)(**options).fit(X).n_iter_
    return _measure(_maker(library, X, k), X, **options)


def seeded(text, k, library):
    X = text.load()
    make = _maker(library, X, k)
    rows = [_measure(make, X, random_state=seed) for seed in range(SEEDS if text.times == 1 else 1)]
    return rows[0] | {key: np.mean([row[key] for row in rows]) for key in ("seconds", "cost", "iterations")}


def applied(method, text, k, library):
    X = text.load()
    init = estimator("scikit-learn")(k, max_iter=5, random_state=0).fit(X[:8000]).cluster_centers_
    model = _maker(library, X, k)(init=init, n_init=1, max_iter=1).fit(X[:8000])
    return timed(partial(getattr(model, method), X))[1]


def first_call(path, k, library):
    from scipy import sparse

    X, began = sparse.load_npz(path), time.perf_counter()
    if library == "anymeans":
        from anymeans import kmeans

        kernel = kmeans(X, k, random_state=0).kernel
    else:
        kernel = estimator(library)(k, random_state=0).fit(X) and None
    return {"seconds": time.perf_counter() - began, "kernel": kernel}


def _fresh(text, k, library):
    """Making TF-IDF imports scikit-learn, so the measured process is handed a file."""
    from scipy import sparse

    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder, "X.npz"), text.load(), compressed=False)
        return isolated(first_call, path, k, library)


def run(options):
    cases = texts(options)
    if options.slow:
        cases += [replace(text, times=50) for text in cases]
    every = (20,) if options.quick else (2, 5, 8, 20, 100)
    plans = [
        ("same work", partial(isolated, same_work), every, {"anymeans": 3}),
        ("same work, cosine", partial(isolated, same_work, cosine=True), every, {"anymeans cosine": 3}),
        ("seeded fits", partial(isolated, seeded), every, {"anymeans plain": 3, "anymeans": 1}),
        *(
            (name, partial(isolated, applied, name), (20,), {"anymeans": 1})
            for name in ("predict", "score", "transform")
        ),
        ("import and first call", _fresh, (20,), {"anymeans": 1}),
    ]
    for title, job, sizes, targets in plans:
        table = Table(f"Sparse rows, {title}")
        for text in cases:
            for k in sizes:
                case = f"{text.name}{f' x {text.times}' if text.times > 1 else ''}, k={k}"
                for library in options.pick((*targets, "scikit-learn")):
                    table.add(case, library, job(text, k, library))
        for library, factor in targets.items():
            table.target(
                f"{library}: speed-up on scikit-learn", table.ratios("scikit-learn", library), at_least=factor
            )
        yield table
