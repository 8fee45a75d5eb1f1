import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.portable.medians import cluster_medians


@pytest.mark.parametrize("weighted", [False, True])
def test_a_cluster_too_large_to_sort_at_once(weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 45)).astype(np.float32)
    labels = (rng.random(len(X)) < 0.1).astype(np.int32)
    repeats = rng.integers(0, 3, len(X)) if weighted else np.ones(len(X), int)
    block = Block(X, METRICS["manhattan"], repeats.astype(float) if weighted else None)
    rows, owners = X.astype(float).repeat(repeats, axis=0), labels.repeat(repeats)
    expected = [np.median(rows[owners == j], axis=0) for j in (0, 1)]
    assert_array_equal(cluster_medians(block, labels, 3)[:2], expected)
