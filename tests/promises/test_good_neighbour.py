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


def fit_that_forks():
    import os
    import signal

    import numpy as np

    from anymeans import kmeans

    X, children = np.random.default_rng(0).random((100_000, 20)), []

    def fork(step):
        if step.iteration == 2:
            children.append(os.fork())
            signal.alarm(60)

    result = kmeans(X, 20, init=X[:20], max_iter=4, kernel="tuned", n_threads=2, callback=fork)
    if not children[0]:
        os._exit(result.n_iter != 4)
    return os.waitpid(children[0], 0)[1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_finish_the_fit_that_it_was_forked_in():
    assert in_fresh_process(fit_that_forks) == 0


def fit_after_the_main_thread():
    import threading

    import numpy as np

    import anymeans

    def fit():
        threading.main_thread().join()
        X = np.random.default_rng(0).random((600_000, 2))
        options = {"init": "random", "n_init": 1, "max_iter": 2, "sample_weight": X[:, 0], "kernel": "tuned"}
        print(anymeans.kmeans(X, 4, **options).sizes.sum())

    threading.Thread(target=fit).start()


def test_a_first_fit_may_start_after_the_main_thread_has_ended():
    assert in_fresh_process(fit_after_the_main_thread) == 600_000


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
