"""One block of rows with its weights: what a kernel is bound to."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from .arrays import HOST, Array, Place, joined, place_of, spans
from .metrics import Metric

_MOST_RUNS = 8  # at once; each holds a few megabytes, and the GIL between its calls
# NumPy has no bfloat16, so shared tensors of that type are viewed as this record.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def center_dtype(dtype: Any, home: Place) -> Any:
    """The centres' type for rows of type `dtype`, from any library."""
    narrow = (
        (dtype.kind in "fV" and dtype.itemsize <= 4)
        if isinstance(dtype, np.dtype)
        else (str(dtype).endswith(("float16", "float32")))
    )
    return home.xp.float32 if narrow else home.xp.float64


@dataclass(eq=False)
class Block:
    """Rows `start` onward of the caller's X, unchanged and uncopied."""

    X: Array
    metric: Metric
    weights: Array | None = None  # validated, in `place.wide`
    start: int = 0
    threads: int | None = None  # None: a tuned kernel takes all that the process may use
    resident: bool = True  # False: on disk, so no copy may grow with the rows' width
    fitting: bool = True  # False: the centres are given, so they set the scale
    fraction: float = 1  # of X's rows, and so of any fixed allowance of memory

    def __post_init__(self) -> None:
        self.n, self.d = (int(size) for size in self.X.shape)

    @cached_property
    def place(self) -> Place:
        return place_of(self.X)

    @cached_property
    def home(self) -> Place:
        """Where centres and tallies live: beside the rows, if there is float64 there."""
        return self.place if self.place.has_float64 else HOST

    @cached_property
    def chunk(self) -> int:
        """How many values a temporary may hold: a cache's worth for NumPy, more where calls cost more."""
        return 2**17 if self.place is HOST else 2**20 + self.n * self.d // 64

    def spans(self, width: int, total: int | None = None, least: int = 1) -> Iterator[slice]:
        """Runs of rows small enough for temporaries of `width` values a row."""
        return spans(self.n if total is None else total, max(least, self.chunk // width))

    def by_runs[T](self, function: Callable[[slice], T]) -> Iterator[T]:
        """`function` of each of `spans(1)`, in order. On many NumPy rows, any `threads` share it."""
        threads = min(self.threads or 1, self.n // (2 * self.chunk), _MOST_RUNS)
        # A pool takes no work once the main thread has ended.
        if threads < 2 or self.place is not HOST or not threading.main_thread().is_alive():
            yield from map(function, self.spans(1))
            return
        with ThreadPoolExecutor(threads, "anymeans") as pool:
            yield from pool.map(function, self.spans(1))

    def raw(self, index: slice | Array) -> Array:
        """The rows at a slice or an index array, in the caller's own type."""
        if self.place is not HOST:
            return (
                self.X[index, ...] if isinstance(index, slice) else self.place.xp.take(self.X, index, axis=0)
            )
        # `take` is several times as quick on short rows, but would copy the whole of an awkward array.
        plain = isinstance(index, np.ndarray) and self.X.flags.c_contiguous and self.X.flags.aligned
        rows = self.X.take(index, axis=0) if plain else self.X[index]
        return (rows["bfloat16"].astype(np.uint32) << 16).view(np.float32) if rows.dtype == BFLOAT16 else rows

    def rows(self, index: slice | Array) -> Array:
        """The rows at `index`, widened, as the metric sees them."""
        return self.metric.view(self._widen(self.raw(index)))

    def run(self, span: slice) -> Array:
        """`rows(span)`, in the layout that makes `metric.gap` quickest without changing a bit of it."""
        if self.place is not HOST:
            return self.rows(span)
        return self._laid_out(span) if self._kept is None else self._kept[span]

    def _laid_out(self, span: slice) -> np.ndarray:
        # NumPy adds fewer than eight terms from left to right in any layout, and is slow on short rows.
        return np.asfortranarray(self.rows(span)) if self.d < 8 else self.rows(span)

    @cached_property
    def _kept(self) -> np.ndarray | None:
        return self._laid_out(slice(None)) if self.n * self.d <= self.chunk else None

    def see(self, centers: Array) -> Array:
        """Centres beside the rows, widened, as the metric sees them."""
        return self.metric.view(self._widen(self.place.put(centers, self.place.wide)))

    def _widen(self, rows: Array) -> Array:
        if self.place is HOST:
            return np.asarray(rows, np.float64, order="C")  # the layout fixes the order of NumPy's sums
        return self.place.xp.astype(rows, self.place.wide, copy=False)

    @cached_property
    def blank(self) -> Array | None:
        """Under cosine, a mask of the all-zero rows, if there are any."""
        if not self.metric.unit:
            return None
        xp = self.place.xp
        mask = ~joined([xp.any(self.raw(span), axis=1) for span in self.spans(self.d)])
        return mask if xp.any(mask) else None

    @cached_property
    def pull(self) -> Array | None:
        """The weights with which rows draw centres: none for a blank row. None means all ones."""
        if self.blank is None:
            return self.weights
        pull = self.place.xp.astype(~self.blank, self.place.wide)
        return pull if self.weights is None else pull * self.weights

    @cached_property
    def heaviest(self) -> float:
        return 1.0 if self.weights is None else float(self.place.xp.max(self.weights))

    def extent(self) -> tuple[Array, Array]:
        """The least and greatest value in each column, over the rows that pull."""
        xp = self.place.xp
        low, high = self.place.full(self.d, math.inf), self.place.full(self.d, -math.inf)
        for span in self.spans(self.d):
            rows = self.rows(span) if self.pull is None else self.rows(span)[self.pull[span] > 0]
            if rows.shape[0]:
                low, high = xp.minimum(low, xp.min(rows, axis=0)), xp.maximum(high, xp.max(rows, axis=0))
        return low, high

    @cached_property
    def peak(self) -> float:
        """The largest magnitude that the metric sees. Reading it validates the rows."""
        xp, peak = self.place.xp, 0.0
        for span in self.spans(self.d):
            rows = self.raw(span)
            if not xp.isdtype(rows.dtype, "real floating"):
                rows = self._widen(rows)
            low, high = float(xp.min(rows)), float(xp.max(rows))
            peak = max(peak, -low, high) if low <= high else math.inf
        self.check(peak)
        return 1.0 if self.metric.unit else peak

    @cached_property
    def ceiling(self) -> float:
        """The largest magnitude whose weighted squares can be summed."""
        top = 1e300 if self.place.has_float64 else 1e36
        return math.sqrt(top / (self.n * self.d * max(self.heaviest, 1.0)))

    def check(self, peak: float) -> None:
        """Refuse the rows if `peak`, their largest magnitude or NaN, is out of range."""
        if not math.isfinite(peak) or (peak > self.ceiling and not self.metric.unit):
            self._refuse()
        floor = (1e-140 if self.place.has_float64 else 1e-12) / math.sqrt(min(self.heaviest, 1.0) or 1.0)
        if 0 < peak < floor and self.fitting and not self.metric.unit:
            if self.heaviest < min(peak, 1.0) ** 2:
                raise ValueError(
                    f"The largest sample_weight is {self.heaviest:.3g}, so small that costs would vanish. "
                    "Multiply the weights by a constant first."
                )
            raise ValueError(
                f"The largest value in X is {peak:.3g}, too small to square. Multiply X by a constant first."
            )

    def _refuse(self) -> NoReturn:
        xp, ceiling = self.place.xp, math.inf if self.metric.unit else self.ceiling
        for span in self.spans(self.d):
            rows = self._widen(self.raw(span))
            at_row, at_column = xp.nonzero(~xp.isfinite(rows) | (xp.abs(rows) > ceiling))
            if at_row.shape[0]:
                row, column = int(at_row[0]), int(at_column[0])
                refuse_value(float(rows[row, column]), self.start + span.start + row, column)
        raise ValueError("X changed while it was being read. Leave it alone until the call returns.")


def refuse_value(value: float, row: int, column: int, name: str = "X") -> NoReturn:
    where = f"at row {row}, column {column}"
    if math.isfinite(value):
        raise ValueError(
            f"{name} holds {value:.3g} {where}, too large to square. Divide it by a constant first."
        )
    what = "NaN" if math.isnan(value) else "infinity"
    raise ValueError(f"{name} contains {what} {where}. Drop that row or fill in the value.")
