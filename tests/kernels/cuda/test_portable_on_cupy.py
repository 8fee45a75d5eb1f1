"""The parts of the portable path that only CuPy takes, run on NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anymeans._core.amended import amended
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.portable.draws import Draws, run_totals


@pytest.mark.parametrize("d", [1, 7, 8, 127, 128])
def test_amended_sums_are_numpys(d):
    xp, a = amended(np), np.random.default_rng(d).random((3, 5, d))
    check = assert_array_equal if d < 8 else lambda *pair: assert_allclose(*pair, rtol=1e-14)
    for options in ({}, {"axis": 0}, {"axis": -1}, {"axis": 2, "keepdims": True}):
        check(xp.sum(a, **options), np.sum(a, **options))
    check(xp.vecdot(a, a[0]), np.sum(a * a[0], axis=-1))
    assert xp.sum(a > 0, axis=-1).tolist() == [[d] * 5] * 3


@pytest.mark.parametrize("n", [1, 511, 512, 1500])
def test_draws_find_the_first_row_past_each_fraction(n):
    rng = np.random.default_rng(n)
    gaps, weights = rng.integers(1, 9, size=n).astype(float), (rng.random(n) < 0.01).astype(float)
    weights[n // 2] = 1
    block = Block(np.zeros((n, 1)), METRICS["euclidean"], weights)
    draws, running = Draws(block, gaps, run_totals(block, gaps * weights)), np.cumsum(gaps * weights)
    fractions = np.array([0, np.nextafter(1, 0), *rng.random(50)])
    assert draws.total == running[-1]
    assert_array_equal(draws(fractions), np.searchsorted(running, fractions * running[-1], side="right"))
