import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.portable.sums import ExactSums
from tests import oracle
from tests.oracle import host


def sums_of(values, k, put=np.asarray):
    return ExactSums(Block(put(values), METRICS["euclidean"]), k, np.abs(values).max(axis=0))


@given(st.lists(st.floats(-1e200, 1e200), min_size=1, max_size=40))
def test_a_sum_is_rounded_once(numbers):
    values = np.array(numbers)[:, None]
    sums = sums_of(values, 1)
    sums.add(sums.limbs(values), np.zeros(len(values), np.int32))
    total = sums.rounded()[0, 0]
    assert abs(Fraction(total) - sum(map(Fraction, numbers))) <= Fraction(math.ulp(total)) * Fraction(
        501, 1000
    )


@pytest.mark.parametrize("k", [3, 150, 1100])
def test_rows_leave_a_sum_as_cleanly_as_they_enter(backend, k):
    rng, put = np.random.default_rng(k), backend.put
    values = rng.normal(size=(7000, 2)) * 10.0 ** rng.integers(-4, 9, (7000, 1))
    first, second = rng.integers(k, size=(2, len(values)), dtype=np.int32)
    sums, block = sums_of(values, k, put), Block(put(values), METRICS["euclidean"])

    def limbs_of(index):
        return sums.limbs(block.rows(index))

    sums.move(limbs_of, None, put(first), None)
    sums.move(limbs_of, put(np.flatnonzero(first != second)), put(second), put(first))
    assert_array_equal(host(sums.rounded()), oracle.totals(values, second, k))


def test_a_value_that_is_not_finite_is_refused_rather_than_cut_for_ever():
    with pytest.raises(ValueError, match="init"):
        sums_of(np.ones((2, 1)), 1).limbs(np.array([[1], [np.nan]]))
