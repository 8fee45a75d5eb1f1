"""Calls so small that overhead is all there is: predict on one row, and a fit of iris (150 x 4, k=3)."""

from bench.libraries import estimator, fitted
from bench.measure import cost, isolated, timed
from bench.report import Table
from bench.workloads import start

LIBRARIES = ("anymeans", "scikit-learn")


def one_row(workload, library):
    X, k = workload.load()
    model, row = fitted(library, start(X, k)), X[:1].copy()
    return timed(lambda: model.predict(row), runs=100)[1]


def iris(library):
    from sklearn.datasets import load_iris

    X, make = load_iris().data, estimator(library)
    plain = {"refine": False} if library == "anymeans" else {}
    model, row = timed(lambda: make(3, random_state=0, **plain).fit(X), runs=100)
    return row | {"cost": cost(X, model.cluster_centers_, model.labels_), "iterations": model.n_iter_}


def run(options):
    table = Table("predict on one row")
    for workload in options.workloads():
        for library in options.pick(LIBRARIES):
            table.add(workload.name, library, isolated(one_row, workload, library))
    table.target("time / scikit-learn's", table.ratios(*LIBRARIES), at_most=0.25)
    yield table

    table = Table("150 x 4, k=3, refine=False")
    for case in options.cases(["iris"]):
        for library in options.pick(LIBRARIES):
            table.add(case, library, isolated(iris, library))
    table.target("time / scikit-learn's", table.ratios(*LIBRARIES), at_most=1)
    yield table
