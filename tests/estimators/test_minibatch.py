import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

from anymeans import MiniBatchKMeans
from tests import oracle
from tests.oracle import host

X = make_blobs(6000, 5, centers=6, cluster_std=2, random_state=0)[0]
# Batches this small keep a fit on samples for a good while before it turns to all rows.
SMALL = {"n_clusters": 6, "batch_size": 32, "random_state": 0}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_backend_takes_the_same_steps(backend, metric, weighted):
    weights = np.random.default_rng(0).integers(0, 4, len(X)) if weighted else None
    options = SMALL | {"metric": metric, "max_iter": 1}
    expected = MiniBatchKMeans(kernel="portable", **options).fit(X, sample_weight=weights)
    rows = backend.put(X)
    model = MiniBatchKMeans(kernel=backend.kernel, **options).fit(rows, sample_weight=weights)
    assert type(model.cluster_centers_) is type(model.labels_) is type(rows)
    centers = host(model.cluster_centers_)
    assert model.n_steps_ == expected.n_steps_
    assert_allclose(centers, expected.cluster_centers_, atol=1e-10)
    assert_array_equal(host(model.labels_), oracle.labels(X, centers, metric))
    assert_allclose(model.inertia_, oracle.inertia(X, centers, metric, weights))
    model.partial_fit(rows[:99, :])
    assert_allclose(host(model.cluster_centers_), expected.partial_fit(X[:99]).cluster_centers_, atol=1e-10)


