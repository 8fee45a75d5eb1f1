"""`anymeans fit`."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

import anymeans
from anymeans import _store
from anymeans._extras import require
from anymeans._kernels import preload
from anymeans._result import Clustering, Features
from anymeans.cli import _labels, _summary, _write
from anymeans.cli._outputs import PICTURES, Outputs
from anymeans.cli._rows import Rows, gather
from anymeans.cli._terminal import count

_LARGE = 20_000_000  # Bytes of input that will need the tuned kernel, which can load while they are read.


def run(options: Namespace) -> None:
    with Outputs([options.input, options.weights, options.init]) as outputs:
        output = outputs.open("-o", options.output, _write.SUFFIXES)
        model = outputs.open("--model", options.model)
        picture = outputs.open("--plot", options.plot, PICTURES)
        start = _earlier_model(options)
        with ThreadPoolExecutor(1) as pool:
            if options.device == "cpu" and options.input.is_file() and options.input.stat().st_size > _LARGE:
                pool.submit(preload)
            rows = gather(options, start)
        _check_enough(rows, options.k)
        _write.check_fits(options.output, rows)

        features = start.features if start else _features(rows, scale=not options.no_scale)
        if options.missing:
            features = replace(features or Features(None, None, None), missing=tuple(options.missing))
        X = _labels.scaled(features, rows.X)
        result, choice = _cluster(X, rows.weights, options, start)
        result = replace(result, features=features)

        if output:
            _write.write(output, options.output, rows, result, X)
        if model:
            _store.write(result, model)
        if picture:
            require("anymeans.cli._pictures", "cli").segments(picture, options.plot.suffix, rows, result)
        summary = _summary.summarise(result, rows)
        summary |= {
            "n_iter": result.n_iter,
            "converged": result.converged,
            "kernel": result.kernel,
            "choice": choice,
        }
    _summary.report(summary, rows, options)


def _earlier_model(options: Namespace) -> Clustering | None:
    if options.init is None:
        return None
    start = _store.load(options.init)
    k, scaled = len(start.centers), start.features and start.features.scale is not None
    named = start.features and start.features.names
    clashes = {
        "-k": options.k not in (None, k),
        "--metric": options.metric not in (None, start.metric),
        "--no-scale": options.no_scale and scaled,
        "--columns": options.columns and named,
        "--exclude": options.exclude and named,
    }
    if option := next(filter(clashes.get, clashes), None):
        raise ValueError(
            f"--init keeps the model's {count(k, 'cluster')}, metric, columns and scaling. Drop {option}."
        )
    options.k, options.metric = k, start.metric
    return start


def _check_enough(rows: Rows, k: int | range | None) -> None:
    if not len(rows.X):
        raise ValueError("Every row has a missing value. Leave out the emptiest columns with --exclude.")
    if (least := k.start if isinstance(k, range) else k or 1) > len(rows.X):
        raise ValueError(
            f"{least:,} clusters need as many rows, and {len(rows.X):,} can be used. Give a smaller -k."
        )
    if rows.weights is not None and not rows.weights.any():
        raise ValueError("--weights: every weight is zero.")


def _features(rows: Rows, scale: bool) -> Features | None:
    if not rows.names:
        return None
    if not scale:
        return Features(tuple(rows.names), None, None)
    offsets, scales = [], []
    for column in rows.X.T:
        low, high = column.min(), column.max()
        # Dividing by a power of two is exact, and keeps the squares of extreme values in range.
        unit = 2.0 ** (int(np.frexp(max(-low, high))[1]) - 1)
        mean = np.average(column / unit, weights=rows.weights)
        spread = np.average((column / unit - mean) ** 2, weights=rows.weights) ** 0.5
        offsets.append(mean * unit)
        scales.append(spread * unit if low < high and spread > 1e-15 else unit)
    return Features(tuple(rows.names), np.array(offsets), np.array(scales))


def _cluster(
    X: np.ndarray, weights: np.ndarray | None, options: Namespace, start: Clustering | None
) -> tuple[Clustering, dict[str, Any] | None]:
    """The fit and, if k was chosen, the evidence for it."""
    placed, k, choice = _labels.on_device(X, options.device), options.k, None
    settings: dict[str, Any] = {
        "metric": options.metric or "euclidean",
        "sample_weight": weights,
        "random_state": options.seed,
        "n_threads": options.threads,
    }
    if start:
        return _labels.on_host(anymeans.kmeans(placed, k, init=start.centers, **settings)), None
    if isinstance(k, int):
        result = anymeans.kmeans(placed, k, **settings)
    else:
        found = anymeans.choose_k(placed, k and range(k.start, min(k.stop, len(X) + 1)), **settings)
        result, verdict = found.clustering, found.verdict
        if found.k == 1 and found.best_split and k and 1 not in k:
            result = anymeans.kmeans(
                placed, found.best_split, init=found.centers[found.best_split], **settings
            )
            verdict += f" Within the range asked for, k = {found.best_split} is used."
        elif found.k == 1 and found.best_split:
            verdict += f" To split the rows all the same, give -k {found.best_split}."
        scores = [
            {name: v if np.isfinite(v) else None for name, v in row._asdict().items()} for row in found.table
        ]
        choice = {"verdict": verdict, "scores": scores}
    return _labels.by_size(_labels.on_host(result), X, placed, weights, options.threads), choice
