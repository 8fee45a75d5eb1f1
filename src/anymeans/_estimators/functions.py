"""`k_means`."""

from typing import Any

from .full import KMeans


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float = 1e-4,
    random_state: Any = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
) -> tuple[Any, ...]:
    """Fit `KMeans`, and return the centres, the labels, the inertia and, if asked, the iterations.

    The signature is scikit-learn's. `anymeans.kmeans` has more options and a fuller result.

    Examples
    --------
    >>> centers, labels, inertia = k_means([[0, 0], [0, 2], [9, 0], [9, 2]], 2, init=[[0, 0], [9, 0]])
    >>> centers.tolist(), labels.tolist(), inertia
    ([[0.0, 1.0], [9.0, 1.0]], [0, 0, 1, 1], 4.0)
    """
    model = KMeans(
        n_clusters,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        tol=tol,
        verbose=verbose,
        random_state=random_state,
        copy_x=copy_x,
        algorithm=algorithm,
    ).fit(X, sample_weight=sample_weight)
    found = model.cluster_centers_, model.labels_, model.inertia_
    return (*found, model.n_iter_) if return_n_iter else found
