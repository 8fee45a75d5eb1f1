"""What the contract's small cases cannot reach: many tiles, far offsets, and how much the sieve saves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anymeans
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cuda import CudaKernel
from anymeans._kernels.portable import PortableKernel
from tests import oracle
from tests.kernels import cases

pytestmark = pytest.mark.usefixtures("interpreter")


def bound(X, metric="euclidean", weights=None, kind=CudaKernel):
    return kind(Block(X, METRICS[metric], weights))


def nearest(X, centers):
    return oracle.costs(X, centers, "euclidean").argmin(axis=1)


def test_ties_across_tiles_of_centres_go_to_the_lowest_index():
    rng = np.random.default_rng(0)
    X, centers = cases.ties(rng, 140, 2) / 2, cases.ties(rng, 300, 2)
    kernel = bound(X)
    kernel.assign(centers)
    table = oracle.costs(X, centers, "euclidean")
    assert_array_equal(kernel.labels(), table.argmin(axis=1))
    table[np.arange(len(X)), kernel.labels()] = np.inf
    assert_array_equal(kernel.runner_up()[0], table.argmin(axis=1))


@pytest.mark.parametrize("d", [2, 100])
def test_a_close_rival_is_seen_wherever_it_lies_in_the_grid(d):
    """Each pair of centres differs in one bit of its index, and is too close for float16 to tell apart."""
    firsts = np.array([6, 12, 18, 35, 45, 86, 23, 57])
    seconds = firsts ^ (1 << np.arange(8))
    centers = np.random.default_rng(d).normal(size=(200, d))
    centers[seconds] = centers[firsts] + 1e-9
    X = np.concatenate([centers[firsts] - 0.001, centers[firsts] + 0.001])
    assert_array_equal(bound(X).predict(centers), [*firsts, *seconds])


@pytest.mark.parametrize("d", [3, 16, 17, 40, 100, 200])
def test_each_width_decides_rows_beside_a_bisector(d):
    rng = np.random.default_rng(d)
    centers = rng.normal(size=(140, d)) + 5
    a = rng.integers(len(centers), size=64)
    b = np.argsort(oracle.costs(centers[a], centers, "euclidean"), axis=1)[:, 1]
    lean = rng.choice([-1, 1], size=(64, 1)) * 10.0 ** rng.uniform(-7, -2, size=(64, 1))
    X = (centers[a] + centers[b]) / 2 + lean * (centers[a] - centers[b])
    assert_array_equal(bound(X).predict(centers), nearest(X, centers))


@pytest.mark.parametrize(("d", "offset", "remote"), [(3, 0, 0), (128, 0, 0), (16, 1e9, 0), (16, 0, 1e30)])
def test_the_sieve_leaves_few_rows_to_recheck(interpreter, d, offset, remote):
    X = np.random.default_rng(1).normal(size=(512, d)) + offset
    centers = X[:60].copy()
    centers[0] += remote
    assert_array_equal(bound(X).predict(centers), nearest(X, centers))
    (size,) = (args[-1] for (program, _), args in interpreter.calls.items() if program.__name__ == "_settle")
    assert size[0] < 0.06 * len(X)


def test_the_order_in_which_programs_run_changes_no_bit(interpreter, monkeypatch):
    from anymeans._kernels.cuda import sieve

    monkeypatch.setattr(sieve, "SETTLERS", 1)  # each then takes several tiles of a list
    rng = np.random.default_rng(2)
    X, weights = cases.heavy_tails(rng, 300, 3), rng.random(300)
    tallies = []
    for interpreter.backwards, kind in ((False, CudaKernel), (True, CudaKernel), (False, PortableKernel)):
        kernel = bound(X, weights=weights, kind=kind)
        kernel.assign(X[:6])
        tallies.append(kernel.assign(X[6:12])[:5])
    for forwards, backwards, portable in zip(*tallies, strict=True):
        assert_array_equal(forwards, backwards)
        assert_allclose(forwards, portable, rtol=1e-12)


def test_offsets_past_32_bits():
    try:
        room = np.zeros(2**32 + 2**13, np.uint8)  # untouched pages take no memory
    except MemoryError:
        pytest.skip("no room to map 4 GB")
    for strides in ((2**29, 1), (1, 2**29)):
        X = np.lib.stride_tricks.as_strided(room, (9, 9), strides)
        X[...] = np.random.default_rng(3).integers(256, size=X.shape)
        kernel, centers = bound(X), X[:3].astype(float)
        assert_array_equal(kernel.assign(centers).sums.sum(axis=0), X.sum(axis=0))
        assert_array_equal(kernel.labels(), nearest(X, centers))


def test_cosine_sees_rows_whose_squares_are_out_of_range():
    X = cases.blobs(np.random.default_rng(4), 40, 3)
    centers = oracle.seen(X[:4], "cosine")
    far, near = bound(X * 2.0 ** np.resize([-1000, -400, 400, 1000], (40, 1)), "cosine"), bound(X, "cosine")
    assert_array_equal(far.assign(centers).sums, near.assign(centers).sums)


def test_rows_too_wide_for_the_sieve_are_compared_directly(interpreter, monkeypatch):
    from anymeans._kernels.cuda.halves import Copier

    monkeypatch.setattr(Copier, "WIDEST", 2)
    X = cases.mostly_zero(np.random.default_rng(5), 50, 3)
    centers = np.eye(3)
    assert_array_equal(bound(X, "cosine").predict(centers), oracle.costs(X, centers, "cosine").argmin(axis=1))
    assert "_sift" not in interpreter.launches


def test_seeding_over_several_runs_and_more_candidates_than_one_pass_takes():
    rng = np.random.default_rng(6)
    X, weights = cases.blobs(rng, 1100, 2), rng.integers(3, size=2200)[::2].astype(float)
    ours, portable = (bound(X, weights=weights, kind=kind).seeder() for kind in (CudaKernel, PortableKernel))
    fractions = np.array([0, *rng.random(20), np.nextafter(1, 0)])
    for seeder in (ours, portable):
        for row in range(4):
            seeder.add(X[:4], row)
    assert_allclose(ours.gains(X[10:28]), portable.gains(X[10:28]), rtol=1e-12)
    assert_allclose(ours.mass(), portable.mass(), rtol=1e-12)
    assert_array_equal(ours.draw(fractions), portable.draw(fractions))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_means_are_the_usual_update_or_are_left_to_it(dtype):
    X = cases.blobs(np.random.default_rng(8), 64, 37).astype(dtype)
    centers = (X[:30] + 0.1).astype(dtype)
    kernel = bound(X)
    tally = kernel.assign(centers)
    moved, shift = kernel.means(centers, tally)
    assert_array_equal(moved, (tally.sums / tally.weights[:, None]).astype(dtype), strict=True)
    assert_allclose(shift, np.sum((moved.astype(float) - centers) ** 2), rtol=1e-13)
    centers[29] = 1e3
    assert kernel.means(centers, kernel.assign(centers)) is None


def test_costs_that_cannot_be_summed_are_refused():
    with pytest.raises(ValueError, match="too large to sum"):
        bound(np.eye(3), "manhattan", np.full(3, 1e90)).assign(np.full((1, 3), 1e140))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_whole_fit_takes_the_portable_kernels_steps(monkeypatch, metric):
    X = np.round(cases.blobs(np.random.default_rng(7), 60, 4), 1)
    options = {"metric": metric, "random_state": 0, "refine": False}
    expected = anymeans.kmeans(X, 5, kernel="portable", **options)
    monkeypatch.setattr("anymeans._sources.array.bind", lambda block, _: CudaKernel(block))
    result = anymeans.kmeans(X, 5, **options)
    assert (result.kernel, result.n_iter) == ("tuned", expected.n_iter)
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.centers, expected.centers, rtol=1e-13)
