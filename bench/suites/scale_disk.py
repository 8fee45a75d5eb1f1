"""Fits of a memory-mapped file four times the private memory that the process is allowed (Linux only).

The limit is `RLIMIT_DATA`, which leaves the file cache free. A cold run drops the file from that cache
before every iteration, as happens to a file larger than the machine's memory. Those runs compute on one
thread: filling the cache from a fast disk is work for a core, so with none to spare it could not be hidden.
The slow case turns off the system's own read-ahead, so that every page is a separate wait for the disk.
"""

import hashlib
import mmap
import os
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from bench.libraries import fitted
from bench.measure import isolated
from bench.report import Table
from bench.suites._scale import chunk
from bench.workloads import Unavailable

ROWS, COLUMNS, K, CHUNKS = 4_000_000, 128, 16, 32
SLOW_ROWS, SLOW_K = 300_000, 12_288  # so that labelling the rows takes about as long as reading them
FITS = {
    "default": {},
    "k-means||": {"init": "k-means||"},
    "cosine": {"metric": "cosine"},
    "manhattan": {"metric": "manhattan"},
}
# The interpreter, NumPy and the compiled kernels need this much whatever the file.
LEAST_LIMIT = 500_000_000
# OpenBLAS reserves a buffer for each core, which counts against the limit even if it is never used.
LEAN = {"OPENBLAS_NUM_THREADS": 1}


def write(path, n):
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n, COLUMNS))
    for i, part in enumerate(np.split(X, CHUNKS)):
        part[:] = chunk(i, *part.shape, blobs=K, apart=3)
    X.flush()


def _need_linux():
    if sys.platform != "linux":
        raise Unavailable("limiting memory and dropping the file cache need Linux")


def fit(path, options, mapped):
    import anymeans

    _need_linux()
    X, row = np.load(path, mmap_mode="r" if mapped else None), {}
    anymeans.kmeans(X[:20_000], K, kernel="tuned", random_state=0, **options)  # compiles
    if mapped:
        import resource

        X.max()  # brings the file into the cache
        row["allowed memory"] = limit = max(X.nbytes // 4, LEAST_LIMIT)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    began = time.perf_counter()
    result = anymeans.kmeans(X, K, random_state=0, **options)
    seconds, digest = time.perf_counter() - began, hashlib.sha256(result.centers)
    digest.update(result.labels)
    return {"seconds": seconds, "cost": result.inertia, "result": digest.hexdigest()[:8], **row}


def _evict(path, X):
    X.base.madvise(mmap.MADV_DONTNEED)  # mapped pages would stay
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _open(path, slow, ahead=True):
    """The whole map, and the rows to time."""
    from anymeans._kernels.cpu import sweeper

    _need_linux()
    X = np.load(path, mmap_mode="r")
    if slow:
        X.base.madvise(mmap.MADV_RANDOM)
    if not ahead:
        sweeper.reading_ahead = lambda *_: nullcontext()
    return X, X[:SLOW_ROWS] if slow else X


def _mean(call, between):
    """The mean time of two calls, after one to warm up."""
    times = []
    for _ in range(3):
        between()
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return {"seconds": float(np.mean(times[1:]))}


def read(path, slow):
    """Bring the rows into the cache through the map, and compute nothing."""
    X, rows = _open(path, slow)
    return _mean(rows.ravel()[:: mmap.PAGESIZE // X.itemsize].copy, lambda: _evict(path, X))


def label(path, cold, ahead=True):
    X, rows = _open(path, True, ahead)
    model = fitted("anymeans", np.array(X[:SLOW_K])).set_params(kernel="tuned", n_threads=1)
    return _mean(lambda: model.predict(rows), lambda: cold and _evict(path, X))


def iterate(path, k, cold, ahead=True):
    """The median time of an iteration after the first."""
    import anymeans

    X, marks = _open(path, False, ahead)[0], []

    def between(step):
        marks.append(time.perf_counter())
        if cold:
            _evict(path, X)
        marks.append(time.perf_counter())

    options = {"max_iter": 6, "tol": 0, "kernel": "tuned", "n_threads": 1}
    anymeans.kmeans(X, k, init=np.array(X[:k]), callback=between, **options)
    return {"seconds": float(np.median(np.diff(marks)[1::2]))}


def run(options):
    fits, passes = Table("Whole fits"), Table("One iteration, or in the slow case one predict, on one thread")
    cases = options.cases(FITS, quick=["default"]) if options.pick(["anymeans"]) else []
    sizes = options.cases(["k16", "k64", "slow"], quick=["k16"]) if options.pick(["anymeans"]) else []
    if not (cases or sizes):
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        write(path, ROWS // 50 if options.quick else ROWS)
        for case in cases:
            fits.add(case, "anymeans in memory", isolated(fit, path, FITS[case], False, env=LEAN))
            fits.add(case, "anymeans mapped", isolated(fit, path, FITS[case], True, env=LEAN))
        for case in sizes:
            job = (label, path) if case == "slow" else (iterate, path, int(case[1:]))
            passes.add(case, "reading alone", isolated(read, path, case == "slow"))
            passes.add(case, "anymeans cached", isolated(*job, cold=False))
            passes.add(case, "anymeans cold", isolated(*job, cold=True))
            passes.add(case, "anymeans cold, no reader", isolated(*job, cold=True, ahead=False))

    memory, mapped = (fits.column(f"anymeans {where}", "result") for where in ("in memory", "mapped"))
    fits.target(
        "same bits as in memory", {case: float(mapped[case] == memory[case]) for case in mapped}, at_least=1
    )
    yield fits
    cached, plain = passes.column("anymeans cached"), passes.column("reading alone")
    slower = {
        case: cold / max(cached[case], plain[case]) for case, cold in passes.column("anymeans cold").items()
    }
    passes.target("cold time over the longer of computing and reading", slower, at_most=1.3)
    yield passes
