"""Where an array lives, and the few operations that the Array API leaves out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np

from .amended import amended

type Array = Any


@dataclass(frozen=True)
class Place:
    """An array library and one of its devices."""

    xp: Any
    device: Any
    wide: Any  # float64, or float32 on a device without it
    index: Any

    @property
    def has_float64(self) -> bool:
        return bool(self.wide == self.xp.float64)

    def put(self, array: Array, dtype: Any = None) -> Array:
        """`array`, from any library, in this place. It may share memory with the argument."""
        xp = self.xp
        if xp is np:
            return np.asarray(to_host(array), dtype)
        if compat.is_array_api_obj(array) and namespace(array) is xp and compat.device(array) == self.device:
            return array if dtype is None else xp.astype(array, dtype, copy=False)
        # The copy is writable and has plain strides, which some libraries insist on.
        return xp.asarray(np.array(to_host(array), order="C"), dtype=dtype, device=self.device)

    def arange(self, stop: int, dtype: Any = None) -> Array:
        return self.xp.arange(stop, dtype=self.index if dtype is None else dtype, device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any = None) -> Array:
        shape = (shape,) if isinstance(shape, int) else shape
        return self.xp.full(shape, value, dtype=self.wide if dtype is None else dtype, device=self.device)


HOST = Place(np, "cpu", np.float64, np.int64)


def namespace(array: Array) -> Any:
    # NumPy conforms by itself, and the wrappers' overhead would show in small fits.
    if isinstance(array, np.ndarray):
        return np
    xp = compat.array_namespace(array)
    return amended(xp) if compat.is_cupy_array(array) else xp


def place_of(array: Array) -> Place:
    if isinstance(array, np.ndarray):
        return HOST
    xp, device = namespace(array), compat.device(array)
    dtypes = xp.__array_namespace_info__().dtypes(device=device)
    return Place(xp, device, dtypes.get("float64", xp.float32), dtypes.get("int64", xp.int32))


def to_host(array: Any) -> np.ndarray:
    """An array of any library, or a nested list, as a NumPy array. It may share memory."""
    if isinstance(array, np.ndarray):
        return array
    if compat.is_cupy_array(array):
        return array.get()
    if compat.is_torch_array(array):
        array = array.detach().cpu()
        return (array.float() if "bfloat16" in str(array.dtype) else array).numpy()
    if (
        hasattr(array, "__array_namespace__")
        and hasattr(array, "__dlpack__")
        and not compat.is_jax_array(array)
    ):
        return np.from_dlpack(array, device="cpu")
    return np.asarray(array)


def total(array: Array) -> float:
    """The sum of a vector. NumPy's `sum` takes a tenth of a small iteration to reach the same ufunc."""
    return float(np.add.reduce(array) if isinstance(array, np.ndarray) else namespace(array).sum(array))


def patch(array: Array, mask: Array, values: Array) -> Array:
    """`array[mask] = values`, in place where the library allows it. Use the result."""
    if isinstance(array, np.ndarray) or compat.is_writeable_array(array):
        array[mask] = values
        return array
    return array.at[mask].set(values)


def with_rows(array: Array, indices: Any, rows: Array) -> Array:
    """A copy of `array` with `rows` at the distinct host `indices`."""
    if isinstance(array, np.ndarray):
        return patch(array.copy(), indices, to_host(rows))
    place, size = place_of(array), array.shape[0]
    order = np.arange(size)
    order[indices] = size + np.arange(len(indices))
    return place.xp.take(place.xp.concat([array, place.put(rows, array.dtype)]), place.put(order), axis=0)


def joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


def gathered(count: int, runs: Iterable[tuple[slice, Array]]) -> Array:
    """The `count` rows that arrive in consecutive runs, held once and not twice."""
    whole = None
    for span, run in (runs := iter(runs)):
        if whole is None:
            if run.shape[0] == count or not compat.is_writeable_array(run):
                return joined([run, *(later for _, later in runs)])
            whole = namespace(run).empty((count, *run.shape[1:]), dtype=run.dtype, device=compat.device(run))
        whole[span, ...] = run
    return whole


def in_runs(table: Array, rows: Callable[[slice], Array]) -> Array:
    """`rows(span)` for all the rows of a table, joined. NumPy's temporaries then stay in its cache."""
    k, d = table.shape
    if k * d <= 2**15 or not isinstance(table, np.ndarray):
        return rows(slice(0, k))
    return gathered(k, ((span, rows(span)) for span in spans(k, 2**15 // d or 1)))


def spans(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
