"""CuPy input: both kernels against GPU peers and our CPU kernel, k-means++, and where a GPU starts to pay.

A floor is the time to read X once for each pass at 3.0 TB/s, as an H100 does, or to do the pass's products
at the card's measured float16 rate, whichever is longer.
"""

import numpy as np

from bench.measure import isolated
from bench.report import Table
from bench.suites import _gpu_jobs as jobs
from bench.suites._gpu_workloads import WORKLOADS, Workload, patches

BANDWIDTH = 3.0e12
TUNED, PORTABLE = jobs.KERNELS
QUICK = ("pixels", "descriptors", "descriptors-half")
SHAPES = ((16, 16), (64, 256))  # columns and clusters in the table by size


def floor(workload, passes, centers, rate):
    values = workload.n * workload.d
    return passes * max(values * np.dtype(workload.dtype).itemsize / BANDWIDTH, 2 * values * centers / rate)


def _beside(row, seconds):
    return (
        row | {"floor, ms": 1e3 * seconds, "times the floor": row["seconds"] / seconds}
        if "seconds" in row
        else row
    )


def _same_work(options, workloads, rate):
    table = Table("Same work, 25 iterations")
    for name, workload in workloads.items():
        peers = [peer for peer, (_, types) in jobs.PEERS.items() if workload.dtype in types]
        for library in options.pick([TUNED, PORTABLE, *peers, jobs.CPU]):
            row = isolated(jobs.same_work, workload, library)
            if library != jobs.CPU:
                row = _beside(row, floor(workload, row.get("iterations", 0) + 1, workload.k, rate))
            table.add(name, library, row)

    speedups = table.ratios(jobs.PEERS, TUNED)
    single, half = (
        {name: value for name, value in speedups.items() if workloads[name].dtype == dtype}
        for dtype in ("float32", "float16")
    )
    table.target("float32: speed-up on the fastest peer", single, at_least=2, over="geometric mean")
    table.target("float32: speed-up on the fastest peer", single, at_least=1)
    table.target("float16: speed-up on the fastest peer", half, at_least=1)
    table.target("portable: speed-up on two CPU cores", table.ratios(jobs.CPU, PORTABLE), at_least=20)
    for library in jobs.KERNELS:
        differences = {
            name: abs(ratio - 1) for name, ratio in table.ratios(jobs.CPU, library, "cost").items()
        }
        table.target(f"{library}: cost's relative difference from the CPU's", differences, at_most=1e-9)
    return table


def _seeding(options, workloads, rate):
    table = Table("k-means++, then one iteration")
    for name in ("descriptors", "noise"):
        for library in options.pick(jobs.KERNELS) if name in workloads else ():
            workload = workloads[name]
            least = floor(workload, workload.k, 2 + int(np.log(workload.k)), rate)
            table.add(name, library, _beside(isolated(jobs.seeding, workload, library), least))
    table.target("tuned: seconds", table.column(TUNED), at_most=0.5)
    return table


def _sizes(options):
    table = Table("NumPy on two cores against CuPy, by size (25 iterations on grey patches)")
    for d, k in SHAPES if options.cases(["sizes"]) else ():
        for n in (10**power for power in range(3, 5 if options.quick else 8)):
            workload, case = Workload(patches, n, d, k), f"{n:,} x {d}, k={k}"
            for library in options.pick([jobs.CPU, PORTABLE, TUNED]):
                table.add(case, library, isolated(jobs.same_work, workload, library))
            table.add(case, "copy to the device", isolated(jobs.transfer, workload))
    return table


def run(options):
    table, card = Table("The card", chart=None), isolated(jobs.card, 512 if options.quick else 8192)
    table.add("gpu", "cupy", card)
    yield table
    if "TFLOP/s" not in card:
        return
    rate = card["TFLOP/s"] * 1e12
    names = options.cases(WORKLOADS, QUICK)
    workloads = {name: WORKLOADS[name].thinned() if options.quick else WORKLOADS[name] for name in names}
    yield _same_work(options, workloads, rate)
    yield _seeding(options, workloads, rate)
    yield _sizes(options)
