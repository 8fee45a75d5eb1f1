"""What only a GPU can show. `.ci/gpu` runs these, and the class `TestSanitized` under compute-sanitizer."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anymeans
from tests import oracle
from tests.kernels import cases

each_kernel = pytest.mark.parametrize("kernel", ["portable", "tuned"])


def fit(X, k, kernel, **options):
    options = {"random_state": 0, "max_iter": 4, "refine": False} | options
    return anymeans.kmeans(X, k, kernel=kernel, **options)


def blobs(n, d, dtype="float32"):
    X = cases.blobs(np.random.default_rng(d), n, d)
    return (np.clip(10 * X + 128, 0, 255) if dtype == "uint8" else X).astype(dtype)


def assert_same_bits(a, b):
    assert a.history == b.history
    for field in ("labels", "centers", "cluster_inertia"):
        assert_array_equal(getattr(a, field).get(), getattr(b, field).get())


class TestSanitized:
    """Every program in every configuration, on ragged sizes, and small enough for the sanitizer."""

    @pytest.mark.parametrize(
        ("d", "dtype"), [(3, "uint8"), (17, "float64"), (33, "float16"), (100, "float32"), (131, "float32")]
    )
    @pytest.mark.parametrize("metric", oracle.METRICS)
    def test_the_steps_are_the_cpus(self, cupy, d, dtype, metric):
        X, weights = blobs(1031, d, dtype), np.random.default_rng(0).random(1031)
        k = 7 if metric == "manhattan" else 131
        expected = fit(X, k, "portable", metric=metric, sample_weight=weights)
        result = fit(cupy.asarray(X), k, "tuned", metric=metric, sample_weight=weights)
        assert_array_equal(result.labels.get(), expected.labels)
        assert_allclose(result.inertia, expected.inertia, rtol=1e-9)

    def test_refinement(self, cupy):
        X = cupy.asarray(blobs(301, 5))
        assert (
            fit(X, 9, "tuned", max_iter=300, refine=True).inertia <= fit(X, 9, "tuned", max_iter=300).inertia
        )


@each_kernel
@pytest.mark.parametrize(("d", "k"), [(3, 256), (128, 1000), (768, 200)])
def test_a_large_fit_has_the_cpus_labels_and_the_same_bits_each_time(cupy, kernel, d, k):
    X = blobs(100_003, d)
    first, second = (fit(cupy.asarray(X), k, kernel) for _ in range(2))
    assert_same_bits(first, second)
    assert_array_equal(first.labels.get(), fit(X, k, "auto").labels)


@pytest.mark.parametrize("d", [16, 128, 4096])
def test_the_tensor_cores_are_as_precise_as_the_sieve_assumes(cupy, d):
    """These values survive the float16 copy, so only the summing blurs the two nearest centres."""
    rng = np.random.default_rng(0)
    half = rng.integers(512, 1024, size=(20_000, d // 2)).astype(np.float32)
    X = np.concatenate([np.hstack([half, half[:, ::-1]]), np.zeros((30_000, d), np.float32)])
    X[:20_000, 0] += rng.integers(-1, 2, size=20_000)
    center = rng.integers(512, 1024, size=d).astype(np.float32)
    center[0] = center[-1] + 1
    model = anymeans.KMeans(2, kernel="tuned")
    model.cluster_centers_ = np.stack([center, center[::-1]])
    expected = np.where(X[:, 0] < X[:, -1], 1, 0)  # a mirror image decides the rest of the gap alike
    assert_array_equal(model.predict(cupy.asarray(X)).get(), expected)


@each_kernel
def test_work_is_queued_on_the_current_stream(cupy, kernel):
    X = cupy.asarray(blobs(50_000, 16))
    expected = fit(X, 20, kernel)
    late, busy = cupy.zeros_like(X), cupy.ones((4096, 4096))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(10):
            busy = busy @ busy / 4096
        late[...] = X  # any other stream would see zeros
        assert_same_bits(fit(late, 20, kernel), expected)


@each_kernel
def test_work_stays_on_the_arrays_device(cupy, kernel):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two devices")
    X = blobs(5000, 100)
    expected = fit(cupy.asarray(X), 20, kernel)
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X)
    result = fit(rows, 20, kernel)
    assert (result.labels.device.id, result.centers.device.id, cupy.cuda.Device().id) == (1, 1, 0)
    assert_same_bits(result, expected)


@each_kernel
@pytest.mark.parametrize(("n", "d"), [(4_000_000, 3), (500_000, 128)])
def test_memory_is_lean_and_goes_back_to_the_callers_pool(cupy, kernel, n, d):
    X, pool, peak = cupy.asarray(blobs(n, d)), cupy.cuda.MemoryPool(), 0

    def allocate(size):
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        fit(X, 100, kernel)
    gc.collect()
    assert 4 * n <= peak < 0.75 * X.nbytes + 32 * n + 64e6
    assert pool.used_bytes() == 0


@each_kernel
def test_running_out_of_memory_is_explained(cupy, kernel):
    X, pool = cupy.asarray(blobs(500_000, 16)), cupy.cuda.MemoryPool()
    pool.set_limit(size=2**20)
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError, match=r"ran out .* X\.get"):
        fit(X, 20, kernel)
    assert fit(X, 20, kernel).labels.shape == (500_000,)


@each_kernel
def test_more_than_2_to_the_31_values(cupy, kernel):
    n, d = 2**24 + 1001, 128
    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 5 * n * d:
        pytest.skip("needs 11 GB of device memory")
    X = cupy.zeros((n, d), cupy.uint8)
    X[-1001:] = 200
    result = fit(X, 2, kernel, init=np.full((2, d), [[10.0], [150.0]]))
    assert result.sizes.tolist() == [2**24, 1001]
    assert_array_equal(result.centers.get(), np.full((2, d), [[0], [200]]))
    assert bool(result.labels[-1001:].all())


def test_a_model_from_the_gpu_works_without_one(cupy):
    X = blobs(500, 4)
    model = anymeans.KMeans(5, random_state=0, kernel="tuned").fit(cupy.asarray(X))
    assert_array_equal(model.predict(X), model.labels_.get())
    script = (
        "import pickle, sys; sys.modules['cupy'] = sys.modules['triton'] = None; "
        "model, X = pickle.load(sys.stdin.buffer); assert (model.predict(X) == model.labels_).all()"
    )
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps((model, X)), check=True)


@pytest.mark.usefixtures("cupy")
def test_the_tuned_kernel_needs_no_pytorch():
    script = (
        "import sys; sys.modules['torch'] = None; import anymeans, cupy; "
        "assert anymeans.kmeans(cupy.eye(9), 9, kernel='tuned').inertia == 0"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
