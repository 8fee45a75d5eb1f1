"""CuPy input: both kernels against GPU peers and our CPU kernel, k-means++, and where a GPU starts to pay.

A floor is the time to read X once for each pass at 3.0 TB/s, as an H100 does, or to do the pass's products
at the card's measured float16 rate, whichever is longer.
"""

from concurrent.futures import ThreadPoolExecutor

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


def _each(job, workloads, *args):
    """``{name: row}``, from one process. If that fails, each workload gets one of its own."""
    answer = isolated(jobs.each, job, workloads, *args) if workloads else {}
    if "failed" in answer and len(workloads) > 1:
        return {name: _each(job, {name: workload}, *args)[name] for name, workload in workloads.items()}
    return answer.get("rows") or dict.fromkeys(workloads, answer)


def _same_work(options, workloads, rate):
    table, rows = Table("Same work, 25 iterations"), {}
    for library in options.pick([TUNED, PORTABLE, *jobs.PEERS, jobs.CPU]):
        types = jobs.PEERS[library][1] if library in jobs.PEERS else None
        taken = {name: w for name, w in workloads.items() if types is None or w.dtype in types}
        rows[library] = _each(jobs.same_work, taken, library)
    for name, workload in workloads.items():
        for library, row in ((library, rows[library].get(name)) for library in rows):
            if row:
                least = floor(workload, row.get("iterations", 0) + 1, workload.k, rate)
                table.add(name, library, row if library == jobs.CPU else _beside(row, least))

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
    taken = {name: workloads[name] for name in ("descriptors", "noise") if name in workloads}
    rows = {library: _each(jobs.seeding, taken, library) for library in options.pick(jobs.KERNELS)}
    for name, workload in taken.items():
        least = floor(workload, workload.k, 2 + int(np.log(workload.k)), rate)
        for library in rows:
            table.add(name, library, _beside(rows[library][name], least))
    table.target("tuned: seconds", table.column(TUNED), at_most=0.5)
    return table


def _sizes(options, workloads):
    table = Table("NumPy on two cores against CuPy, by size (25 iterations on grey patches)")
    rows = {name: _each(jobs.same_work, workloads, name) for name in options.pick([jobs.CPU, TUNED])}
    rows["copy to the device"] = _each(jobs.transfer, workloads)
    for case in workloads:
        for library in rows:
            table.add(case, library, rows[library][case])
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
    sizes = {
        f"{10**power:,} x {d}, k={k}": Workload(patches, 10**power, d, k)
        for d, k in (SHAPES if options.cases(["sizes"]) else ())
        for power in range(3, 5 if options.quick else 8)
    }
    with ThreadPoolExecutor(4) as pool:
        distinct = {workload.path: workload for workload in (workloads | sizes).values()}
        list(pool.map(lambda workload: isolated(jobs.prepare, workload), distinct.values()))
    yield _same_work(options, workloads, rate)
    yield _seeding(options, workloads, rate)
    yield _sizes(options, sizes)
