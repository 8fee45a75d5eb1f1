"""`KMeans`."""

from collections.abc import Callable
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from .._core.lloyd import Step
from .._functions import run
from .._options import Options, one_of
from .base import CenterEstimator


class KMeans(CenterEstimator):
    """K-means as a scikit-learn estimator. `anymeans.kmeans` documents the parameters.

    `copy_x` and `algorithm` are accepted and have no effect: X is never changed, and the kernel chooses
    how to prune. `verbose` prints each iteration's cost. `random_state=None` is NumPy's global state.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn. Arrays are in X's library and on its device.
    cluster_sizes_, cluster_inertia_, converged_, history_, kernel_
        As in `Clustering`.

    Examples
    --------
    >>> model = KMeans(2, init=[[0, 0], [9, 0]]).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.predict([[8, 8]]).tolist(), model.inertia_
    ([1], 4.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        refine: bool | str = "auto",
        stop: str = "shift",
        sample_size: int | None = None,
        kernel: str = "auto",
        n_threads: int | None = None,
        callback: Callable[[Step], Any] | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.refine = refine
        self.stop = stop
        self.sample_size = sample_size
        self.kernel = kernel
        self.n_threads = n_threads
        self.callback = callback
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        one_of("algorithm", self.algorithm, ("lloyd", "elkan"))
        given = {
            name: getattr(self, name) for name in Options.__dataclass_fields__ if name != "sample_weight"
        }
        given |= {"random_state": self._seed(), "callback": self._report if self.verbose else self.callback}
        options = Options(sample_weight=sample_weight, **given)
        result = run(X, options, ConvergenceWarning)
        self._keep_columns(X, result.centers.shape[1])
        self._keep_labels(result)
        self.cluster_centers_, self.n_iter_, self.converged_ = result.centers, result.n_iter, result.converged
        self.history_, self.kernel_, self._n_init = result.history, result.kernel, options.restarts
        if self.verbose and result.converged:
            last = result.history[result.n_iter - 1]
            why = f"center shift {last.shift} within tolerance" if last.shift else "strict convergence"
            print(f"Converged at iteration {last.iteration - 1}: {why}.")
        return self

    def _report(self, step: Step) -> Any:
        if step.phase == "lloyd":
            if step.iteration == 1:
                print("Initialization complete")
            print(f"Iteration {step.iteration - 1}, inertia {step.cost}.")
        return self.callback and self.callback(step)
