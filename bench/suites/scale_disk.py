"""Fits of a memory-mapped file four times the private memory that the process is allowed (Linux only).

The limit is `RLIMIT_DATA`, which leaves the file cache free. A cold run drops the file from that cache
before every iteration, as happens to a file larger than the machine's memory.
"""

import hashlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.measure import isolated
from bench.report import Table
from bench.suites._scale import chunk
from bench.workloads import Unavailable

ROWS, COLUMNS, K, CHUNKS = 4_000_000, 128, 16, 32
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


def _evict(path, X=None):
    import mmap

    if X is not None:
        X.base.madvise(mmap.MADV_DONTNEED)  # mapped pages would stay
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read(path):
    _need_linux()
    _evict(path)
    buffer, began = bytearray(2**22), time.perf_counter()
    with open(path, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return {"seconds": time.perf_counter() - began}


def iterate(path, k, cold):
    """The mean time of the second to fourth iterations."""
    import anymeans

    _need_linux()
    X, marks = np.load(path, mmap_mode="r"), []

    def between(step):
        marks.append(time.perf_counter())
        if cold:
            _evict(path, X)
        marks.append(time.perf_counter())

    anymeans.kmeans(X, k, init=np.array(X[:k]), max_iter=4, tol=0, kernel="tuned", callback=between)
    return {"seconds": float(np.diff(marks)[1::2].mean())}


def run(options):
    fits, passes = Table("Whole fits"), Table("One iteration, and one plain read of the file")
    cases = options.cases(FITS, quick=["default"]) if options.pick(["anymeans"]) else []
    sizes = options.cases(["k16", "k1024"], quick=["k16"]) if options.pick(["anymeans"]) else []
    if not (cases or sizes):
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        write(path, ROWS // 50 if options.quick else ROWS)
        for case in cases:
            fits.add(case, "anymeans in memory", isolated(fit, path, FITS[case], False, env=LEAN))
            fits.add(case, "anymeans mapped", isolated(fit, path, FITS[case], True, env=LEAN))
        for case in sizes:
            passes.add(case, "anymeans cached", isolated(iterate, path, int(case[1:]), False))
            passes.add(case, "plain read", isolated(read, path))
            passes.add(case, "anymeans cold", isolated(iterate, path, int(case[1:]), True))

    memory, mapped = (fits.column(f"anymeans {where}", "result") for where in ("in memory", "mapped"))
    fits.target(
        "same bits as in memory", {case: float(mapped[case] == memory[case]) for case in mapped}, at_least=1
    )
    yield fits
    cached, plain = passes.column("anymeans cached"), passes.column("plain read")
    slower = {
        case: cold / max(cached[case], plain[case]) for case, cold in passes.column("anymeans cold").items()
    }
    passes.target("cold time over the longer of computing and reading", slower, at_most=1.3)
    yield passes
