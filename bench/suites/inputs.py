"""The same work on other kinds of input, against plain float32.

Each workload is rounded to the integers 0 to 255, so that every type holds the very same values.
"""

import numpy as np

from bench.libraries import measure_fit
from bench.measure import isolated
from bench.report import Table
from bench.workloads import start, to_bytes

KINDS = ("float32", "uint8", "float16", "fortran", "weighted")


def fit(workload, kind):
    X, k = workload.load()
    X = to_bytes(X).astype(np.float32)
    init, options = start(X, k), {}
    if kind == "weighted":
        options["sample_weight"] = np.random.default_rng(0).uniform(0.5, 1.5, len(X))
    else:
        X = np.asfortranarray(X) if kind == "fortran" else X.astype(kind)
    return measure_fit("anymeans", X, k, init, **options)


def run(options):
    table = Table("Kinds of input")
    for workload in options.workloads():
        for name in options.pick([f"anymeans {kind}" for kind in KINDS]):
            table.add(workload.name, name, isolated(fit, workload, name.split()[1]))
    for kind in KINDS[1:]:
        table.target(
            f"{kind} time / float32", table.ratios(f"anymeans {kind}", "anymeans float32"), at_most=1.3
        )
    yield table
