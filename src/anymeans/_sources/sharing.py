"""Lending the memory of PyTorch and JAX arrays to NumPy or CuPy, whose kernels are the tuned ones."""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import array_api_compat as compat
import numpy as np

from .._core.arrays import Array, namespace
from .._core.block import BFLOAT16


def shared(X: Any) -> Any:
    """A NumPy, SciPy or CuPy view of a tensor, where one can be had. Anything else stays as it is."""
    if compat.is_torch_array(X):
        return _from_torch(X.detach())
    if compat.is_jax_array(X):
        return _from_jax(X)
    return X


def detached(array: Array) -> Array:
    """The array, with no gradient to be recorded for what is computed from it."""
    return array.detach() if compat.is_torch_array(array) else array


def like(data: Any, array: Array) -> Array:
    """A result that was computed on a view of `data`, in the library of `data` and on its device."""
    if type(data) is np.ndarray:
        return array
    if compat.is_torch_array(data):
        if compat.is_torch_array(array):
            return array
        torch = import_module("torch")
        return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)
    if compat.is_jax_array(data) and not compat.is_jax_array(array):
        jax = import_module("jax")
        if isinstance(array, np.ndarray):
            return jax.device_put(array, _first_device(data))
        return jax.dlpack.from_dlpack(array)
    return array


def lacks_float64(data: Any) -> bool:
    """Whether `like` would round float64 results, as JAX does unless it is told otherwise."""
    return compat.is_jax_array(data) and "float64" not in namespace(data).__array_namespace_info__().dtypes()


def _from_torch(X: Any) -> Any:
    torch = import_module("torch")
    if X.layout != torch.strided:
        return _from_sparse_torch(X)
    if X.dtype.is_floating_point and X.dtype.itemsize == 1:
        X = X.to(torch.bfloat16)  # holds every 8-bit float, which no kernel reads
    X = X.resolve_conj().resolve_neg()
    if X.is_cpu:
        return X.view(torch.uint16).numpy().view(BFLOAT16) if X.dtype == torch.bfloat16 else X.numpy()
    return _to_cupy(X) if X.is_cuda else X


def _from_sparse_torch(X: Any) -> Any:
    if not X.is_cpu or X.ndim != 2 or X.dense_dim():
        raise ValueError(
            f"A sparse tensor must be a matrix on the CPU, not of shape {tuple(X.shape)} on {X.device}. "
            "Use its .cpu() or .to_dense()."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        X = X.to_sparse_csr()
    values = X.values() if X.dtype.itemsize > 2 or not X.is_floating_point() else X.values().float()
    parts = (values.numpy(), X.col_indices().numpy(), X.crow_indices().numpy())
    return import_module("scipy.sparse").csr_array(parts, tuple(X.shape))


def _from_jax(X: Any) -> Any:
    if isinstance(X, import_module("jax").core.Tracer):
        raise TypeError("k-means cannot be traced. Call it outside jit, grad and vmap.")
    device = _first_device(X)
    if device.platform == "cpu":
        return np.asarray(X)
    X = import_module("jax").device_put(X, device)  # gathers an array that is spread over several
    return _to_cupy(X) if device.platform == "gpu" else X


def _first_device(X: Any) -> Any:
    return min(X.devices(), key=lambda device: device.id)


def _to_cupy(X: Any) -> Any:
    # The CUDA kernel does not read bfloat16, and widening it would copy X.
    return import_module("cupy").from_dlpack(X) if _has_cupy() and "bfloat16" not in str(X.dtype) else X


@cache
def _has_cupy() -> bool:
    return find_spec("cupy") is not None and bool(import_module("cupy").is_available())
