"""The same source on processors with fewer instructions. Each case compiles afresh."""

import platform

import pytest

from tests.fresh import in_fresh_process

AVX2 = "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2"


def fits():
    from contextlib import closing

    import numpy as np

    from anymeans import KMeans, kmeans
    from anymeans._core.block import Block
    from anymeans._core.metrics import METRICS
    from anymeans._kernels.cpu import processor
    from anymeans._kernels.cpu.kernel import CpuKernel

    rng, same = np.random.default_rng(0), []
    for d, k, dtype, metric in (
        (2, 21, "f4", "cosine"),
        (3, 21, "f2", "euclidean"),
        (70, 60, "f4", "cosine"),
        (9, 40, "f4", "euclidean"),
        (5, 7, "f4", "manhattan"),
    ):
        X = rng.normal(size=(4901, d)).astype(dtype)
        options = {"metric": metric, "random_state": 0, "max_iter": 4, "refine": False}
        a, b = (kmeans(X, k, kernel=kernel, **options) for kernel in ("portable", "tuned"))
        same.append(a.history == b.history and bool((a.labels == b.labels).all()))
    model = KMeans(k, random_state=0, refine=False).fit(X)
    same.append(model.set_params(kernel="portable").score(X) == model.set_params(kernel="tuned").score(X))
    with closing(CpuKernel(Block(X, METRICS["euclidean"]))) as kernel:
        same.append(np.allclose(kernel.distances(X[:37], "f8"), np.linalg.norm(X[:, None] - X[:37], axis=2)))
    return processor.LANES, same


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("cpu", "features", "lanes"),
    [("haswell", AVX2, 8), ("alderlake", f"{AVX2},+avxvnni", 8), ("x86-64", "+sse2", 4)],
    ids=["avx2", "avx-vnni", "sse2"],
)
def test_narrower_processors_give_the_same_bits(cpu, features, lanes):
    """With four lanes there are no x86 intrinsics: this is the code that NEON runs."""
    from llvmlite.binding import get_host_cpu_features

    if lacking := [name for name in features.split(",") if not get_host_cpu_features().get(name[1:])]:
        pytest.skip(f"this processor lacks {lacking}")
    assert in_fresh_process(fits, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features) == [lanes, [True] * 7]
