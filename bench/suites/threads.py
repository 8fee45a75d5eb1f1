"""The same work on one thread and on two, and the share of it that is serial.

While only one of two threads works, a core is idle, so the serial share of the work is 2 / cores - 1. It
counts uneven loads and other processes too. The speed-up on 64 cores is an estimate from that share alone.
"""

from bench.libraries import same_work
from bench.measure import isolated
from bench.report import Table
from bench.workloads import WORKLOADS

THREADS = {"anymeans n_threads=2": 2, "anymeans n_threads=1": 1}
# BLAS threads spin while they wait, which would pass for parallel work.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": 1}


def fit(workload, threads):
    row = same_work(workload, "anymeans", runs=10, n_threads=threads)
    if threads == 2:
        serial = min(1.0, max(0.0, 2 / row["cores"] - 1))
        row |= {"serial %": 100 * serial, "on 64 cores": 1 / (serial + (1 - serial) / 64)}
    return row


def run(options):
    table = Table("Threads")
    for workload in options.workloads([name for name in WORKLOADS if name != "points"]):
        for name in options.pick(THREADS):
            table.add(workload.name, name, isolated(fit, workload, THREADS[name], env=ONE_BLAS_THREAD))
    two, one = THREADS
    table.target("speed-up on two threads", table.ratios(one, two), at_least=1.8)
    table.target("estimated speed-up on 64 cores", table.column(two, "on 64 cores"), at_least=32)
    yield table
