"""The three exercises of docs/exercises.md."""

from importlib.resources import files

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from anymeans import kmeans
from tests import oracle
from tests.oracle import host

PLAIN = {"refine": False, "n_init": 1}
BLOBS = make_blobs(100, centers=4, cluster_std=2.0, random_state=20)[0]
MELONS = np.loadtxt((files("anymeans") / "_data/watermelon.csv").read_text().splitlines()[1:], delimiter=",")


@pytest.mark.parametrize(("metric", "middle"), [("euclidean", np.mean), ("manhattan", np.median)])
def test_integer_points_settle_from_a_start_in_their_bounding_box(backend, metric, middle):
    for seed in range(3):
        points = np.random.default_rng(seed).integers(0, 100, (200, 2))
        result = backend.kmeans(points, 4, metric=metric, init="box", tol=0, random_state=seed, **PLAIN)
        centers, labels = host(result.centers), host(result.labels)
        assert result.converged and result.history[-1].shift == 0
        assert_array_equal(labels, oracle.labels(points, centers, metric))
        assert_array_equal(centers, [middle(points[labels == j], axis=0) for j in range(4)])


def test_blobs_stop_when_the_mean_cost_settles(backend):
    means = []

    def settled(step):
        means.append(step.cost / len(BLOBS))
        return len(means) > 1 and abs(means[-2] - means[-1]) < 1e-8

    options = {"init": "random", "random_state": 0, **PLAIN}
    result = backend.kmeans(BLOBS, 4, tol=0, callback=settled, **options)
    assert result.n_iter == len(means) > 2
    assert np.all(np.diff(means)[:-1] <= -1e-8) and means[-1] == means[-2]
    labels, centers = host(result.labels), host(result.centers)
    costs = [((BLOBS[labels == j] - centers[j]) ** 2).sum() for j in range(4)]
    assert_allclose(host(result.cluster_inertia), costs, rtol=1e-10)

    relative = backend.kmeans(BLOBS, 4, stop="cost", tol=1e-8, **options)
    assert (relative.n_iter, relative.inertia) == (result.n_iter, result.inertia)


def test_the_watermelons_follow_the_textbook(backend):
    steps = []
    result = backend.kmeans(MELONS, 3, init=MELONS[[5, 11, 23]], callback=steps.append, **PLAIN)
    assert host(steps[0].centers).round(3).tolist() == [[0.493, 0.207], [0.394, 0.066], [0.602, 0.396]]
    assert result.n_iter == 5 and result.inertia == pytest.approx(0.41256725, abs=5e-9)


def test_the_watermelons_best_split_in_two():
    result = kmeans(MELONS, 2, init="random", n_init=500, refine=False, random_state=0)
    assert result.inertia == pytest.approx(0.69323347, abs=5e-9)
