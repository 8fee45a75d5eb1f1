"""What a fit returns."""

from __future__ import annotations

import os
import unicodedata
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np

from ._apply import Model
from ._core.arrays import Array, place_of, to_host
from ._core.contract import Source
from ._core.lloyd import Descent, Record
from ._sources.inputs import as_matrix


class ConvergenceWarning(UserWarning):
    """A fit ended with fewer clusters in use than were asked for."""


def loose_name(name: str) -> str:
    """A column name without the differences that people do not see or mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that a model was fitted on, and the scaling `(x - offset) / scale` that they were given."""

    names: tuple[str, ...] | None
    offset: np.ndarray | None
    scale: np.ndarray | None
    missing: tuple[str, ...] = ()  # what the command reads as "no value"

    @classmethod
    def of(cls, X: Any) -> Features | None:
        """A data frame's column names, if they tell its columns apart."""
        names = tuple(getattr(X, "columns", ()))
        distinct = names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        return cls(names, None, None) if distinct else None

    def prepare(self, X: Any) -> Any:
        if self.names is not None and hasattr(X, "columns"):
            exact = {str(column): column for column in X.columns}
            loose = {loose_name(name): column for name, column in exact.items()}
            found = {name: exact.get(name, loose.get(loose_name(name))) for name in self.names}
            if missing := [name for name, column in found.items() if column is None]:
                raise ValueError(f"X lacks columns that the model needs: {', '.join(map(repr, missing))}.")
            X = X[list(found.values())]
        if self.offset is None or self.scale is None:
            return X
        if hasattr(X, "__dask_graph__"):
            from ._sources.dask.inputs import as_rows

            X = as_rows(X)
        X = as_matrix(X)
        if X.shape[1] != len(self.scale):
            raise ValueError(f"X has {X.shape[1]} features, but the model is expecting {len(self.scale)}.")
        place = place_of(X)
        offset, scale = place.put(self.offset, place.wide), place.put(self.scale, place.wide)
        return (place.xp.astype(X, place.wide, copy=False) - offset) / scale


def host_state(state: dict[str, Any]) -> dict[str, Any]:
    """An object's attributes with every array as NumPy, so that its pickle opens anywhere."""
    return {
        name: to_host(value)
        if compat.is_array_api_obj(value) and not isinstance(value, np.generic)
        else value
        for name, value in state.items()
    }


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """The result of `kmeans`. Arrays are in X's library and on its device.

    Attributes
    ----------
    centers : (k, d) array
    labels : (n,) int32 array
        Each row's nearest centre. None in a model that was saved without them.
    inertia : float
        The weighted cost of all rows.
    sizes, cluster_inertia : (k,) arrays
        Each cluster's number of rows, and its share of `inertia`.
    n_iter : int
        Iterations of the winning restart's first descent.
    converged : bool
        False if `max_iter` or the callback ended that descent.
    history : tuple of records
        `iteration`, `phase`, `cost`, `shift` and `changed` for each of those iterations, then for each
        accepted refinement.
    kernel : str
        "portable" or "tuned".
    metric : str
    features : column names and scaling, or None
        A data frame's names, or what the `anymeans` command used. `predict` applies them.
    """

    centers: Array
    labels: Array
    inertia: float
    sizes: Array
    cluster_inertia: Array
    n_iter: int
    converged: bool
    history: tuple[Record, ...]
    kernel: str
    metric: str = "euclidean"
    features: Features | None = None

    def predict(self, X: Any) -> Array:
        """The nearest centre to each row of X, as int32 in X's library."""
        return Model(self.centers, self.metric).predict(
            X if self.features is None else self.features.prepare(X)
        )

    def save(self, path: str | os.PathLike[str], labels: bool = False) -> None:
        """Write the model to one `.npz` file that `anymeans.load` opens, with the labels if asked."""
        from ._store import save

        save(self, path, labels)

    def __getstate__(self) -> dict[str, Any]:
        return host_state(self.__dict__)

    def __repr__(self) -> str:
        k, d = self.centers.shape
        return (
            f"Clustering(k={k}, rows={int(to_host(self.sizes).sum())}, features={d}, metric={self.metric!r}, "
            f"inertia={self.inertia:.6g}, n_iter={self.n_iter}, converged={self.converged}, "
            f"kernel={self.kernel!r})"
        )


def clustering_of(source: Source, descent: Descent, X: Any) -> Clustering:
    xp = source.home.xp
    return Clustering(
        centers=source.export(descent.centers),
        labels=source.labels_for(descent.centers),
        inertia=descent.cost,
        sizes=source.export(xp.astype(descent.tally.counts, source.home.index)),
        cluster_inertia=source.export(xp.astype(descent.tally.costs, xp.float64)),
        n_iter=sum(record.phase == "lloyd" for record in descent.history),
        converged=descent.converged,
        history=descent.history,
        kernel=source.kernel_name,
        metric=source.metric.name,
        features=Features.of(X),
    )
