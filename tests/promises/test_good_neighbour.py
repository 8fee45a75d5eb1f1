"""Forks, threads and interruptions."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anymeans import kmeans
from tests.fresh import in_fresh_process
from tests.threads import running, wait_for

X = np.random.default_rng(0).random((30_000, 6))


def forked_fits():
    import os
    import signal

    import numpy as np

    from anymeans import kmeans

    X = np.random.default_rng(0).random((30_000, 6))

    def costs():
        return [
            kmeans(X, 20, init=X[:20], max_iter=2, kernel=k, n_threads=2).inertia
            for k in ("portable", "tuned")
        ]

    def fork(_=None):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(costs() != expected)
        statuses.append(os.waitpid(child, 0)[1])

    expected, statuses = costs(), []
    fork()
    kmeans(
        X, 20, init=X[:20], max_iter=1, kernel="tuned", n_threads=2, callback=fork
    )  # its threads are alive
    return statuses


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_fit_after_and_during_its_parents_fit():
    assert in_fresh_process(forked_fits) == [0, 0]


def test_fits_in_several_threads_match_lone_fits(backend):
    rows = backend.put(X[:8000])

    def fit(seed):
        return kmeans(rows, 5 + seed, random_state=seed, max_iter=3, kernel=backend.kernel).history

    alone = [fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, [0, 1, 2, 3] * 2)) == alone * 2


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_an_interrupt_ends_a_fit_and_leaves_nothing_behind(kernel, init):
    def quick():
        return kmeans(X, 20, init=init, n_init=1, max_iter=2, random_state=0, kernel=kernel).history

    expected, threads = quick(), running()
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            kmeans(X, 3000, init=init, n_init=1000, tol=0, kernel=kernel)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    wait_for(lambda: running() <= threads)  # an interrupted compilation finishes by itself
    assert quick() == expected
