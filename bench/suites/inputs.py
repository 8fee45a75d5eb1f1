"""The same work on other kinds of input, against plain float32.

Each workload is rounded to the integers 0 to 255, so that every type holds the very same values. Such values
let a Fortran array be copied into bytes, so that order is also timed on fractions, which fill a float32.
"""

import numpy as np

from bench.report import Table
from bench.turns import compare
from bench.workloads import start, to_bytes

# Each kind, and the one that it is set against.
BASES = dict.fromkeys(("uint8", "float16", "fortran", "weighted"), "float32") | {
    "fortran-fractions": "fractions"
}
KINDS = ("float32", "fractions", *BASES)


def variant(X, k, name):
    kind = name.split()[1]
    X = (X * (np.pi / 4) if kind.endswith("fractions") else to_bytes(X)).astype(np.float32)
    init, options = start(X, k), {}
    if kind == "weighted":
        options["sample_weight"] = np.random.default_rng(0).uniform(0.5, 1.5, len(X))
    elif kind.startswith("fortran"):
        X = np.asfortranarray(X)
    elif kind != "fractions":
        X = X.astype(kind)
    return X, init, options


def run(options):
    table = Table("Kinds of input")
    for workload in options.workloads():
        for name, row in compare(options, workload, [f"anymeans {kind}" for kind in KINDS], variant).items():
            table.add(workload.name, name, row)
    for kind, base in BASES.items():
        table.target(
            f"{kind} time / {base}", table.ratios(f"anymeans {kind}", f"anymeans {base}"), at_most=1.3
        )
    yield table