@pytest.mark.parametrize("kind", ["sparse", "dask", "mapped"])
def test_every_source_takes_the_same_steps(kind, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    rows = {
        "sparse": lambda: sparse.csr_array(X),
        "dask": lambda: da.from_array(X, chunks=2500),
        "mapped": lambda: np.load(tmp_path / "rows.npy", mmap_mode="r"),
    }[kind]()
    weights = np.arange(len(X)) % 3
    model, expected = (MiniBatchKMeans(**SMALL).fit(data, sample_weight=weights) for data in (rows, X))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    assert_array_equal(np.asarray(model.labels_), expected.labels_)
    assert_allclose(model.partial_fit(rows).cluster_centers_, expected.partial_fit(X).cluster_centers_)


@given(sizes=st.lists(st.integers(6, 90), min_size=1, max_size=6), seed=st.integers(0, 99))
def test_partial_fit_takes_the_steps_that_scikit_learn_does(sizes, seed):
    rng = np.random.default_rng(seed)
    options = {"init": X[seed : seed + 6], "n_init": 1, "reassignment_ratio": 0}
    ours, theirs = MiniBatchKMeans(6, **options), sklearn.cluster.MiniBatchKMeans(6, **options)
    for size in sizes:
        batch, weights = X[rng.integers(len(X), size=size)], rng.random(size) + 0.1
        for model in (ours, theirs):
            model.partial_fit(batch, sample_weight=weights)
        for name in ("cluster_centers_", "labels_", "inertia_", "n_steps_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)


def test_the_cost_is_no_worse_than_that_of_scikit_learn():
    rows = make_blobs(30_000, 8, centers=40, cluster_std=3, random_state=1)[0]
    ours, theirs = (
        np.mean([kind(30, batch_size=128, random_state=seed).fit(rows).inertia_ for seed in range(3)])
        for kind in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    assert ours < theirs


@pytest.mark.parametrize("seed", range(4))
def test_the_default_start_finds_every_blob(seed):
    grid = 10 * np.indices((5, 5)).reshape(2, -1).T
    rows = make_blobs(40_000, centers=grid, cluster_std=1.5, random_state=0)[0]
    found = MiniBatchKMeans(25, batch_size=256, random_state=seed).fit(rows).cluster_centers_
    assert np.linalg.norm(grid[:, None] - found, axis=2).min(axis=1).max() < 0.5


def test_a_fit_stops_soon_on_clear_clusters_and_later_on_noise_or_with_more_patience():
    clear = make_blobs(200_000, 8, centers=4, random_state=0)[0]
    noise = np.random.default_rng(0).normal(size=clear.shape)
    soon, blurred, patient = (
        MiniBatchKMeans(4, batch_size=128, max_no_improvement=patience, random_state=0).fit(rows)
        for rows, patience in ((clear, 10), (noise, 10), (clear, 200))
    )
    assert soon.converged_ and soon.n_steps_ < 40
    assert min(blurred.n_steps_, patient.n_steps_) > 150
    assert soon.inertia_ < 1.01 * sklearn.cluster.KMeans(4, random_state=0).fit(clear).inertia_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("distinct", "k"), [(1, 1), (5, 1), (3, 3)])
@pytest.mark.parametrize("weights", [None, np.arange(6000) < 5], ids=["even", "few"])
def test_a_start_that_cannot_be_refined_is_kept(metric, distinct, k, weights):
    rows = X[np.arange(6000) % distinct]
    model = MiniBatchKMeans(k, batch_size=32, metric=metric, random_state=0).fit(rows, sample_weight=weights)
    best = X[:distinct] if k == distinct else oracle_mean(X[:distinct], metric)
    assert_allclose(model.inertia_, oracle.inertia(rows, best, metric, weights), rtol=0.02, atol=1e-9)


def oracle_mean(rows, metric):
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
    return rows.mean(axis=0, keepdims=True)


def test_rows_without_weight_are_never_drawn():
    rows, weights = np.vstack([X, X + 1e4]), np.repeat([1, 0], len(X))
    model = MiniBatchKMeans(**SMALL, max_iter=1).fit(rows, sample_weight=weights)
    assert np.abs(model.cluster_centers_).max() < 50


def test_heavy_rows_pull_harder():
    rows, weights = np.repeat([[0.0], [1.0]], 20_000, axis=0), np.repeat([1, 3], 20_000)
    model = MiniBatchKMeans(1, max_iter=1, batch_size=64, random_state=0).fit(rows, sample_weight=weights)
    assert_allclose(model.cluster_centers_, 0.75, atol=0.02)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_centre_that_draws_nothing_is_moved(method):
    model = MiniBatchKMeans(**SMALL, init=np.vstack([X[:5], np.full(5, 1e3)]), max_iter=1)
    assert getattr(model, method)(X).cluster_sizes_.all()


def test_batches_that_move_nothing_do_not_end_a_fit():
    rows = np.repeat([[0.0], [10.0], [11.0]], [2000, 1990, 10], axis=0)
    model = MiniBatchKMeans(2, init=[[0], [10]], batch_size=1, max_iter=10, random_state=0).fit(rows)
    assert model.history_[0].shift == 0
    assert_allclose(model.cluster_centers_, [[0], [10.005]])


def test_a_callback_sees_each_move_and_can_stop_the_fit():
    seen = []

    def watch(step):
        seen.append((step.iteration, step.centers, step.labels))
        return len(seen) == 3

    model = MiniBatchKMeans(**SMALL, callback=watch).fit(X)
    assert [step[0] for step in seen] == [record.iteration for record in model.history_]
    assert model.n_steps_ == seen[-1][0] > 3 and not model.converged_
    assert_array_equal(model.cluster_centers_, seen[-1][1])
    assert_array_equal(seen[0][2], oracle.labels(X, seen[0][1]))


def test_without_labels_the_cost_is_estimated():
    model = MiniBatchKMeans(**SMALL, max_iter=1).fit(X).set_params(compute_labels=False)
    labels = model.fit_predict(X, sample_weight=np.full(len(X), 2))
    assert not hasattr(model, "labels_")
    assert_array_equal(labels, oracle.labels(X, model.cluster_centers_))
    assert_allclose(model.inertia_, 2 * oracle.inertia(X, model.cluster_centers_), rtol=0.1)


@pytest.mark.parametrize("compute_labels", [True, False])
@pytest.mark.parametrize("row", [0, 777, 5999])
def test_a_bad_value_is_named_whether_or_not_it_is_drawn(compute_labels, row):
    rows = X.copy()
    rows[row, 2] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {row}, column 2"):
        MiniBatchKMeans(**SMALL, max_iter=1, compute_labels=compute_labels).fit(rows)


def test_a_stream_survives_a_pickle_and_a_refused_batch():
    model = MiniBatchKMeans(6, random_state=0, reassignment_ratio=0.5).partial_fit(X[:200])
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="infinity"):
        copy.partial_fit(np.full((9, 5), np.inf))
    for batch in (X[200:201], X[201:400].astype(np.float32), X[400:600]):
        assert_array_equal(
            model.partial_fit(batch).cluster_centers_, copy.partial_fit(batch).cluster_centers_
        )
    assert copy.n_steps_ == 4 and copy.cluster_centers_.dtype == np.float64


@pytest.mark.parametrize(
    "option",
    [
        {"metric": "manhattan"},
        {"batch_size": 0},
        {"init_size": 0},
        {"max_no_improvement": -1},
        {"reassignment_ratio": -1},
        {"compute_labels": "yes"},
        {"max_iter": 0},
    ],
    ids=lambda option: next(iter(option)),
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_bad_option_is_named(option, method):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must be"):
        getattr(MiniBatchKMeans(**option), method)(X)


def test_a_wider_batch_widens_the_centres():
    model = MiniBatchKMeans(**SMALL).partial_fit(X[:100].astype(np.float32)).partial_fit(X[:100] * 1e45)
    assert model.cluster_centers_.dtype == np.float64
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize("refine", ["auto", False])
def test_a_small_remote_cluster_keeps_its_centre(refine):
    rows = np.random.default_rng(0).normal(size=(60_000, 4))
    rows[:300] += 30
    for seed in range(4):
        model = MiniBatchKMeans(2, random_state=seed, refine=refine).fit(rows)
        assert sorted(np.bincount(model.labels_)) == [300, 59_700]
    for batch in np.array_split(np.random.default_rng(1).permutation(rows), 20):
        model.partial_fit(batch)
    assert sorted(np.bincount(model.predict(rows))) == [300, 59_700]


def test_a_small_budget_is_spent_on_many_moves():
    rows = np.random.default_rng(0).random((30_000, 2))
    options = {"max_iter": 1, "init": "random", "n_init": 1, "random_state": 0}
    ours, theirs = (
        kind(300, **options).fit(rows) for kind in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    assert ours.inertia_ < 1.05 * theirs.inertia_
