"""The same work on one thread and on two, and the share of it that is serial.

The serial share is the part of a two-thread fit's work that is done outside the runs of tasks which the
threads share. The speed-up on 64 cores is an estimate from that share alone.
"""

import time
from unittest.mock import patch

import numpy as np

from bench.libraries import ITERATIONS
from bench.measure import isolated
from bench.report import Table
from bench.turns import compare
from bench.workloads import WORKLOADS, start

THREADS = {"anymeans n_threads=2": 2, "anymeans n_threads=1": 1}


def serial_share(workload):
    from anymeans import kmeans
    from anymeans._kernels.cpu.team import Team

    run, shared = Team.run, []

    def clocked(team, entry, job, count, cycles, first=0, **options):
        began = time.perf_counter()
        run(team, entry, job, count, cycles, first, **options)
        shared.append((time.perf_counter() - began) * (count - first > 1))

    X, k = workload.load()
    X, init = np.array(X), start(X, k)
    with patch.object(Team, "run", clocked):
        began = time.perf_counter()
        kmeans(X, k, init=init, max_iter=ITERATIONS, tol=0, kernel="tuned", n_threads=2)
        serial = time.perf_counter() - began - sum(shared)
    return serial / (serial + 2 * sum(shared))


def scaling(workload):
    serial = min(serial_share(workload) for _ in range(4))
    return {"serial %": 100 * serial, "on 64 cores": 1 / (serial + (1 - serial) / 64)}


def variant(X, k, name):
    return X, start(X, k), {"n_threads": THREADS[name]}


def run(options):
    table = Table("Threads")
    for workload in options.workloads([name for name in WORKLOADS if name != "points"]):
        for name, row in compare(options, workload, THREADS, variant).items():
            table.add(workload.name, name, row | isolated(scaling, workload) if THREADS[name] == 2 else row)
    two, one = THREADS
    table.target("speed-up on two threads", table.ratios(one, two), at_least=1.8)
    table.target("estimated speed-up on 64 cores", table.column(two, "on 64 cores"), at_least=32)
    yield table
