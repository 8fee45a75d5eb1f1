"""Fast, exact k-means for NumPy, CuPy and any Array API array."""

# Once the main thread has ended, this can no longer be imported, nor then SciPy and Numba, which use it.
import concurrent.futures.thread as _  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import plot
    from ._choose_k import choose_k
    from ._estimators.full import KMeans
    from ._estimators.functions import k_means
    from ._estimators.minibatch import MiniBatchKMeans
    from ._functions import kmeans, kmeans_plusplus
    from ._result import Clustering, ConvergenceWarning
    from ._silhouette import silhouette_score
    from ._store import load

__version__ = "0.2.0"
__all__ = [
    "Clustering",
    "ConvergenceWarning",
    "KMeans",
    "MiniBatchKMeans",
    "choose_k",
    "k_means",
    "kmeans",
    "kmeans_plusplus",
    "load",
    "plot",
    "silhouette_score",
]

# Names load on first use, so that nobody waits for a library that they do not need.
_MODULES = {
    "Clustering": "._result",
    "ConvergenceWarning": "._result",
    "KMeans": "._estimators.full",
    "MiniBatchKMeans": "._estimators.minibatch",
    "choose_k": "._choose_k",
    "k_means": "._estimators.functions",
    "kmeans": "._functions",
    "kmeans_plusplus": "._functions",
    "load": "._store",
    "silhouette_score": "._silhouette",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(".plot", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
