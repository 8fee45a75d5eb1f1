"""Reading what is to be drawn: a fit's parts, and the rows of any source."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import to_host
from .._core.block import Block
from .._core.clarity import principal_axes
from .._core.contract import Kernel, Source
from .._core.metrics import METRICS
from .._kernels import Job
from .._options import request
from .._silhouette import as_codes
from .._sources import open_source
from ._style import names_for


def part(result: Any, *names: str) -> Any:
    """The first of these attributes that a `Clustering` or a fitted estimator has, or None."""
    if hasattr(result, "columns") or hasattr(result, "dtype"):  # labels, whose attributes may be their data
        return None
    return next((getattr(result, name) for name in names if hasattr(result, name)), None)


def metric_of(result: Any) -> str:
    metric = part(result, "metric")
    return metric if isinstance(metric, str) and metric in METRICS else "euclidean"


def as_fitted(X: Any, result: Any) -> Any:
    """X with the columns and scaling of a model that holds them."""
    features = part(result, "features")
    return X if features is None else features.prepare(X)


def opened(X: Any, metric: str = "euclidean") -> AbstractContextManager[Source]:
    return open_source(X, request(metric, Job("portable"), fitting=False))


@dataclass(frozen=True)
class Groups:
    """Each row's number from 0 to k - 1, with the groups' names and, if there are any, their centres."""

    codes: np.ndarray
    names: list[str]
    centers: np.ndarray | None

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))


def groups_of(result: Any, X: Any, n: int, names: Sequence[Any] | None, argument: str = "result") -> Groups:
    """From a `Clustering`, a fitted estimator or plain labels. A model with no labels predicts them."""
    centers, labels = part(result, "centers", "cluster_centers_"), part(result, "labels", "labels_")
    if labels is None and hasattr(result, "predict"):
        labels = result.predict(X)
    distinct, codes = as_codes(result if labels is None else labels, n, argument)
    if centers is None:
        return Groups(codes, names_for(names, distinct.tolist(), "cluster_names"), None)
    centers = to_host(centers).astype(np.float64)
    return Groups(distinct[codes], names_for(names, range(len(centers)), "cluster_names"), centers)


def column_names(X: Any, result: Any, d: int, given: Sequence[Any] | None) -> list[str]:
    known = getattr(part(result, "features"), "names", None) or getattr(X, "columns", None)
    defaults = list(known) if known is not None and len(known) == d else [f"column {j}" for j in range(d)]
    return names_for(given, defaults, "feature_names")


def host_rows(block: Block) -> Iterator[tuple[slice, Any]]:
    """Runs of validated rows as NumPy arrays, or as one SciPy matrix, with their places in X."""
    _ = block.peak
    if hasattr(block.X, "nnz"):
        from .._kernels.sparse.block import seen_rows

        yield slice(block.start, block.start + block.n), seen_rows(block.X, block.metric)
        return
    for span in block.spans(block.d):
        yield slice(block.start + span.start, block.start + span.stop), to_host(block.rows(span))


class Plane:
    """The rows on a plane: as they are with two columns, and along their principal axes with more."""

    def __init__(self, source: Source, names: list[str]) -> None:
        rng, self._d = np.random.default_rng(0), source.d
        self._mean, self._axes = np.zeros(source.d), np.eye(source.d, 2)
        self.titles = [*names, ""][:2]
        self.jittered = source.d == 1
        if source.d > 2:
            source.map(_peak)
            count = min(source.n, 10_000, max(256, 2**22 // source.d))
            rows = to_host(source.rows(rng.choice(source.n, count, replace=False)))
            self._mean = rows.mean(axis=0)
            rows = rows - self._mean
            axes = principal_axes(rows, 2)
            # An axis has no sign of its own, so fix one: the same data then gives the same picture.
            self._axes[:] = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], 0))
            shares = np.square(rows @ self._axes).sum(axis=0) / (np.vdot(rows, rows) or 1)
            self.titles = [
                f"principal axis {i} ({share:.0%} of variance)" for i, share in enumerate(shares, 1)
            ]
        self.points = np.concatenate(source.map(_project, self._mean, self._axes))
        if self.jittered:
            self.points[:, 1] = rng.uniform(-1, 1, source.n)

    def place(self, centers: np.ndarray) -> np.ndarray:
        if centers.shape[1] != self._d:
            raise ValueError(
                f"X has {self._d} features, but the centres have {centers.shape[1]}. Give the fit's X."
            )
        return (centers - self._mean) @ self._axes


def _peak(kernel: Kernel) -> float:
    return kernel.block.peak


def _project(kernel: Kernel, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.concatenate([rows @ axes for _, rows in host_rows(kernel.block)]) - mean @ axes
