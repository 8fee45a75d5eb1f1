"""Timing variants of our own fit against each other.

They differ by less than a shared machine's speed drifts from one process to the next, so they take turns.
"""

import time

import numpy as np

from bench.libraries import ADAPTERS
from bench.measure import cost, isolated

ROUNDS, SECONDS = 7, 3.0  # at least


def in_turn(calls, seconds):
    """Each call's time: the first one's best, times the median ratio to it within a round."""
    rounds, until = [], time.perf_counter() + seconds
    while len(rounds) < ROUNDS or time.perf_counter() < until:
        marks = [time.perf_counter()]
        for call in calls:
            call()
            marks.append(time.perf_counter())
        rounds.append(np.diff(marks))
    times = np.array(rounds)
    return np.median(times / times[:, :1], axis=0) * times[:, 0].min()


def _same_work(variant, workload, names, seconds):
    X, k = workload.load()
    calls, rows = [], []
    for name in names:
        data, init, more = variant(X, k, name)
        calls.append(ADAPTERS["anymeans"](data, k, init, 0, kernel="tuned", **more))
        fit = calls[-1]()
        found = cost(
            data, fit.centers, fit.labels, more.get("metric", "euclidean"), more.get("sample_weight")
        )
        rows.append({"cost": found, "iterations": fit.iterations})
    return {
        "rows": [{"seconds": took} | row for took, row in zip(in_turn(calls, seconds), rows, strict=True)]
    }


def compare(options, workload, names, variant):
    """``{name: row}`` for the same work. ``variant(X, k, name)`` gives the rows, the start and options."""
    names = options.pick(names)
    if not names:
        return {}
    found = isolated(_same_work, variant, workload, names, 0 if options.quick else SECONDS)
    if "rows" not in found:
        return dict.fromkeys(names, found)
    return {name: row | {"blas": found["blas"]} for name, row in zip(names, found["rows"], strict=True)}
