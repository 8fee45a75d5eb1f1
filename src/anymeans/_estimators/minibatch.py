"""`MiniBatchKMeans`."""

import math
import operator
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.arrays import Array
from .._core.contract import Kernel, Source
from .._core.lloyd import Descent, Step
from .._core.minibatch import TELLING, Memory, Schedule, learn, learn_from, start
from .._functions import warn_if_empty, warn_if_restarts_are_idle
from .._options import Options, generator, one_of, whole
from .._progress import watching
from .._result import clustering_of
from .._sources import Request, open_source
from .._sources.inputs import as_centers
from .base import CenterEstimator


class _Stream(NamedTuple):
    """What saves time from one `partial_fit` to the next. It changes no result."""

    parameters: tuple[Any, ...]
    request: Request
    spare: list[Any]


class MiniBatchKMeans(CenterEstimator):
    """K-means from small random batches, or from a stream through `partial_fit`.

    Parameters
    ----------
    n_clusters, init, random_state, verbose, kernel, n_threads, progress
        As in `KMeans`.
    max_iter : int
        The most passes over X, counted in rows drawn.
    batch_size : int
        Rows in each step of `fit`, which takes more and more steps at a time.
    compute_labels : bool
        Whether to end by labelling every row. If not, `inertia_` is estimated from the last batches.
    tol : float
        Stop once a step's summed squared movement is at most `tol` times X's mean variance per feature.
    max_no_improvement : int or None
        Stop once the centres' moves have not lowered the cost by a thousandth for this many steps.
    init_size : int, optional
        Rows to choose the starting centres from. By default three batches, or `3 * n_clusters` if too few.
    n_init : "auto" or int
        Starts to choose among. "auto" is one for k-means++, k-means|| and arrays, and otherwise three.
    reassignment_ratio : float
        A centre that has drawn less than this share of the busiest one's weight is moved to a costly row,
        unless its rows lie so far from the other centres that this would raise the cost.
    metric : "euclidean" or "cosine"
    refine : "auto", True, False or "thorough"
        Whether to refine the starting centres on the `init_size` rows. "auto" does, briefly, if those are at
        least 16 for each centre and at most a 16th of X, unless `init` is an array.
    callback : callable, optional
        Called each time `fit` moves the centres. `iteration` counts batches, and `cost` is an estimate.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_steps_, n_features_in_, feature_names_in_
        As in scikit-learn. Arrays are in X's library and on its device.
    cluster_sizes_, cluster_inertia_, converged_, history_, kernel_
        As in `Clustering`, with one record for each call of the callback.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0, 0], [9, 0]])
    >>> model.partial_fit([[0, 0], [9, 0]]).partial_fit([[0, 2], [9, 2]]).cluster_centers_.tolist()
    [[0.0, 1.0], [9.0, 1.0]]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        refine: bool | str = "auto",
        kernel: str = "auto",
        n_threads: int | None = None,
        callback: Callable[[Step], Any] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.refine = refine
        self.kernel = kernel
        self.n_threads = n_threads
        self.callback = callback
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        rng = generator(self._seed())
        self.__dict__.pop("_stream", None)
        options = self._options(sample_weight, rng)
        callback = self._report if self.verbose else self.callback
        passes = _PASSES if self.max_no_improvement is not None else max(_PASSES, options.max_iter)
        with open_source(X, _request(options, passes)) as source, watching(callback, self.progress) as watch:
            size = min(int(self.batch_size), source.n)
            centers, settled = self._start(source, options)
            schedule = Schedule(
                size,
                int(self.max_iter) * source.n // size,
                float(self.tol),
                self.max_no_improvement,
                float(self.reassignment_ratio),
                settled,
            )
            outcome = learn(source, centers, schedule, rng, watch)
            if self.compute_labels:
                warn_if_empty(source, _assigned(source, outcome.centers), ConvergenceWarning, stacklevel=3)
            else:
                source.map(_check_values)
            self._finish(source, outcome.centers, outcome.memory, rng, X)
            self.n_steps_ = outcome.steps
            self.n_iter_ = -(-self.n_steps_ * size // source.n)
        self.history_, self.converged_ = outcome.history, outcome.reason is not None
        if not self.compute_labels:
            self.inertia_ = outcome.cost
        if self.verbose and outcome.reason:
            print(f"Converged ({outcome.reason}) at step {self.n_steps_}/{schedule.steps}")
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all of X as the batch. The first call also chooses the starting centres."""
        state = self.__dict__
        fresh = "cluster_centers_" not in state
        rng = state.get("_rng") or generator(self._seed())
        stream = self._open_stream(rng)
        if not fresh:
            self._model(X)
        plain = stream.request
        request = Request(
            plain.metric, plain.job, sample_weight, plain.threads, spare=None if fresh else stream.spare
        )
        with open_source(X, request) as source:
            if fresh:
                centers = self._start(source, self._options(sample_weight, rng))[0]
            else:
                centers = as_centers(self.cluster_centers_, source.d, source.home, "The centres")
                if centers.dtype == source.home.xp.float64:  # a narrower batch must not round what was learnt
                    source.dtype = centers.dtype
                centers = source.home.xp.astype(centers, source.dtype, copy=False)
            counts = state.get("_counts")
            known = not fresh and counts is not None and len(counts) == centers.shape[0]
            memory = (
                Memory(state["_counts"], self._unchecked) if known else Memory(np.zeros(centers.shape[0]))
            )
            centers, memory = learn_from(source, centers, memory, float(self.reassignment_ratio), rng)
            self._finish(source, centers, memory, rng, X if fresh else None)
        self.n_steps_ = state.get("n_steps_", 0) + 1
        return self

    def _open_stream(self, rng: np.random.Generator) -> _Stream:
        """Checking the parameters takes as long as a small batch does, so it waits until one changes."""
        stream, parameters = self.__dict__.get("_stream"), _parameters(self)
        if stream is None or not all(map(operator.is_, parameters, stream.parameters)):
            stream = self._stream = _Stream(parameters, _request(self._options(None, rng), 1), [])
        return stream

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_stream"}

    def _options(self, sample_weight: Any, rng: np.random.Generator) -> Options:
        one_of("metric", self.metric, ("euclidean", "cosine"), " (medians cannot be learnt from batches)")
        one_of("compute_labels", self.compute_labels, (True, False))
        whole("batch_size", self.batch_size)
        for name, least in (("max_no_improvement", 0), ("init_size", 1)):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least, " or None")
        ratio = self.reassignment_ratio
        if not (isinstance(ratio, Real) and 0 <= float(ratio) < math.inf):
            raise ValueError(f"reassignment_ratio must be a finite number of at least 0, not {ratio!r}.")
        shared = {name: getattr(self, name) for name in _SHARED}
        return Options(**shared, sample_weight=sample_weight, random_state=rng)

    def _start(self, source: Source, options: Options) -> tuple[Array, int]:
        """The starting centres, and how many rows they were refined on."""
        k, plan = self.n_clusters, options.plan(source)
        size = 3 * min(self.batch_size, source.n) if self.init_size is None else self.init_size
        if size < k:
            if self.init_size is not None:
                message = f"init_size={size} should be larger than n_clusters={k}. Using 3 * n_clusters rows."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            size = 3 * k
        warn_if_restarts_are_idle(options)
        self._init_size = int(min(size, source.n))
        self._n_init = min(plan.restarts, 3) if self.n_init == "auto" else plan.restarts
        plan = replace(plan, restarts=self._n_init)
        breaths = None
        if self.refine == "auto":
            # A breath takes about as long as a pass over 16 such samples.
            breaths = min(2, source.n // (16 * size)) if size >= TELLING * k else 0
            plan = replace(plan, refine=plan.refine and breaths > 0)
        rows = source.n if options.starts_from_array and not plan.refine else size
        return start(source, plan, rows, breaths), self._init_size if plan.refine else 0

    def _finish(
        self, source: Source, centers: Array, memory: Memory, rng: np.random.Generator, named: Any
    ) -> None:
        """Keep what was learnt, and the columns of `named` if it is given."""
        result = clustering_of(source, _assigned(source, centers), named) if self.compute_labels else None
        if named is not None:
            self._keep_columns(named, source.d)
        self._keep_labels(result)
        self.cluster_centers_ = source.export(centers) if result is None else result.centers
        self.kernel_, self._rng = source.kernel_name, rng
        self._counts, self._unchecked = memory

    def _report(self, step: Step) -> Any:
        print(f"Minibatch step {step.iteration}: inertia, estimated from the batch: {step.cost}")
        return self.callback and self.callback(step)


_PASSES = 4  # over X, that a whole fit takes about as long as; the choice of kernel goes by it
_SHARED = (
    *("n_clusters", "metric", "init", "n_init", "refine", "max_iter", "tol"),
    *("kernel", "n_threads", "callback", "progress"),
)
_parameters = operator.attrgetter(
    *_SHARED, "compute_labels", "batch_size", "max_no_improvement", "init_size", "reassignment_ratio"
)


def _request(options: Options, passes: int) -> Request:
    request = options.request()
    return replace(request, job=replace(request.job, passes=passes))


def _assigned(source: Source, centers: Array) -> Descent:
    tally = source.assign(centers, final=True)
    cost = tally.cost
    return Descent(centers, tally, cost, (), converged=cost == 0, stopped=False)


def _check_values(kernel: Kernel) -> float:
    return kernel.block.peak
