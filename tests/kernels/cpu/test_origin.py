import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.origin import locate


@given(n=st.integers(1, 15), d=st.integers(1, 20), seed=st.integers(0, 100))
def test_the_origin_is_a_trimmed_mean(n, d, seed):
    X, origin = np.random.default_rng(seed).standard_cauchy((n, d)), np.zeros(24)
    peak, typical = locate(Block(X, METRICS["euclidean"]), origin)
    expected = trim_mean(X, ((n + 5) // 8 + 0.01) / n)
    np.testing.assert_allclose(origin, np.pad(expected, (0, 24 - d)), atol=1e-12)
    assert peak == np.abs(X).max()
    assert typical == np.sort(np.abs(X - origin[:d]).max(axis=1))[n // 2]
