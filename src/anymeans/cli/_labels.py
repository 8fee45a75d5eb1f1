"""Giving rows their clusters and distances."""

from dataclasses import replace
from typing import Any

import numpy as np

from anymeans._apply import Model
from anymeans._core.arrays import spans, to_host
from anymeans._core.metrics import METRICS
from anymeans._extras import require
from anymeans._result import Clustering, Features


def on_device(X: np.ndarray, device: str) -> Any:
    if device == "cpu":
        return X
    cupy = require("cupy", "cuda12")
    if not cupy.is_available():
        raise ValueError("--device cuda: CuPy finds no GPU. Check the driver, or leave the option out.")
    return cupy.asarray(X)


def blocks(X: np.ndarray) -> list[slice]:
    """Runs of rows that fit in the cache."""
    return list(spans(len(X), max(1, 2**16 // X.shape[1])))


def scaled(features: Features | None, X: np.ndarray) -> np.ndarray:
    """The rows as the model sees them, with no temporary copy of them all."""
    if features is None or features.scale is None:
        return X
    result = np.empty(X.shape)
    for part in blocks(X):
        result[part] = features.prepare(X[part])
    return result


def assign(model: Clustering, X: Any, threads: int | None = None) -> np.ndarray:
    """The labels of rows that are scaled already."""
    return to_host(Model(model.centers, model.metric, n_threads=threads).predict(X))


def gaps(model: Clustering, X: np.ndarray) -> np.ndarray:
    """The metric's measure from each row to its own centre."""
    metric, result = METRICS[model.metric], np.empty(len(X))
    centers = metric.view(model.centers.astype(float))
    for part in blocks(X):
        rows = np.asarray(X[part], float)
        result[part] = metric.gap(metric.view(rows), centers[model.labels[part]])
        if metric.unit:
            result[part][~rows.any(axis=1)] = 1 / metric.cost_factor
    return result


def distances(model: Clustering, X: np.ndarray) -> np.ndarray:
    return METRICS[model.metric].distance(gaps(model, X))


def relabelled(
    model: Clustering, labels: np.ndarray, X: np.ndarray, weights: np.ndarray | None = None
) -> Clustering:
    """The model with these labels, and the sizes and costs that go with them."""
    model, k = replace(model, labels=labels), len(model.centers)
    costs = gaps(model, X) * METRICS[model.metric].cost_factor * (1 if weights is None else weights)
    costs = np.bincount(labels, costs, k)
    return replace(
        model, sizes=np.bincount(labels, minlength=k), cluster_inertia=costs, inertia=float(costs.sum())
    )


def on_host(model: Clustering) -> Clustering:
    arrays = ("centers", "labels", "sizes", "cluster_inertia")
    return replace(model, **{name: to_host(getattr(model, name)) for name in arrays})  # type: ignore[arg-type]


def by_size(
    model: Clustering, X: np.ndarray, placed: Any, weights: np.ndarray | None, threads: int | None
) -> Clustering:
    """Number the clusters from the largest down. `placed` is X on its device."""
    for _ in range(len(model.centers)):
        order = np.lexsort((model.centers[:, 0], -model.sizes))
        if (np.diff(order) > 0).all():
            break
        model = replace(
            model,
            centers=model.centers[order],
            sizes=model.sizes[order],
            cluster_inertia=model.cluster_inertia[order],
            labels=np.argsort(order).astype(np.int32)[model.labels],
        )
        # A row as near to two centres belongs to the lower number, so new numbers can move it.
        if not np.array_equal(labels := assign(model, placed, threads), model.labels):
            model = relabelled(model, labels, X, weights)
    return model
