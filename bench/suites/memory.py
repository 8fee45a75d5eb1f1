"""Peak extra memory against the promise.

The promise is three quarters of X (at four bytes a value or more; half, with up to 16 centres), 32 bytes a
row, a few copies of the centres (here eight, in float64) and 64 MB.
"""

from functools import partial

import numpy as np

from bench.libraries import ADAPTERS, fitted
from bench.measure import isolated, timed
from bench.report import Table
from bench.shapes import Shape
from bench.workloads import start, to_bytes

# Large enough that the 64 MB do not hide a copy of X.
LARGE = [Shape(10_000_000, 3, 256), Shape(2_000_000, 64, 8), Shape(1_000_000, 64, 1024)]
# Peaks come early, so a few iterations show them.
SHORT = {"max_iter": 5}
CALLS = {
    "anymeans same-work": {},
    "anymeans default": {},
    "anymeans uint8": SHORT,
    "anymeans fortran": SHORT,
    "anymeans cosine": {"metric": "cosine", **SHORT},
    "anymeans manhattan": {"metric": "manhattan", "max_iter": 2},
    "anymeans predict": {},
    "anymeans-portable": {"max_iter": 2},
}


def promised(X, k):
    n, d = X.shape
    return (0.5 if k <= 16 else 0.75) * n * d * max(4, X.itemsize) + 32 * n + 8 * k * d * 8 + 64e6


def peak(workload, name):
    X, k = workload.load()
    library, _, variant = name.partition(" ")
    if variant == "uint8":
        X = to_bytes(X)
    if variant == "fortran":
        X = np.asfortranarray(X)
    if variant == "predict":
        call = partial(fitted(library, start(X, k)).predict, X)
    else:
        call = ADAPTERS[library](X, k, None if variant == "default" else start(X, k), 0, **CALLS[name])
    row = timed(call, runs=1)[1]
    share = None if row["memory"] is None else row["memory"] / promised(X, k)
    return row | {"promised memory": promised(X, k), "share": share}


def run(options):
    table = Table("Extra memory as a share of the promise", chart="share")
    large = {} if options.quick else {shape.name: shape for shape in LARGE}
    for workload in [*options.workloads(), *(large[case] for case in options.cases(large))]:
        for name in options.pick(CALLS):
            table.add(workload.name, name, isolated(peak, workload, name))
    for name in CALLS:
        table.target(f"{name}: share of the promise", table.column(name, "share"), at_most=1)
    yield table
