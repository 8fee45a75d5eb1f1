"""Sparse input through the public calls."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from anymeans import ConvergenceWarning, KMeans, kmeans
from tests import oracle


def documents(n=200, d=90, density=0.1, seed=0):
    rng = np.random.default_rng(seed)
    topics = rng.random((4, d)) ** 4
    return rng.random((n, d)) * (rng.random((n, d)) < 5 * density * topics[np.arange(n) % 4])


X = documents()


@pytest.fixture(params=["portable", "tuned"])
def kernel(request):
    return request.param


@pytest.fixture(params=["euclidean", "cosine"])
def metric(request):
    return request.param


def check(rows, dense=X, metric="euclidean", weights=None, **options):
    start = (np.array([dense[j::4].mean(axis=0) for j in range(4)]) + dense[:4]) / 2
    result = kmeans(rows, 4, init=start, tol=0, metric=metric, sample_weight=weights, **options)
    steps = oracle.lloyd(dense, start, metric, weights)
    assert result.n_iter == len(steps) and result.centers.dtype == steps[-1].centers.dtype
    assert_array_equal(result.labels, steps[-1].labels)
    assert_allclose(result.centers, steps[-1].centers, rtol=1e-6 if dense.dtype == np.float32 else 1e-12)
    assert_allclose(result.inertia, steps[-1].cost)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_steps_are_those_of_dense_rows(kernel, metric, dtype):
    dense = X.astype(dtype)
    dense[7] = 0
    check(sparse.csr_array(dense), dense, metric, np.arange(200) % 3, kernel=kernel)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_format(kind, family):
    check(getattr(sparse, f"{kind}_{family}")(X), kernel="portable")


def test_counts_with_64_bit_indices(kernel):
    counts = (X * 255).astype(np.uint8)
    rows = sparse.csr_matrix(counts)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    check(rows, counts, kernel=kernel)


def test_columns_out_of_order_or_given_twice_and_stored_zeros(kernel, metric):
    plain = sparse.csr_array(X)
    order = np.concatenate(
        [np.arange(a, b)[::-1] for a, b in zip(plain.indptr, plain.indptr[1:], strict=False)]
    )
    values, columns = plain.data[order], plain.indices[order]
    unsorted = sparse.csr_array((values, columns, plain.indptr), X.shape)
    thirds = np.outer(values, [0.5, 0, 0.5]).ravel()
    repeated = sparse.csr_array((thirds, np.repeat(columns, 3), 3 * plain.indptr), X.shape)
    for rows in (unsorted, repeated):
        for part in (rows.data, rows.indices, rows.indptr):
            part.flags.writeable = False
        before = dict(vars(rows))
        check(rows, metric=metric, kernel=kernel)
        assert vars(rows).keys() == before.keys() and all(vars(rows)[key] is before[key] for key in before)


def test_cosine_ignores_the_length_of_rows(kernel):
    dense = X * 10.0 ** np.random.default_rng(0).integers(-300, 300, (200, 1))
    ours, expected = (
        kmeans(sparse.csr_array(a), 4, metric="cosine", init=X[:4] + 0.1, kernel=kernel) for a in (dense, X)
    )
    assert_allclose(ours.centers, expected.centers)


@pytest.mark.parametrize("init", ["k-means++", "random", "box", "k-means||"])
def test_every_seeding_picks_what_it_would_from_dense_rows(init, metric):
    dense = X.copy()
    dense[:, 0] = 0.1 + np.arange(200) / 999  # or rows that share no column with any centre would tie
    options = {"init": init, "n_init": 1, "refine": False, "random_state": 0, "sample_size": 150}
    ours, expected = (kmeans(a, 4, metric=metric, **options) for a in (sparse.csr_array(dense), dense))
    assert_allclose(ours.centers, expected.centers, atol=1e-12)


@given(
    shape=st.tuples(st.integers(20, 200), st.sampled_from([3, 40, 70, 300])),
    density=st.sampled_from([0.01, 0.2]),
    k=st.integers(1, 20),
    metric=st.sampled_from(["euclidean", "cosine"]),
    seed=st.integers(0, 999),
)
@pytest.mark.filterwarnings("ignore::anymeans.ConvergenceWarning")
def test_both_kernels_give_the_same_bits(shape, density, k, metric, seed):
    rows = sparse.csr_array(documents(*shape, density, seed))
    options = {"metric": metric, "random_state": seed, "refine": seed % 8 == 0}
    portable, tuned = (kmeans(rows, k, kernel=kernel, **options) for kernel in ("portable", "tuned"))
    assert portable.history == tuned.history
    assert_array_equal(portable.centers, tuned.centers)
    assert_array_equal(portable.labels, tuned.labels)


@pytest.mark.parametrize(("d", "k"), [(500, 7), (3000, 120)])
def test_any_number_of_threads_gives_the_same_bits(d, k, metric):
    rows = sparse.random_array((9000, d), density=30 / d, rng=np.random.default_rng(0), format="csr")
    options = {"metric": metric, "random_state": 0, "max_iter": 4, "init": "random", "n_init": 1}
    first = kmeans(rows, k, kernel="portable", **options)
    for threads in (1, 3):
        result = kmeans(rows, k, kernel="tuned", n_threads=threads, **options)
        assert result.history == first.history
        assert_array_equal(result.centers, first.centers)


def test_steps_that_are_kept_are_not_written_over(kernel):
    rows, steps = sparse.random_array((300, 9000), density=0.02, rng=np.random.default_rng(0)), []
    kmeans(rows, 8, init="random", n_init=1, refine=False, kernel=kernel, callback=steps.append)
    for step in steps:
        assert_allclose(step.cost, oracle.inertia(rows.toarray(), step.centers))


def test_a_large_constant_column_hides_nothing(kernel):
    dense = X.copy()
    dense[:, 5] = 2.0**40
    check(sparse.csr_array(dense), dense, kernel=kernel)


def test_too_few_distinct_rows(kernel, metric):
    rows = sparse.csr_array(np.repeat(documents(3, 2000), 30, axis=0))
    with pytest.warns(ConvergenceWarning, match="duplicate"):
        result = kmeans(rows, 5, metric=metric, kernel=kernel, random_state=0)
    assert result.inertia == 0 and result.n_iter < 4


def test_rows_are_never_made_dense(kernel, metric):
    rows = sparse.random_array((20_000, 50_000), density=2e-4, rng=np.random.default_rng(0), format="csr")
    model = KMeans(4, metric=metric, kernel=kernel, max_iter=5, random_state=0).fit(rows[:9])  # compiles
    tracemalloc.start()
    model.fit(rows).transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6  # dense, they would take 8 GB


def test_a_small_fit_does_not_load_the_compiler():
    code = (
        "import sys, anymeans, scipy.sparse\n"
        "anymeans.kmeans(scipy.sparse.random_array((500, 2000), density=0.02), 5)\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_refusals(kernel):
    def refused(rows, message, **options):
        with pytest.raises(ValueError, match=message):
            kmeans(rows, 2, kernel=kernel, **options)

    rows = sparse.csr_array(X)
    refused(rows, "manhattan.*toarray", metric="manhattan")
    refused(rows.astype(complex), "Complex")
    refused(sparse.coo_array(X[0]), "two dimensions")
    refused(rows[:0], "0 sample")
    refused(rows * 1e200, "too large to square")
    for column in (-1, 90):
        rows.indices[3] = column
        refused(rows, "not a valid sparse matrix")


@pytest.mark.parametrize("column", [-1, 90, 2**30])
@pytest.mark.parametrize("at", [0, 700, -1])
@pytest.mark.parametrize("year", [0, 2000])
def test_a_column_out_of_range_is_refused_wherever_it_is(kernel, column, at, year):
    dense = np.tile(X, (6, 1))
    dense[:, 5] = year
    rows = sparse.csr_array(dense)
    rows.indices[at] = column
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        kmeans(rows, 2, kernel=kernel)


def test_arrays_that_disagree_are_refused_and_spare_storage_is_ignored(kernel):
    def altered(**arrays):
        rows = sparse.csr_array(X)
        vars(rows).update({name: change(getattr(rows, name)) for name, change in arrays.items()})
        return rows

    for rows in (
        altered(data=lambda a: a[:-1]),
        altered(data=lambda a: a[:-1], indices=lambda a: a[:-1]),
        altered(indptr=lambda a: a[:-1]),
        altered(indptr=lambda a: np.r_[a[:1] + 1, a[1:]]),
        altered(indptr=lambda a: a[np.r_[0, 2, 1, 3:201]]),
    ):
        with pytest.raises(ValueError, match="not a valid sparse matrix"):
            kmeans(rows, 2, kernel=kernel)
    check(altered(data=lambda a: np.r_[a, np.nan], indices=lambda a: np.r_[a, a[:1] + 999]), kernel=kernel)
    check(altered(data=lambda a: np.repeat(a, 2)[::2].astype(">f8")), kernel=kernel)
