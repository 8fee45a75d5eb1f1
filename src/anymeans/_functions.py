"""The public functions."""

import warnings
from collections.abc import Callable
from typing import Any

from ._core.arrays import Array
from ._core.contract import Source
from ._core.fit import fit
from ._core.lloyd import Descent, Step
from ._core.seeding import plusplus_rows
from ._kernels import Job
from ._options import Options, check_rows_for, generator, request, whole
from ._progress import watching
from ._result import Clustering, ConvergenceWarning, clustering_of
from ._sources import open_source


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    metric: str = "euclidean",
    init: Any = "k-means++",
    n_init: int | str = "auto",
    refine: bool | str = "auto",
    max_iter: int = 300,
    stop: str = "shift",
    tol: float = 1e-4,
    sample_weight: Any = None,
    random_state: Any = None,
    sample_size: int | None = None,
    kernel: str = "auto",
    n_threads: int | None = None,
    callback: Callable[[Step], Any] | None = None,
    progress: bool | None = None,
) -> Clustering:
    """Cluster the rows of X.

    Parameters
    ----------
    X : (n, d) array
        NumPy, CuPy or any Array API array, a data frame, a sparse matrix, a memory map or a Dask
        collection. Its type selects the backend, and it is never changed.
    n_clusters : int
    metric : "euclidean", "cosine" or "manhattan"
        A row costs its squared distance, 1 - cos, or its summed absolute differences.
    init : "k-means++", "random", "box", "k-means||", an array or a callable
        A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : "auto" or int
        Restarts. "auto" is one for k-means++, k-means|| and arrays, and otherwise ten.
    refine : "auto", True, False or "thorough"
        Whether to move badly placed centres once Lloyd has converged. "auto" does unless `init` is an array.
    max_iter : int
        The most iterations in each descent.
    stop, tol : "shift" or "cost", float
        "shift" ends a descent when the centres' summed squared movement is at most `tol` times the mean
        within-cluster variance per feature; "cost" when the cost falls by at most that fraction.
        `tol=0` waits until no label changes.
    sample_weight : (n,) array, optional
    random_state : None, int, Generator or RandomState
        A seed means the same on every backend. None is fresh entropy.
    sample_size : int, optional
        Fit the centres on this many random rows. Labels and cost still cover every row.
    kernel : "auto", "portable" or "tuned"
    n_threads : int, optional
        For the tuned CPU kernel. By default, the cores that this process may use.
    callback : callable, optional
        Called with each iteration's step. Returning True stops the fit.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook after two seconds.

    Examples
    --------
    >>> result = kmeans([[0, 0], [0, 2], [9, 0], [9, 2]], 2, init=[[0, 0], [9, 0]])
    >>> result.centers.tolist(), result.labels.tolist(), result.inertia
    ([[0.0, 1.0], [9.0, 1.0]], [0, 0, 1, 1], 4.0)
    """
    options = Options(**{name: value for name, value in locals().items() if name != "X"})
    return run(X, options, ConvergenceWarning)


def run(X: Any, options: Options, warning: type[Warning]) -> Clustering:
    """The fit behind both `kmeans` and `KMeans.fit`."""
    warn_if_restarts_are_idle(options)
    with open_source(X, options.request()) as source, watching(options.callback, options.progress) as watch:
        descent = fit(source, options.plan(source, draws=options.draws), watch)
        warn_if_empty(source, descent, warning)
        return clustering_of(source, descent, X)


def warn_if_restarts_are_idle(options: Options) -> None:
    if options.starts_from_array and options.n_init not in ("auto", 1):
        message = "Explicit initial center position passed: performing only one init, as all would end alike."
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def warn_if_empty(source: Source, descent: Descent, warning: type[Warning], stacklevel: int = 4) -> None:
    k = descent.centers.shape[0]
    used = int(source.home.xp.count_nonzero(descent.tally.weights))
    if used < k:
        cause = (
            "Possibly due to duplicate points in X. Ask for fewer clusters."
            if descent.converged
            else "The fit ended before the empty ones were refilled. Allow it more iterations."
        )
        message = f"Number of distinct clusters ({used}) found smaller than n_clusters ({k}). {cause}"
        warnings.warn(message, warning, stacklevel=stacklevel)


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Array]:
    """Pick starting centres by greedy k-means++, and return them with their row numbers.

    The signature is scikit-learn's. `x_squared_norms` is checked for length and otherwise not needed.
    `n_local_trials` candidates compete for each centre, `2 + log(n_clusters)` by default.

    Examples
    --------
    >>> centers, rows = kmeans_plusplus([[0.0], [0.0], [5.0], [5.0]], 2, random_state=0)
    >>> sorted(centers.tolist())
    [[0.0], [5.0]]
    """
    k = whole("n_clusters", n_clusters)
    trials = None if n_local_trials is None else whole("n_local_trials", n_local_trials, 1, " or None")
    with open_source(X, request("euclidean", Job("auto", 8, 3 * k), sample_weight, fitting=True)) as source:
        check_rows_for(k, source)
        if x_squared_norms is not None and len(x_squared_norms) != source.n:
            raise ValueError(
                f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length of "
                f"n_samples {source.n}. It can be left out."
            )
        rows = plusplus_rows(source, k, generator(random_state), trials)
        centers = source.metric.project(source.rows(rows), source.dtype)
        return source.export(centers), source.export(source.home.put(rows))
