"""Using fitted centres on new rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.contract import Source
from ._core.metrics import METRICS
from ._kernels import Job
from ._kernels.portable.nearest import is_few
from ._options import request
from ._sources import open_source
from ._sources.inputs import as_centers


@dataclass
class Model:
    centers: Any
    metric: str = "euclidean"
    kernel: str = "auto"
    n_threads: int | None = None

    @contextmanager
    def _open(self, X: Any, weights: Any = None) -> Iterator[tuple[Source, Array]]:
        job = Job(self.kernel, np.shape(self.centers)[0])
        with open_source(X, request(self.metric, job, weights, self.n_threads, fitting=False)) as source:
            yield source, as_centers(self.centers, source.d, source.home, "The centres")

    def predict(self, X: Any) -> Array:
        labels = self._predict_few(X)
        if labels is not None:
            return labels
        with self._open(X) as (source, centers):
            return source.predict(centers)

    def _predict_few(self, X: Any) -> np.ndarray | None:
        """Labels for a handful of plain rows, where opening a source would take most of the time."""
        centers, metric = self.centers, METRICS.get(self.metric)
        if not (type(X) is type(centers) is np.ndarray and X.ndim == centers.ndim == 2 and X.size and metric):
            return None
        if X.dtype.kind not in "fiu" or X.shape[1] != centers.shape[1] or not is_few(len(X), *centers.shape):
            return None
        if metric.unit and not X.any(axis=1).all():
            return None
        with np.errstate(all="ignore"):
            rows = metric.view(np.asarray(X, np.float64, order="C"))
            gaps = metric.gap(rows[:, None], metric.view(np.asarray(centers, np.float64, order="C")))
        return gaps.argmin(1).astype(np.int32) if gaps.max() < math.inf else None

    def cost(self, X: Any, weights: Any = None) -> float:
        with self._open(X, weights) as (source, centers):
            return float(source.home.xp.sum(source.assign(centers).costs))

    def distances(self, X: Any) -> Array:
        with self._open(X) as (source, centers):
            return source.distances(centers)
