"""Using fitted centres on new rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.contract import Source
from ._core.metrics import METRICS
from ._kernels import Job
from ._options import request
from ._sources import open_source
from ._sources.few import few_labels
from ._sources.inputs import as_centers


@dataclass
class Model:
    centers: Any
    metric: str = "euclidean"
    kernel: str = "auto"
    n_threads: int | None = None

    @contextmanager
    def _open(self, X: Any, weights: Any = None, **work: Any) -> Iterator[tuple[Source, Array]]:
        job = Job(self.kernel, np.shape(self.centers)[0], **work)
        with open_source(X, request(self.metric, job, weights, self.n_threads, fitting=False)) as source:
            yield source, as_centers(self.centers, source.d, source.home, "The centres")

    def predict(self, X: Any) -> Array:
        metric = METRICS.get(self.metric)
        if metric and (labels := few_labels(X, self.centers, metric, self.kernel)) is not None:
            return labels
        with self._open(X) as (source, centers):
            return source.predict(centers)

    def cost(self, X: Any, weights: Any = None) -> float:
        with self._open(X, weights, passes=2) as (source, centers):
            return source.cost(centers)

    def distances(self, X: Any) -> Array:
        with self._open(X, distances=True) as (source, centers):
            return source.distances(centers)
