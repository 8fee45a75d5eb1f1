"""How many threads a kernel may use."""

import os
import threading
from functools import cache


def default_threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit):
        return int(limit)
    return _cores(os.getpid(), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@cache
def _cores(_: int, affinity: int) -> int:
    """Reading the container's limit is slow, so it is done once for each process and affinity."""
    if not threading.main_thread().is_alive():  # joblib can no longer be imported
        return affinity or os.cpu_count() or 1
    from joblib import cpu_count

    return int(cpu_count())
