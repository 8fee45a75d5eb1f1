import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans._core.counting import counted_medians
from anymeans._kernels import Job
from anymeans._options import request
from anymeans._sources import open_source
from tests import oracle

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "few values": lambda rng, shape: rng.integers(3, size=shape).astype(np.uint8),
    "signed zeros": lambda rng, shape: rng.choice([-0.0, 0.0, 5e-324, -5e-324, 1], shape),
    "every scale": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-100, 100, shape),
    "neighbours": lambda rng, shape: 1e9 + np.spacing(1e9) * rng.integers(40, size=shape),
    "float32": lambda rng, shape: rng.standard_cauchy(shape).astype(np.float32),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "whole": lambda rng, n: np.append(1, rng.integers(3, size=n - 1)).astype(float),
    "tenths": lambda rng, n: np.full(n, 0.1),
    "uneven": lambda rng, n: rng.lognormal(0, 3, n),
}


def check(X, k, weights, put=np.asarray, kernel="portable"):
    """Compare with the oracle, and return the number of passes."""
    with open_source(put(X), request("manhattan", Job(kernel, k), weights, fitting=False)) as source:
        centers = source.home.put(np.resize(X, (k, X.shape[1])), source.dtype)
        tally, passes, plain = source.assign(centers), [], source.reduce
        source.reduce = lambda *args: passes.append(1) or plain(*args)
        medians, labels = oracle.host(counted_medians(source, centers, tally)), oracle.host(source.labels())
    assert np.isfinite(medians).all()
    for j in np.flatnonzero(oracle.host(tally.weights)):
        own = labels == j
        np.testing.assert_array_equal(
            medians[j], oracle.median(X[own], None if weights is None else weights[own])
        )
    return len(passes)


@settings(max_examples=100)
@given(
    kind=st.sampled_from(list(KINDS)),
    weighting=st.sampled_from(list(WEIGHTS)),
    n=st.integers(1, 200),
    k=st.integers(1, 5),
    seed=st.integers(0, 999),
)
def test_medians_are_exact(kind, weighting, n, k, seed):
    rng = np.random.default_rng(seed)
    check(KINDS[kind](rng, (n, 3)), k, WEIGHTS[weighting](rng, n))


@pytest.mark.parametrize("weighting", ["none", "whole"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_backend(backend, kind, weighting):
    rng = np.random.default_rng(0)
    check(KINDS[kind](rng, (150, 3)), 4, WEIGHTS[weighting](rng, 150), backend.put, backend.kernel)


@pytest.mark.parametrize(("kind", "most"), [("normal", 4), ("few values", 2)])
def test_a_few_passes_are_enough(kind, most):
    assert check(KINDS[kind](np.random.default_rng(0), (100_000, 4)), 3, None) <= most
