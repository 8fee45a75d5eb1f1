"""Timing variants of our own fit against each other.

They differ by less than a shared machine's speed drifts from one process to the next, so they take turns.
"""

import time

import numpy as np

from bench.libraries import ADAPTERS
from bench.measure import isolated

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
    variants = (variant(X, k, name) for name in names)
    calls = [ADAPTERS["anymeans"](rows, k, init, 0, kernel="tuned", **more) for rows, init, more in variants]
    iterations = [call().iterations for call in calls]
    return {"seconds": in_turn(calls, seconds), "iterations": iterations}


def compare(options, workload, names, variant):
    """``{name: row}`` for the same work. ``variant(X, k, name)`` gives the rows, the start and options."""
    names = options.pick(names)
    if not names:
        return {}
    found = isolated(_same_work, variant, workload, names, 0 if options.quick else SECONDS)
    if "seconds" not in found:
        return dict.fromkeys(names, found)
    rows = zip(names, found["seconds"], found["iterations"], strict=True)
    return {name: {"seconds": seconds, "iterations": iterations} for name, seconds, iterations in rows}
