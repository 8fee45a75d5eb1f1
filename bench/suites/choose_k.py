"""choose_k against a loop of scikit-learn fits, how often it names the true k, and silhouette_score.

With `--data`, the labelled sets are those of the quality suite's folder. Without it they are generated.
"""

import time

import numpy as np

from bench.measure import isolated, timed
from bench.report import Table
from bench.suites.quality import GENERATED, LABELLED, _load
from bench.workloads import Workload

LIBRARIES = ("anymeans", "scikit-learn")
SWEPT = ("blobs-2", "blobs-16", "points", "pixels", "patches", "noise")
KS = range(2, 31)
SCORED = (
    "euclidean-50000-16",
    "euclidean-5000-16",
    "euclidean-10000-768",
    "manhattan-20000-16",
    "cosine-20000-128",
)


def _blobs(n, d):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=n)
    return rng.normal(rng.uniform(-10, 10, (10, d))[labels]), labels


def sweep(name, library, n):
    if name.startswith("blobs"):
        X = _blobs(n, int(name.split("-")[1]))[0]
    else:
        X = Workload(name).load()[0]
        X = X[np.linspace(0, len(X) - 1, n).astype(int)]
    if library == "anymeans":
        from anymeans import choose_k

        choice, row = timed(lambda: choose_k(X, KS, random_state=0))
        costs = [each.cost for each in choice.table]
    else:
        from sklearn.cluster import KMeans

        costs, row = timed(
            lambda: [KMeans(k, random_state=0).fit(X).inertia_ for k in KS], runs=1, warm_slow=False
        )
    return row | {"cost": float(np.exp(np.log(costs).mean()))}


def naming(folder, name, seeds):
    from anymeans import choose_k

    X, y = _load(folder, name)
    k = len(np.unique(y))
    choose_k(X, range(2, 4), kernel="tuned")
    began = time.perf_counter()
    found = [choose_k(X, range(2, 2 * k + 1), random_state=seed).k for seed in range(seeds)]
    seconds = (time.perf_counter() - began) / seeds
    return {
        "seconds": seconds,
        "true k": k,
        "chosen": " ".join(map(str, found)),
        "right": found.count(k) / seeds,
    }


def structureless(draw, seeds):
    from anymeans import choose_k

    found = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        for n in (30, 300, 3000):
            for d in (1, 2, 3, 10, 100):
                for scales in (1, rng.lognormal(size=d)):
                    found.append(choose_k(getattr(rng, draw)(size=(n, d)) * scales, random_state=seed).k)
    return {"runs": len(found), "right": found.count(1) / len(found)}


def silhouette(name, library):
    if library == "anymeans":
        from anymeans import silhouette_score
    else:
        from sklearn.metrics import silhouette_score

    metric, n, d = name.split("-")
    X, labels = _blobs(int(n), int(d))
    score, row = timed(
        lambda: silhouette_score(X, labels, metric=metric), runs=1, warm_slow=library == "anymeans"
    )
    return row | {"score": f"{score:.10f}"}


def run(options):
    n = 20_000 if options.quick else 100_000
    table = Table(f"k from 2 to 30 on {n:,} rows; the cost is a geometric mean over k")
    for name in options.cases(SWEPT, SWEPT[:1]):
        for library in options.pick(LIBRARIES):
            table.add(name, library, isolated(sweep, name, library, n))
    table.target("speed-up on a loop of fits", table.ratios("scikit-learn", "anymeans"), at_least=5)
    yield table

    seeds, names = options.seeds or 1, LABELLED if options.data else GENERATED
    table = Table(f"Naming k, over 2 to twice the true k, seeds: {seeds}")
    for name in options.cases(names, names[1:2]):
        table.add(name, "anymeans", isolated(naming, options.data, name, seeds))
    table.target(
        "share of runs with the true k", table.column("anymeans", "right"), at_least=11 / 12, over="mean"
    )
    yield table

    table = Table(f"No clusters, seeds: {seeds}", chart=None)
    for draw in options.cases(("normal", "uniform"), ("uniform",)):
        table.add(draw, "anymeans", isolated(structureless, draw, seeds))
    table.target("share of runs with k = 1", table.column("anymeans", "right"), at_least=0.99)
    yield table

    table = Table("silhouette_score: metric, rows, columns")
    for name in options.cases(SCORED, SCORED[1:2]):
        for library in options.pick(LIBRARIES):
            table.add(name, library, isolated(silhouette, name, library))
    table.target(
        "speed-up on 50,000 x 16", table.ratios("scikit-learn", "anymeans").get(SCORED[0]), at_least=5
    )
    yield table
