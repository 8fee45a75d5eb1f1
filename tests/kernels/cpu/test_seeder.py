"""Measuring k-means++ candidates, screening them, and the change from one to the other."""

import ctypes
import mmap
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans import kmeans, kmeans_plusplus
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel
from anymeans._kernels.cpu.seeder import CpuSeeder
from tests import oracle
from tests.kernels import cases
from tests.kernels.contract import Subject

LAYOUTS = [np.asarray, np.asfortranarray, lambda X: X[::-2], lambda X: X[:, ::-1], lambda X: X[::3, :5]]


def check_rounds(X, metric="euclidean", weights=None, rounds=4):
    def make(X, metric, weights):
        return CpuKernel(Block(X, metric, weights, threads=3))

    with closing(Subject(make, X, metric, weights, np.float64, 1e-11)) as subject:
        subject.seed(np.random.default_rng(0), rounds)
        subject.seed_from_pools(np.random.default_rng(1), size=[64, 21, 48][X.shape[1] % 3])


@settings(max_examples=150)
@given(
    kind=st.sampled_from(list(cases.KINDS)),
    metric=st.sampled_from(list(METRICS)),
    dtype=st.sampled_from(["f4", "f8"]),
    layout=st.sampled_from(LAYOUTS),
    weights=st.sampled_from([None, *cases.WEIGHTS]),
    n=st.sampled_from([7, 66, 67, 1024, 2563]),
    d=st.sampled_from([1, 2, 3, 4, 5, 9, 31, 48, 49, 130]),
    change=st.sampled_from([1, 2, 3, 4, 9]),
    seed=st.integers(0, 1000),
)
def test_every_round_is_brute_force(kind, metric, dtype, layout, weights, n, d, change, seed):
    rng = np.random.default_rng(seed)
    X = layout(cases.KINDS[kind](rng, n, d).astype(dtype))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CpuSeeder, "_filter_pays", lambda seeder, *_: seeder._added >= change)
        check_rounds(X, metric, weights and cases.WEIGHTS[weights](rng, len(X)), rounds=7)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", ">f4", "i8"])
def test_other_types_are_read_by_columns_too(dtype, layout):
    check_rounds(layout(np.random.default_rng(0).integers(0, 200, (700, 7)).astype(dtype)))


@pytest.mark.skipif(sys.platform != "linux", reason="calls mprotect")
@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("n", [128, 129, 130, 131])
def test_nothing_past_the_last_row_is_read(n, d):
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.float32)
    end = 2 * len(pages) // 3
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages[end:].ctypes.data), mmap.PAGESIZE, 0)
    X = pages[end - n * d : end].reshape(n, d)
    X[:] = np.random.default_rng(0).random((n, d))
    check_rounds(X)
    check_rounds(X[::-1])


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("row", [1, 4098])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e153, "1e\\+153")])
def test_the_first_centre_finds_bad_values_wherever_they_are(row, value, word, weight):
    X, weights = np.random.default_rng(0).random((4099, 3)), np.ones(4099)
    X[row, 2], weights[row] = value, weight
    with (
        pytest.raises(ValueError, match=f"{word} at row {row}, column 2"),
        closing(CpuKernel(Block(X, METRICS["euclidean"], weights))) as kernel,
    ):
        kernel.seeder().add(X[2:3], 0)


@pytest.mark.parametrize("d", [3, 60])
def test_a_lone_seed_is_not_drawn_from_bad_rows(monkeypatch, d):
    monkeypatch.setattr("anymeans._kernels.is_worth_loading", lambda *_: True)
    X = np.random.default_rng(0).random((5000, d))
    X[1234, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1234, column 1"):
        kmeans_plusplus(X, 1, random_state=0)


@pytest.mark.parametrize(("metric", "weight"), [("euclidean", 1e-114), ("manhattan", 1e-54)])
def test_a_row_too_remote_to_encode_promises_no_gain(metric, weight):
    X, weights = np.random.default_rng(0).normal(size=(500, 70)), np.ones(500)
    X[100:] += 10
    X[7, 0], weights[7] = 1e60, weight
    with closing(CpuKernel(Block(X, METRICS[metric], weights))) as kernel:
        seeder = kernel.seeder()
        seeder.add(X, 0)
        gains = seeder.gains(X[[1, 100]])
    costs = oracle.costs(X, X[[0, 1, 100]], metric)
    expected = weights @ np.maximum(costs[:, :1] - costs[:, 1:], 0)
    assert gains[0] <= expected[0] * (1 + 1e-9) and gains[1] == pytest.approx(expected[1])


@pytest.mark.parametrize("count", [5, 16, 21])
def test_a_part_of_the_rows_gives_every_gain_in_full(count):
    X = cases.blobs(np.random.default_rng(0), 3000, 70)
    costs = oracle.costs(X, X[: count + 1])
    with closing(CpuKernel(Block(X, METRICS["euclidean"], fraction=0.5))) as kernel:
        seeder = kernel.seeder()
        seeder.add(X, 0)
        gains = seeder.gains(X[1 : count + 1])
    np.testing.assert_allclose(gains, np.maximum(costs[:, :1] - costs[:, 1:], 0).sum(axis=0), rtol=1e-11)


def test_a_part_whose_rows_weigh_nothing_gains_nothing():
    X = cases.blobs(np.random.default_rng(0), 500, 70)
    with closing(CpuKernel(Block(X, METRICS["euclidean"], np.zeros(500), fraction=0.5))) as kernel:
        seeder = kernel.seeder()
        seeder.add(X, 0)
        assert seeder.mass() == 0 and seeder.gains(X[1:4]).tolist() == [0, 0, 0]


@pytest.mark.parametrize(("d", "k"), [(2, 60), (24, 60), (70, 60)])
def test_threads_and_kernels_pick_the_same_rows(d, k):
    X = cases.blobs(np.random.default_rng(0), 30_011, d)
    options = {"random_state": 0, "max_iter": 1, "refine": False}
    expected = kmeans(X, k, kernel="portable", **options)
    for threads in (1, 3):
        result = kmeans(X, k, kernel="tuned", n_threads=threads, **options)
        np.testing.assert_allclose(result.centers, expected.centers, rtol=1e-12)
        np.testing.assert_array_equal(result.labels, oracle.labels(X, result.centers))
