"""One seed means the same steps on every backend, and the same bits on one machine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import kmeans
from tests import oracle
from tests.fresh import in_fresh_process
from tests.kernels import cases
from tests.oracle import host


def bits(result):
    return [
        host(a).tobytes() for a in (result.centers, result.labels, result.cluster_inertia)
    ], result.history


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random", "box"])
def test_a_seed_means_the_same_on_every_backend(backend, metric, init):
    X = cases.blobs(np.random.default_rng(0), 350, 6)
    options = {"metric": metric, "init": init, "n_init": 2, "random_state": 3, "refine": init == "k-means++"}
    result, expected = backend.kmeans(X, 8, **options), kmeans(X, 8, kernel="portable", **options)
    assert [(r.phase, r.changed) for r in result.history] == [(r.phase, r.changed) for r in expected.history]
    assert_array_equal(host(result.labels), expected.labels)
    assert_allclose(host(result.centers), expected.centers, atol=1e-13)


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.filterwarnings("ignore::anymeans.ConvergenceWarning")
def test_numpys_two_kernels_give_the_same_bits_on_small_fits(metric, kind):
    """Which of them "auto" takes for a small fit depends on what the process has done before."""
    rng = np.random.default_rng(len(kind))
    X = cases.KINDS[kind](rng, 300, len(kind)).astype(rng.choice(["float32", "float64"]))
    options = {
        "metric": metric,
        "sample_weight": rng.random(300) if len(kind) % 2 else None,
        "random_state": 0,
    }
    assert bits(kmeans(X, 9, kernel="tuned", **options)) == bits(kmeans(X, 9, kernel="portable", **options))


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_the_number_of_threads_changes_no_bit(metric):
    X = cases.heavy_tails(np.random.default_rng(1), 60_000, 12)
    options = {"metric": metric, "kernel": "tuned", "random_state": 0, "max_iter": 5}
    first, *others = (bits(kmeans(X, 40, n_threads=count, **options)) for count in (1, 2, 5, 2))
    assert others == [first] * 3


def digests():
    import hashlib

    import numpy as np

    from anymeans import kmeans

    X, found = np.random.default_rng(0).normal(size=(12_000, 40)), []
    for rows, options in ((X[:300], {}), (X, {"max_iter": 3})):
        result = kmeans(rows, 20, random_state=0, kernel="portable", **options)
        found += [hashlib.sha256(result.centers.tobytes()).hexdigest(), result.inertia]
    return found


def test_nor_does_the_process_or_its_blas_threads():
    one, two = (in_fresh_process(digests, OPENBLAS_NUM_THREADS=count) for count in "12")
    assert one == two == digests()
