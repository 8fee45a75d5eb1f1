"""Measuring: a fresh process for each job, its time and memory, and costs that trust no library."""

import ctypes
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__ as CPU

from bench.workloads import Unavailable

ROOT = Path(__file__).parent.parent
SLOW = 3.0  # Seconds past which a call is not repeated.


def environment(changes=None):
    """The environment of a measured process, with OpenBLAS on its best kernel. None unsets a variable."""
    # Left alone, an older OpenBLAS takes a processor that it does not know for a very old one.
    best = "SkylakeX" if CPU.get("AVX512_SKX") else "Haswell" if CPU.get("AVX2") else None
    merged = {**os.environ, "OPENBLAS_CORETYPE": best, "OPENBLAS_L2_SIZE": None, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def process(command, env=None, cwd=ROOT, stdin=b""):
    """Time a whole process. Return ``{"seconds": ...}``, or ``{"failed": why}``."""
    began = time.perf_counter()
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment(env), cwd=cwd)
    if done.returncode == 0:
        return {"seconds": time.perf_counter() - began}
    error = done.stderr.decode(errors="replace").strip()
    print(error, file=sys.stderr)
    return {"failed": error.splitlines()[-1] if error else f"exit status {done.returncode}"}


def isolated(job, *args, env=None, **kwargs):
    """Run ``job(*args, **kwargs)``, a module-level function, in a fresh process and return its dict.

    A job that lacks a package or raises `Unavailable` gives ``{"skipped": why}``; one that crashes gives
    ``{"failed": why}``.
    """
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        command = [sys.executable, "-c", "import bench.measure; bench.measure._serve()", answer]
        outcome = process(command, env, stdin=pickle.dumps((job, args, kwargs)))
        return outcome if "failed" in outcome else json.loads(answer.read_text())


def _serve():
    job, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        row = job(*args, **kwargs) | {"blas": _blas()}
    except Unavailable as error:
        row = {"skipped": str(error)}
    except ModuleNotFoundError as error:
        if (error.name or "").startswith(("anymeans", "bench")):
            raise
        row = {"skipped": f'{error.name} is not installed (pip install ".[bench]" brings the CPU peers)'}
    Path(sys.argv[1]).write_text(json.dumps(row, default=lambda value: value.tolist()))


def _blas():
    from threadpoolctl import threadpool_info

    found = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return sorted({f"{p['internal_api']} {p['version']} {p.get('architecture', '')}".strip() for p in found})


def timed(call, *, runs=3, warm_slow=True):
    """Return ``call()`` and a dict of its best ``seconds``, the ``cores`` it kept busy and extra ``memory``.

    One warm-up comes first. Calls slower than `SLOW` are then run once, and very quick ones many times.
    With ``warm_slow=False``, for code that compiles nothing, a warm-up slower than `SLOW` is the result.
    """
    peak = _watch_memory()
    result, best = _clock(call)
    had_compiler = "numba" in sys.modules
    if warm_slow or best[0] < SLOW:
        result = None  # Here and below, so that two results are never alive at once.
        peak = _watch_memory()
        result, best = _clock(call)
        done, until = 1, time.perf_counter() + 0.2
        while best[0] < SLOW and (done < runs or time.perf_counter() < until):
            result = None
            result, clocks = _clock(call)
            best, done = min(best, clocks), done + 1
    if "numba" in sys.modules and not had_compiler:
        # Small jobs move to the tuned kernel once they add up. Loading it is not part of the call.
        del result
        return timed(call, runs=runs)
    wall, cpu = best
    return result, {"seconds": wall, "cores": cpu / wall, "memory": peak()}


def _clock(call):
    cpu, wall = time.process_time(), time.perf_counter()
    result = call()
    return result, (time.perf_counter() - wall, time.process_time() - cpu)


def _watch_memory():
    """Return a function that gives the peak resident bytes above the present level (None off Linux)."""

    def status(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    try:
        # Memory that the warm-up freed but malloc kept would be used again unseen.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return lambda: None
    before = status("VmRSS")
    return lambda: max(0, status("VmHWM") - before)


def cost(X, centers, labels=None, metric="euclidean", weights=None):
    """The float64 cost of all rows under the labels given, or under the nearest Euclidean centres."""
    centers = np.asarray(centers, np.float64)
    step = max(1, 2**21 // max(centers.shape))
    total = 0.0
    for low in range(0, len(X), step):
        part = slice(low, low + step)
        rows = np.asarray(X[part], np.float64)
        own = centers[_nearest(rows, centers) if labels is None else labels[part]]
        if metric == "cosine":
            lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(own, axis=1)
            each = 1 - (rows * own).sum(axis=1) / np.where(lengths > 0, lengths, 1)
        else:
            each = (np.abs(rows - own) ** {"euclidean": 2, "manhattan": 1}[metric]).sum(axis=1)
        total += each.sum() if weights is None else each @ weights[part]
    return float(total)


def _nearest(rows, centers):
    origin = centers.mean(axis=0)  # Centred, so that a large offset does not swamp the products.
    centers = centers - origin
    return ((centers**2).sum(axis=1) / 2 - (rows - origin) @ centers.T).argmin(axis=1)
