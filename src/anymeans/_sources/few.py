"""Labels for a handful of rows, where opening a source would take most of the time.

Each function returns None for anything unusual, bad input included, and leaves that to the kernels.
"""

import math
from typing import Any

import array_api_compat as compat
import numpy as np

from .._core.arrays import Array
from .._core.metrics import Metric
from .._kernels import norms_and_dots
from .._kernels.portable.nearest import is_few
from .inputs import as_matrix, is_sparse
from .sharing import like, shared

_MOST = 64  # rows


def few_labels(X: Any, centers: Any, metric: Metric, choice: str = "auto") -> Array | None:
    if type(X) is type(centers) is np.ndarray:
        return _dense(X, centers, metric, choice)
    if compat.is_torch_array(X) and X.is_cpu and X.shape[:1] <= (_MOST,):
        rows, centers = shared(X), shared(centers)
        labels = _dense(rows, centers, metric, choice) if type(rows) is type(centers) is np.ndarray else None
        return None if labels is None else like(X, labels)
    if type(centers) is not np.ndarray:
        return None
    library = type(X).__module__.partition(".")[0]
    if library == "scipy" and X.format == "csr" and X.shape == (1, *centers.shape[1:]):
        return _sparse(X, centers, metric)
    if (type(X) is list or library in ("pandas", "polars")) and hasattr(X, "__len__") and len(X) <= _MOST:
        return None if is_sparse(X) else _dense(as_matrix(X), centers, metric, choice)
    return None


def _dense(X: np.ndarray, centers: np.ndarray, metric: Metric, choice: str) -> np.ndarray | None:
    if not (X.ndim == centers.ndim == 2 and X.size and centers.size and X.shape[1] == centers.shape[1]):
        return None
    if X.dtype.kind not in "fiu" or centers.dtype.kind not in "fiu":
        return None
    if not is_few(len(X), *centers.shape):
        near = _shortlist(X[0], None, centers, metric, choice) if len(X) == 1 else None
        if near is None or len(near) == 1:
            return near
        labels = _dense(X, centers[near], metric, choice) if is_few(1, len(near), X.shape[1]) else None
        return None if labels is None else near[labels]
    if metric.unit and not X.any(axis=1).all():
        return None
    with np.errstate(all="ignore"):
        rows = metric.view(np.asarray(X, np.float64, order="C"))
        gaps = metric.gap(rows[:, None], metric.view(np.asarray(centers, np.float64, order="C")))
    return gaps.argmin(1).astype(np.int32) if gaps.max() < math.inf else None


def _sparse(X: Any, centers: np.ndarray, metric: Metric) -> np.ndarray | None:
    columns = X.indices.tolist()
    if X.dtype.kind not in "biuf" or not 0 < len(set(columns)) == len(columns) == X.nnz:
        return None
    inside = min(columns) >= 0 and max(columns) < centers.shape[1]
    near = _shortlist(X.data, X.indices, centers, metric) if inside else None
    return near if near is not None and len(near) == 1 else None


def _shortlist(
    values: np.ndarray, columns: Any, centers: np.ndarray, metric: Metric, choice: str = "portable"
) -> np.ndarray | None:
    """The centres that may be nearest to one row, going by products in their own type."""
    if not metric.additive or centers.dtype.char not in "fd":
        return None
    error = (centers.shape[1] + 8) * float(np.finfo(centers.dtype).eps)
    with np.errstate(all="ignore"):
        values = values.astype(centers.dtype, copy=False)
        size = values @ values
        if columns is None:
            norms, dots = norms_and_dots(centers, values, choice)
        else:
            norms, dots = np.vecdot(centers, centers), centers[:, columns] @ values
        if not (1e-25 < size < 1e30 and norms.max() < 1e30 and (not metric.unit or norms.min() > 1e-25)):
            return None
        if metric.unit:
            dots, norms, size = dots / (np.sqrt(norms) * np.sqrt(size)), np.ones_like(norms), 1
        scores = norms * (1 - error) - 2 * dots
    best = scores.argmin()
    near = scores <= scores[best] + 2 * error * (size + norms[best])
    return near.nonzero()[0].astype(np.int32)
