"""Rows stored by columns, their copy by rows, and remembered norms: none may change a bit."""

from contextlib import closing

import numpy as np
import pytest

from anymeans import kmeans
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel
from tests import oracle

N, D = 1003, 53


@pytest.fixture(autouse=True)
def _copy_small_arrays_too(monkeypatch):
    monkeypatch.setattr("anymeans._kernels.cpu.sweeper._CACHED_BYTES", 0)


def table(kind):
    rng = np.random.default_rng(0)
    X = {
        "bytes": lambda: rng.integers(0, 256, (N, D)),
        "counts": lambda: rng.integers(-(2**15), 2**15, (N, D)),
        "singles": lambda: rng.normal(size=(N, D)).astype(np.float32),
        "doubles": lambda: rng.normal(size=(N, D)),
    }[kind]().astype(np.float64)
    X[7] = 0
    return X


def assigned(X, metric="euclidean"):
    """The type of array that the kernel read, and all that two assignments gave."""
    centers = X[10:19].astype(np.float64)
    with closing(CpuKernel(Block(X, METRICS[metric], threads=2))) as kernel:
        kernel.assign(centers[::-1].copy())
        tally, array = kernel.assign(centers), kernel._sweeper.rows.array
        np.testing.assert_array_equal(kernel.labels(), oracle.labels(X, centers, metric))
        return None if array is X else array.dtype, [part.tobytes() for part in (*tally[:4], kernel.costs())]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("kind", "dtype", "copied"),
    [
        ("bytes", "f4", "u1"),
        ("bytes", "f8", "u1"),
        ("bytes", "u1", "u1"),
        ("counts", "f8", "i2"),
        ("singles", "f2", "f2"),
        ("singles", "f4", "f4"),
        ("singles", "f8", "f4"),
        ("doubles", "f8", "f8"),
    ],
)
def test_a_copy_by_rows_takes_the_narrowest_exact_type(kind, dtype, copied, metric):
    X = table(kind).astype(dtype)
    assert assigned(np.asfortranarray(X), metric) == (np.dtype(copied), assigned(X, metric)[1])


@pytest.mark.parametrize(
    ("kind", "stray"),
    [("bytes", 256), ("bytes", -1), ("bytes", 0.5), ("counts", 2**15), ("counts", 2**40), ("singles", 0.1)],
)
def test_one_value_that_the_sample_missed_rules_out_the_copy(kind, stray):
    X = table(kind)
    X[-1, -1] = stray
    assert assigned(np.asfortranarray(X)) == (None, assigned(X)[1])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_nan_is_found_in_a_table_that_would_be_copied(dtype):
    X = np.asfortranarray(table("bytes"), dtype)
    X[1001, 52] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1001, column 52"):
        kmeans(X, 3, kernel="tuned")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("slack", [0, 180 * N, 200 * N])
def test_a_fit_is_the_same_however_soon_the_memory_runs_out(monkeypatch, slack, metric):
    X, options = table("singles").astype(np.float32), {"metric": metric, "random_state": 0, "kernel": "tuned"}
    expected = kmeans(X, 12, **options)
    monkeypatch.setattr("anymeans._kernels.cpu.codes.SLACK", slack)
    for layout in (X, np.asfortranarray(X)):
        result = kmeans(layout, 12, **options)
        assert result.history == expected.history
        assert result.centers.tobytes() == expected.centers.tobytes()


def test_rows_of_extreme_length_are_rescaled_each_time_they_are_read():
    X = table("doubles")
    lengths = 2.0 ** np.random.default_rng(1).choice([-900, 0, 900], (N, 1))
    lengths[10:19] = 1
    assert assigned(X * lengths, "cosine") == assigned(X, "cosine")


@pytest.mark.parametrize("blank", [[], [0, 239, 240, N - 1]])
def test_the_codes_show_which_rows_are_blank(blank):
    X = table("doubles") + 1
    X[blank] = 0
    with closing(CpuKernel(Block(X, METRICS["cosine"]))) as kernel:
        kernel.assign(X[10:19])
        found = vars(kernel.block)["blank"]
    assert (found is None) if not blank else (len(found), np.flatnonzero(found).tolist()) == (N, blank)


@pytest.mark.parametrize("d", [1, 2, 7, 8])
def test_narrow_unit_rows_are_the_portable_kernels_beside_blank_and_extreme_ones(d):
    X = np.random.default_rng(d).normal(size=(1003, d))
    X[5::61], X[7::83], X[9::97] = 0, X[7::83] * 1e-140, X[9::97] * 1e140
    options = {"metric": "cosine", "init": X[10:12] * [[1], [-1]], "max_iter": 3}
    tuned, portable = (kmeans(X, 2, kernel=kernel, **options) for kernel in ("tuned", "portable"))
    np.testing.assert_array_equal(tuned.centers, portable.centers)
    assert tuned.history == portable.history
