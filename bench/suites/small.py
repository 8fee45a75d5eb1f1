"""Calls so small that overhead is all there is: predict on one row, and a fit of iris (150 x 4, k=3)."""

from bench.libraries import estimator, fitted
from bench.measure import cost, isolated, timed
from bench.report import Table
from bench.workloads import start

LIBRARIES = ("anymeans", "scikit-learn")
LOADED = "anymeans after a large fit"


def one_row(workload, library):
    X, k = workload.load()
    if library == LOADED:
        estimator("anymeans")(k, init=start(X, k), max_iter=1, kernel="tuned").fit(X)
    model, row = fitted(library.split()[0], start(X, k)), X[:1].copy()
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
        for library in options.pick((*LIBRARIES, LOADED)):
            table.add(workload.name, library, isolated(one_row, workload, library))
    table.target("time / scikit-learn's", table.ratios(*LIBRARIES), at_most=0.25)
    table.target("the same, after a large fit", table.ratios(LOADED, "scikit-learn"), at_most=0.25)
    yield table

    table = Table("150 x 4, k=3, refine=False")
    for case in options.cases(["iris"]):
        for library in options.pick(LIBRARIES):
            table.add(case, library, isolated(iris, library))
    table.target("time / scikit-learn's", table.ratios(*LIBRARIES), at_most=1)
    yield table
