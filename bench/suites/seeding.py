"""Greedy k-means++ alone. The cost is that of the rows it picks."""

import importlib

from bench.measure import cost, isolated, timed
from bench.report import Table

MODULES = {"anymeans": "anymeans", "scikit-learn": "sklearn.cluster"}


def seed(workload, library):
    kmeans_plusplus = importlib.import_module(MODULES[library]).kmeans_plusplus
    X, k = workload.load()
    (centers, _), row = timed(lambda: kmeans_plusplus(X, k, random_state=0), warm_slow=library == "anymeans")
    return row | {"cost": cost(X, centers), "k": k}


def run(options):
    table = Table("kmeans_plusplus")
    for workload in options.workloads():
        for library in options.pick(MODULES):
            table.add(workload.name, library, isolated(seed, workload, library))
    speedups, k = table.ratios("scikit-learn", "anymeans"), table.column("scikit-learn", "k")
    many = {case: speedups.pop(case) for case in list(speedups) if k[case] >= 256}
    table.target("speed-up on scikit-learn, k >= 256", many, at_least=10)
    table.target("speed-up on scikit-learn, k < 256", speedups, at_least=3)
    yield table
