"""Extra memory, as NumPy reports it to tracemalloc."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from anymeans import MiniBatchKMeans, kmeans
from anymeans._apply import Model

# Of the 64 MB that the promise allows, so that inputs small enough to be quick still test the other terms.
FIXED = 16 * 2**20


@pytest.fixture(params=["portable", "tuned"])
def kernel(request, monkeypatch):
    for module in ("boxes", "codes", "medians"):
        monkeypatch.setattr(f"anymeans._kernels.cpu.{module}.SLACK", FIXED // 4)
    return request.param


def extra_memory(call, X):
    call(X[:3000])  # loading and compiling are not what is measured
    tracemalloc.start()
    try:
        call(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def allowance(X, k, share, fixed=FIXED):
    return share * X.size * max(4, X.itemsize) + 32 * len(X) + 10 * 8 * k * X.shape[1] + fixed


@pytest.mark.parametrize(
    ("dtype", "order", "metric"),
    [("f4", "C", "euclidean"), ("f4", "F", "cosine"), ("u1", "C", "manhattan"), ("f2", "C", "euclidean")],
)
def test_wide_rows_are_neither_copied_nor_widened(kernel, dtype, order, metric):
    X = np.random.default_rng(0).integers(256, size=(60_000, 200), dtype=np.uint8).astype(dtype, order=order)
    options = {"metric": metric, "kernel": kernel, "max_iter": 1, "random_state": 0}
    assert extra_memory(lambda X: kmeans(X, 2, **options), X) < allowance(X, 2, 0.5)


@pytest.mark.parametrize(
    ("metric", "init"), [("euclidean", "k-means++"), ("cosine", "random"), ("manhattan", "refill")]
)
def test_narrow_rows_take_a_few_numbers_each(kernel, metric, init):
    X = np.random.default_rng(1).standard_normal((1_500_000, 2), np.float32)
    weights = np.arange(len(X)) % 3.0
    start = {"init": np.ones((3, 2))} if init == "refill" else {"init": init, "n_init": 2, "random_state": 0}

    def fit(X):
        kmeans(X, 3, metric=metric, sample_weight=weights[: len(X)], kernel=kernel, max_iter=1, **start)

    assert extra_memory(fit, X) < allowance(X, 3, 0.5)


def test_drawing_batches_by_weight_takes_a_few_numbers_a_row(kernel):
    X = np.random.default_rng(1).standard_normal((3_000_000, 2), np.float32)
    X[::10], weights = 0, np.arange(len(X)) % 3.0
    model = MiniBatchKMeans(3, metric="cosine", kernel=kernel, random_state=0)
    extra = extra_memory(lambda X: model.fit(X, sample_weight=weights[: len(X)]), X)
    assert extra < allowance(X, 3, 0.5, fixed=FIXED // 4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_sorted_copy_of_few_columns_stays_within_the_promise(kernel, metric):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((1_000_000, 2), np.float32) / 1000 + rng.random((20, 2), np.float32).repeat(
        50_000, 0
    )
    X[::1000] = 0
    options = {"metric": metric, "kernel": kernel, "n_init": 2, "max_iter": 3, "tol": 1, "random_state": 0}
    assert extra_memory(lambda X: kmeans(X, 20, **options), X) < allowance(X, 20, 0.75)


def test_many_centres_make_no_table_of_all_distances(kernel):
    X = np.random.default_rng(2).random((40_000, 3))
    fit = extra_memory(lambda X: kmeans(X, 2000, init=X[:2000], max_iter=1, kernel=kernel), X)
    predict = extra_memory(Model(X[:2000], kernel=kernel).predict, X)
    assert max(fit, predict) < allowance(X, 2000, 0.75, fixed=64 * 2**20) < 0.25 * 4 * len(X) * 2000


def test_transform_holds_its_output_once(kernel):
    X = np.random.default_rng(3).random((40_000, 8), np.float32)
    output = 4 * len(X) * 250
    assert extra_memory(Model(X[:250], kernel=kernel).distances, X) < output + allowance(X, 250, 0.75)


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"init": "k-means||"}, {"init": "random", "n_init": 2}], ids=str
)
def test_a_refined_fit_of_wide_sparse_rows_holds_a_few_copies_of_the_centres(options):
    X = sparse.random_array((600, 40_000), density=0.001, rng=np.random.default_rng(0), format="csr")
    kmeans(X[:300], 9, kernel="tuned", **options)
    tracemalloc.start()
    result = kmeans(X, 40, kernel="tuned", random_state=0, **options)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 2 * result.centers.nbytes + FIXED / 2
    assert result.history[-1].phase == "refine" and peak < 9 * result.centers.nbytes + FIXED / 2


def test_refining_many_wide_centres_holds_a_few_more_copies_of_them():
    rng = np.random.default_rng(4)
    X = (rng.normal(size=(300, 400))[rng.integers(300, size=11_000)] + rng.normal(size=(11_000, 400))).astype(
        "f"
    )
    peaks = []
    for refine in (True, False, True):  # the first compiles
        tracemalloc.start()
        result = kmeans(X, 600, init="random", n_init=1, refine=refine, kernel="tuned", random_state=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert result.history[-1].phase == "refine"
    assert peaks[2] - peaks[1] < 10 * 8 * result.centers.size


def test_few_wide_centres_are_seeded_from_few_candidates():
    X = sparse.random_array((4000, 100_000), density=2e-4, rng=np.random.default_rng(0), format="csr")
    options = {"init": "k-means||", "refine": False, "kernel": "tuned", "random_state": 0}
    assert extra_memory(lambda X: kmeans(X, 4, **options), X) < 10 * 8 * 4 * X.shape[1] + 64e6
