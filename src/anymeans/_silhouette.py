"""The silhouette score."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from ._core.arrays import HOST, Place, to_host
from ._core.contract import Kernel, Source
from ._core.silhouette import Pairs, silhouettes
from ._kernels import CHOICES, Job
from ._kernels.portable.pairs import CosinePairs, PortablePairs
from ._options import generator, one_of, request, whole
from ._sources import open_source


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    kernel: str = "auto",
    n_threads: int | None = None,
) -> float:
    """How much nearer rows are to their own cluster than to the next, on average: from -1 to 1.

    It is scikit-learn's score, in bounded memory. The time grows with the square of the number of rows,
    except under "cosine".

    Parameters
    ----------
    X : (n, d) array
        Anything that `kmeans` takes.
    labels : (n,) array
        Numbers or text.
    metric : "euclidean", "cosine" or "manhattan"
    sample_size : int, optional
        Score this many random rows, among themselves. By default every row counts.
    random_state : None, int, Generator or RandomState
        For the sample. A number or a RandomState draws the rows that scikit-learn draws.
    kernel, n_threads
        As in `kmeans`.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [10], [11]], ["a", "a", "b", "b"]), 4)
    0.8997
    """
    return float(row_silhouettes(X, labels, metric, sample_size, random_state, kernel, n_threads)[1].mean())


def row_silhouettes(
    X: Any,
    labels: Any,
    metric: str,
    sample_size: int | None,
    random_state: Any,
    kernel: str = "auto",
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that were scored, and their silhouettes."""
    one_of("kernel", kernel, CHOICES)
    if sample_size is not None:
        whole("sample_size", sample_size, 3, " or None")
    rng = _sampler(random_state)
    with ExitStack() as stack:
        reading = request(metric, Job("portable"), None, n_threads, fitting=False)
        source = stack.enter_context(open_source(X, reading))
        codes, rows = as_codes(labels, source.n)[1], np.arange(source.n)
        if sample_size is not None and sample_size < source.n:
            rows = rng.permutation(source.n)[:sample_size]
            codes = np.unique(codes[rows], return_inverse=True)[1]
        k = int(codes.max()) + 1
        if not 1 < k < len(rows):
            remedy = "Draw a larger sample." if len(rows) < source.n else "Score a clustering with another k."
            raise ValueError(
                f"Number of labels is {k}. Valid values are 2 to n_samples - 1 (inclusive). {remedy}"
            )
        return rows, silhouettes(
            source, rows, codes, _pairs(source, len(rows), k, kernel, reading.threads, stack)
        )


def as_codes(labels: Any, n: int, name: str = "labels") -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's place among them."""
    values = to_host(labels)
    if values.shape != (n,):
        raise ValueError(f"{name} has shape {values.shape}, but X has {n} rows. Give one label for each row.")
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < n:  # counting beats sorting
        used = np.bincount(values.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(used), (np.cumsum(used) - 1)[values]
    try:
        distinct, codes = np.unique(values, return_inverse=True)
        missing = np.flatnonzero(values != values)
    except TypeError as error:
        raise ValueError(f"{name} must be all numbers or all text, with none missing: {error}.") from error
    if len(missing):
        raise ValueError(f"{name} is missing at row {missing[0]}. Drop that row or give it a label.")
    return distinct, codes


def _sampler(random_state: Any) -> np.random.Generator | np.random.RandomState:
    if isinstance(random_state, np.random.RandomState):
        return random_state
    rng = generator(random_state)
    seeded = isinstance(random_state, int | np.integer) and random_state < 2**32
    return np.random.RandomState(random_state) if seeded else rng


def _survey(kernel: Kernel) -> tuple[float, int | None]:
    """Validate the rows. Return their peak and, if they are sparse, the mean number of values in one."""
    block = kernel.block
    return block.peak, block.X.nnz // block.n + 1 if hasattr(block.X, "nnz") else None


def _place(kernel: Kernel) -> Place:
    return kernel.block.place


def _pairs(source: Source, n: int, k: int, kernel: str, threads: int | None, stack: ExitStack) -> Pairs:
    """The quickest way to add up distances. The sums differ in their last bits, so only shapes decide."""
    peaks, filled = zip(*source.map(_survey), strict=True)
    if 0 < max(peaks) < 1e-140:
        raise ValueError(
            f"The largest value in X is {max(peaks):.3g}, too small to square. Multiply X first."
        )
    metric, d = source.metric, source.d
    with source.subset(np.zeros(1, np.int64)) as row:
        place = row.map(_place)[0]
    if kernel == "tuned" and place is not HOST:
        raise ValueError('There is no tuned silhouette for this input. Use kernel="auto".')
    if filled[0] is not None:
        from ._kernels.sparse.pairs import SparsePairs

        return SparsePairs(metric, max(filled))
    if metric.unit:
        return CosinePairs(place, metric, d)
    # The compiler is worth waiting for once the portable way would take about half a second. Matrix products
    # win on wide rows, and tiny clusters would leave the vectors mostly empty.
    slow = n >= 20_000 and d <= 128 if metric.additive else n * n * d >= 10**9
    if place is HOST and (kernel == "tuned" or (kernel == "auto" and slow and n >= 8 * k)):
        from ._kernels.cpu.pairs import TunedPairs

        pairs = TunedPairs(metric, d, threads)
        stack.callback(pairs.close)
        return pairs
    return PortablePairs(place, metric, d)
