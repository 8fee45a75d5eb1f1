"""PyTorch and JAX arrays, where they are installed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anymeans
from anymeans import KMeans, MiniBatchKMeans, kmeans
from anymeans._sources.sharing import shared
from tests import oracle

# Whole numbers below 256 are the same in every floating-point type, bfloat16 included.
X = np.random.default_rng(0).integers(0, 40, (300, 4)) + 60 * np.repeat(np.eye(4, dtype=int)[:3], 100, axis=0)
START = X[[0, 100, 200]]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(params=["torch", "jax"])
def put(request):
    library = request.getfixturevalue(request.param)
    xp = library if request.param == "torch" else library.numpy
    return lambda array, dtype="float32": xp.asarray(np.array(array), dtype=getattr(xp, dtype))


def check(result, rows, dtype=np.float32):
    last = oracle.lloyd(X.astype(dtype), START)[-1]
    assert type(result.centers) is type(result.labels) is type(result.sizes) is type(rows)
    assert np.asarray(result.centers).dtype == dtype and np.asarray(result.labels).dtype == np.int32
    assert_allclose(np.asarray(result.centers), last.centers, rtol=1e-12)
    assert_array_equal(np.asarray(result.labels), last.labels)
    assert_allclose(result.inertia, last.cost)


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_results_come_back_in_the_same_library(put, dtype, kernel):
    rows = put(X, dtype)
    result = kmeans(
        rows, 3, init=put(START, dtype), sample_weight=put(np.ones(300), dtype), kernel=kernel, tol=0
    )
    assert result.kernel == kernel
    check(result, rows)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_memory_is_shared(put, dtype):
    rows = put(X, dtype)
    address = rows.data_ptr() if hasattr(rows, "data_ptr") else rows.unsafe_buffer_pointer()
    assert shared(rows).ctypes.data == address


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_estimators_follow_x(put, kind, dtype):
    rows = put(X, dtype)
    model = kind(3, random_state=0).fit(rows)
    centers = np.asarray(model.cluster_centers_)
    assert_array_equal(centers, kind(3, random_state=0).fit(X.astype(np.float32)).cluster_centers_)
    assert type(model.predict(rows)) is type(model.transform(rows)) is type(rows)
    assert_allclose(np.asarray(model.transform(rows)), oracle.distances(X, centers), rtol=1e-6)
    assert type(model.predict(X)) is np.ndarray
    copy = pickle.loads(pickle.dumps(model))
    assert type(copy.cluster_centers_) is np.ndarray
    assert_array_equal(np.asarray(copy.predict(rows)), oracle.labels(X, centers))


def test_seeding_and_sampling_hand_over_the_same_library(put):
    rows, seen = put(X), []
    kmeans(rows, 3, init=lambda X, k, random_state: seen.append(X) or X[:k], n_init=1, sample_size=50)
    assert type(seen[0]) is type(rows) and seen[0].shape == (50, 4)
    centers, picks = anymeans.kmeans_plusplus(rows, 3, random_state=0)
    assert type(centers) is type(picks) is type(rows)
    assert_array_equal(np.asarray(centers), X[np.asarray(picks)])


def test_bad_values_are_named(put):
    rows = X.astype(float)
    rows[5, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 2"):
        kmeans(put(rows, "bfloat16"), 3)
    with pytest.raises(ValueError, match="Complex"):
        kmeans(put(X, "complex64"), 3)


def test_a_device_whose_memory_cannot_be_shared(put, monkeypatch):
    monkeypatch.setattr("anymeans._sources.shared", lambda X: X)
    rows = put(X[::10], "bfloat16")
    if hasattr(rows, "requires_grad_"):
        rows.requires_grad_()
    result = kmeans(rows, 3, init=START, tol=0)
    assert result.kernel == "portable" and type(result.centers) is type(result.labels) is type(rows)
    assert_allclose(np.asarray(result.centers), oracle.lloyd(X[::10], START)[-1].centers, rtol=1e-6)


def test_tensors_that_require_gradients(torch):
    rows, start, weights = (torch.tensor(a * 1.0, requires_grad=True) for a in (X, START, np.ones(300)))
    result = kmeans(rows * 1, 3, init=start, sample_weight=weights, tol=0)
    check(result, rows, np.float64)
    assert not result.centers.requires_grad and rows.requires_grad


def test_tensors_of_odd_layouts_and_types(torch):
    rows = torch.tensor(X, dtype=torch.bfloat16)
    for odd in (rows.T.contiguous().T, rows.repeat_interleave(2, dim=1)[:, ::2], rows.float().to_sparse()):
        check(kmeans(odd, 3, init=START, tol=0), rows)
    check(kmeans(torch.tensor(X), 3, init=START, tol=0), rows, np.float64)
    coarse = rows.to(torch.float8_e4m3fn)
    assert torch.equal(kmeans(coarse, 3, init=START).centers, kmeans(coarse.float(), 3, init=START).centers)


def test_jax_centres_are_rounded_before_they_are_assigned_to(jax):
    rows = jax.numpy.asarray(X)
    check(kmeans(rows, 3, init=START, tol=0), rows)
    with jax.enable_x64():
        check(kmeans(jax.numpy.asarray(X), 3, init=START, tol=0), rows, np.float64)


def test_a_traced_array_is_refused(jax):
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda rows: kmeans(rows, 3).centers)(X)


def test_a_cuda_tensor_is_shared_with_cupy(torch, cupy):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    rows = torch.tensor(X, dtype=torch.float32, device="cuda", requires_grad=True)
    assert shared(rows).data.ptr == rows.data_ptr()
    result = kmeans(rows, 3, init=START, kernel="tuned", tol=0)
    assert result.centers.device == result.labels.device == rows.device
    assert_array_equal(result.labels.cpu(), oracle.lloyd(X.astype(np.float32), START)[-1].labels)
