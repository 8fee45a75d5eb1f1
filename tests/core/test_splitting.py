import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, ward

from anymeans._core.splitting import merged


@given(st.integers(0, 999), st.integers(1, 11))
def test_merging_is_wards_method(seed, k):
    rng = np.random.default_rng(seed)
    centers, weights = rng.normal(1e4, 1, (12, 3)), rng.integers(1, 5, 12)
    rows = np.repeat(centers, weights, axis=0)
    labels = fcluster(ward(rows), k, "maxclust") - 1
    means = np.array([rows[labels == j].mean(axis=0) for j in range(k)])
    left, added = merged(centers, weights.astype(float), k)
    np.testing.assert_allclose(np.sort(left, axis=0), np.sort(means, axis=0), rtol=1e-12)
    assert added == pytest.approx(np.sum((rows - means[labels]) ** 2))
