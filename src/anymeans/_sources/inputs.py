"""Turning what callers pass into arrays, with clear refusals."""

import math
import sys
from typing import Any

import array_api_compat as compat
import numpy as np

from .._core.arrays import HOST, Array, Place, namespace, place_of
from .._core.block import BFLOAT16, refuse_value
from .sharing import detached


def is_sparse(X: Any) -> bool:
    """Whether X is a sparse matrix, or a pandas frame of sparse columns."""
    if hasattr(type(X), "tocsr"):
        return True
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(X, pandas.DataFrame) or not X.size:
        return False
    return all(isinstance(kind, pandas.SparseDtype) and kind.fill_value == 0 for kind in X.dtypes)


def as_matrix(X: Any, name: str = "X") -> Array:
    """A two-dimensional array of real numbers, uncopied wherever it is one already."""
    if isinstance(X, np.ndarray) or not compat.is_array_api_obj(X):
        X = _as_numpy(X, name)
    elif namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError(_COMPLEX.format(name=name))
    check_shape(tuple(X.shape), name)
    return detached(X)


_COMPLEX = "Complex data not supported. Give the real and imaginary parts of {name} as separate columns."


def _as_numpy(X: Any, name: str) -> np.ndarray:
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return X
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        place = tuple(np.argwhere(X.mask)[0].tolist())
        raise ValueError(f"{name} has a masked value at {place}. Drop that row or fill in the value.")
    if hasattr(type(X), "tocsr"):
        raise TypeError(f"{name} must be dense here. Pass {name}.toarray().")
    try:
        array = np.asarray(X)
        if (array.dtype == object or not hasattr(X, "isna")) and _has_times(X):
            raise ValueError("dates and durations have no unit to be measured in")
        if array.dtype == object:
            # pandas spells a missing value in several ways, and not all of them convert.
            array = (
                X.to_numpy(np.float64, na_value=np.nan) if hasattr(X, "isna") else array.astype(np.float64)
            )
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} must be a table of numbers with rows of equal length: {error}.{_culprits(X)}"
        ) from error
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return array.view(BFLOAT16)
    check_real(array.dtype, name)
    return array


def _has_times(X: Any) -> bool:
    """Whether X is a frame with dates or durations, which its library would turn into counts of ticks."""
    kinds = set(X.dtypes) if hasattr(type(X), "dtypes") and hasattr(type(X), "columns") else ()
    return any(str(kind).lower().startswith(("date", "time", "duration")) for kind in kinds)


def _culprits(X: Any) -> str:
    """A sentence that names a frame's columns that do not hold numbers."""
    kinds = {name: np.asarray(X[name]).dtype.kind for name in getattr(X, "columns", ())}
    names = [repr(name) for name, kind in kinds.items() if kind not in "biuf"]
    return f" Encode or leave out these columns: {', '.join(names)}." if names else ""


def check_real(dtype: np.dtype, name: str = "X") -> None:
    if dtype.kind == "c":
        raise ValueError(_COMPLEX.format(name=name))
    if dtype.kind not in "biuf" and dtype != BFLOAT16:
        raise ValueError(f"{name} must hold numbers, not {dtype}. Convert or leave out the other columns.")


def check_shape(shape: tuple[int, ...], name: str = "X") -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have two dimensions (rows, features), but its shape is {shape}. Reshape your data: "
            "reshape(-1, 1) for a single feature, reshape(1, -1) for a single row."
        )
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"{name} has 0 {what} (shape={shape}) while a minimum of 1 is required.")


def as_weights(weights: Any, n: int, place: Place, start: int = 0) -> Array | None:
    """One finite weight of at least zero for each of `n` rows, in `place`."""
    if weights is None:
        return None
    if (
        isinstance(weights, np.generic)
        or not compat.is_array_api_obj(weights)
        or isinstance(weights, np.ndarray)
    ):
        weights = _readable(_as_numpy(weights, "sample_weight"))
    weights = detached(weights)
    if weights.ndim == 0:
        weights = np.full(n, float(weights))
    if tuple(weights.shape) != (n,):
        raise ValueError(
            f"sample_weight.shape == {tuple(weights.shape)}, expected ({n},): one for each row of X."
        )
    weights, xp = place.put(weights, place.wide), place.xp
    valid = (weights >= 0) & (weights < 1e100 if place.has_float64 else weights < 1e20)
    if not xp.all(valid):
        row = int(xp.nonzero(~valid)[0][0])
        value = float(weights[row])
        remedy = (
            "Divide the weights by a constant"
            if 0 < value < math.inf
            else "Use finite weights of zero or more"
        )
        raise ValueError(
            f"sample_weight is {'NaN' if math.isnan(value) else value} at row {start + row}. {remedy}."
        )
    return weights


def _readable(array: Array) -> Array:
    """NumPy computes nothing in bfloat16, so small arrays of it are widened."""
    if isinstance(array, np.ndarray) and array.dtype == BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def check_some_weight(heaviest: float) -> None:
    if heaviest == 0:
        raise ValueError("sample_weight is zero for every row. Give at least one row a positive weight.")


def as_centers(centers: Any, n_features: int, home: Place, name: str) -> Array:
    """Given centres in `home`, in float32 if they are that already and otherwise in float64."""
    centers = _readable(as_matrix(centers.toarray() if hasattr(type(centers), "tocsr") else centers, name))
    if centers.shape[1] != n_features:
        raise ValueError(
            f"The shape of the initial centers {tuple(centers.shape)} does not match the number of features "
            f"of the data {n_features}. Give init one column for each column of X."
            if name == "init"
            else f"X has {n_features} features, but the model is expecting {centers.shape[1]} features."
        )
    narrow = centers.dtype == place_of(centers).xp.float32
    centers, xp = home.put(centers, home.xp.float32 if narrow else home.xp.float64), home.xp
    if not max(float(xp.max(centers)), -float(xp.min(centers))) < 1e145:
        values = HOST.put(centers, np.float64)
        row, column = np.argwhere(~(np.abs(values) < 1e145))[0].tolist()
        refuse_value(values[row, column], row, column, name)
    return np.ascontiguousarray(centers) if home is HOST else centers  # the layout orders NumPy's sums
