"""What the sparse kernel skips or puts off must not show in any result."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from anymeans import KMeans, kmeans, kmeans_plusplus
from anymeans._core.metrics import METRICS
from anymeans._kernels import Job
from anymeans._kernels.sparse import SparseBlock, bind_sparse, compiled
from anymeans._sources.sparse import as_csr
from tests import oracle


def texts(n, d, dtype=np.float64):
    """Words by Zipf's law. The first rows are long, and so end up alone in their clusters."""
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n), 12), (d ** rng.random(12 * n)).astype(np.int32) - 1
    values = rng.uniform(0.5, 1.5, 12 * n) * np.where(places[0] < 3, 9, 1)
    return sparse.csr_array((values, places), (n, d), dtype=dtype)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(301, 3), (301, 37), (2003, 70)])  # the last sums afresh
def test_resting_clusters_keep_exact_centres_labels_and_costs(metric, dtype, d, k):
    X, weights = texts(900, d, dtype), np.arange(900) % 4 + 0.3
    options = {"metric": metric, "init": X[2 : k + 2].toarray(), "tol": 0, "sample_weight": weights}
    steps = {"portable": [], "tuned": []}
    for kernel, seen in steps.items():
        result = kmeans(X, k, kernel=kernel, callback=seen.append, **options)
    assert len(steps["tuned"]) > 5
    for ours, expected in zip(*steps.values(), strict=True):
        assert (ours.cost, ours.shift, ours.changed) == (expected.cost, expected.shift, expected.changed)
        assert_array_equal(ours.centers, expected.centers)
    costs = oracle.costs(X.toarray(), result.centers, metric)
    assert_array_equal(result.labels, costs.argmin(axis=1))
    assert_allclose(result.inertia, costs.min(axis=1) @ weights, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [2, 5, 9])
@pytest.mark.parametrize("length", [0.01, 1, 30])
def test_no_skipped_row_keeps_a_wrong_label(metric, k, length):
    dense = np.random.default_rng(k).normal(size=(1501, 4))  # in few columns, the bounds are tight
    with closing(
        bind_sparse(SparseBlock(as_csr(sparse.csr_array(dense)), METRICS[metric]), Job("tuned", k, 50))
    ) as kernel:
        centers = oracle.seen(dense[:k], "cosine") * length
        for turn in range(15):
            tally = kernel.assign(centers)
            assert_array_equal(kernel.labels(), oracle.costs(dense, centers, metric).argmin(axis=1))
            centers = kernel.means(centers, tally)[0]
            if turn % 4 == 3:  # which must not disturb what is remembered
                kernel.predict(dense[turn : 2 * turn])
                kernel.runner_up()


@pytest.mark.parametrize("spread", [0, 60])  # limbs cannot hold the second
def test_sums_made_in_several_runs_have_the_same_bits(monkeypatch, spread):
    X = texts(900, 301)
    X.data[::7] *= 0.5**spread
    monkeypatch.setattr(compiled, "_BETWEEN_SIGNALS", 1000)
    ours, expected = (kmeans(X, 5, kernel=kernel, random_state=0) for kernel in ("tuned", "portable"))
    assert ours.history == expected.history
    assert_array_equal(ours.centers, expected.centers)


@pytest.mark.parametrize("choice", ["portable", "tuned"])
def test_sums_may_be_read_long_after_their_assignment(choice):
    X = texts(900, 301)
    dense, earlier = X.toarray(), []
    with closing(bind_sparse(SparseBlock(as_csr(X), METRICS["euclidean"]), Job(choice, passes=50))) as kernel:
        for rows in (slice(5), slice(5, 10), slice(8)):
            earlier.append((kernel.assign(dense[rows]), kernel.labels()))
        for tally, labels in earlier:
            assert_allclose(tally.sums, oracle.totals(dense, labels, len(tally.counts)), rtol=1e-13)


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
def test_a_sampled_fit_and_a_score_with_a_full_column_far_from_zero(kernel):
    dense = texts(1500, 90).toarray()
    dense[:, 4] = 2000 + np.arange(1500) % 7
    result = kmeans(sparse.csr_array(dense), 4, sample_size=300, kernel=kernel, random_state=0)
    costs = oracle.costs(dense, result.centers, "euclidean")
    assert_array_equal(result.labels, costs.argmin(axis=1))
    assert_allclose(result.inertia, costs.min(axis=1).sum())
    model = KMeans(4, init=result.centers, max_iter=1, kernel=kernel).fit(dense)
    assert_allclose(model.score(sparse.csr_array(dense)), -model.inertia_)


def test_more_candidates_than_a_line_holds_are_judged_as_for_dense_rows():
    X = texts(900, 301)
    ours, expected = (kmeans_plusplus(a, 9, n_local_trials=19, random_state=0)[1] for a in (X, X.toarray()))
    assert_array_equal(ours, expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_polishing_is_blind_to_unused_columns(metric):
    narrow = texts(150, 40).toarray()
    narrow[:, 0] += np.arange(150) / 99  # or rows that share no column with any centre would tie
    wide = sparse.hstack([sparse.csr_array(narrow), sparse.csr_array((150, 200))], "csr")
    results = [
        kmeans(
            X,
            6,
            init=np.pad(narrow[:6], ((0, 0), (0, X.shape[1] - 40))),
            refine=True,
            metric=metric,
            tol=0,
            random_state=0,
        )
        for X in (wide, narrow)
    ]
    ours, expected = (result.history[result.n_iter] for result in results)
    assert ours.phase == "refine" and ours.changed == expected.changed
    assert_allclose(ours.cost, expected.cost)
