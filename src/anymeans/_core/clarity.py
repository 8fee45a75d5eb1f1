"""Whether a clustering is any clearer than one of data with no clusters.

As in the gap statistic (Tibshirani, Walther and Hastie 2001), the yardstick is uniform noise with the data's
own principal axes, since nothing with a single mode falls into cleaner parts.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

import numpy as np

from .arrays import spans, to_host
from .contract import Source
from .lloyd import descend
from .seeding import plusplus_rows
from .stopping import Stopping
from .sweep import Sweep

Opener: TypeAlias = Callable[[np.ndarray, np.ndarray | None], AbstractContextManager[Source]]

_MOST_AXES = 32
_MOST_VALUES = 2**22
_TRIALS = 6


def clarity(sweep: Sweep, k: int, rng: np.random.Generator, open_rows: Opener) -> float:
    """How far the sweep's k clusters stand out from noise, in units of what chance can do: above 1 is clear.

    `open_rows(rows, weights)` opens NumPy rows as a Euclidean source.
    """
    source, stage = sweep.source, sweep.stages[k]
    if stage.exact:
        return math.inf
    count = max(256, min(max(1000, 50 * k), _MOST_VALUES // source.d))
    labels, pull = stage.labels[:count].astype(np.int64), sweep.pull[:count] / sweep.pull[:count].max()
    size = pull.sum() ** 2 / (pull @ pull)
    # The margin that noise stays within, measured for 1 to 100 columns and 10 to 3,000 rows.
    margin = 0.03 + 1.2 / math.sqrt(size) + 1.3 * k / size

    # Even a line, the likeliest shape to be cut up well, keeps 1 / k^2 of its variance. A cost far below that
    # shows groups that are remote, and perhaps too small to be in the sample.
    before, after = (source.metric.variance(float(s.costs.sum()), 1) for s in (sweep.stages[1], stage))
    if math.log(before / after / k**2) > 0.7 + 4 * margin:
        return math.inf
    if len(np.unique(labels)) < 2:
        return 0.0

    rows = to_host(source.rows(sweep.probe[:count]))
    mean = pull @ rows / pull.sum()
    rows = rows - mean
    axes = principal_axes(rows * np.sqrt(pull)[:, None], min(k + 1, _MOST_AXES, len(rows) - 1))
    points, offset = rows @ axes, mean @ axes
    on_sphere = source.metric.unit and points.shape[1] == source.d
    spreads = np.sqrt(pull @ points**2)
    if not spreads.any():
        return 0.0
    points, overlaps = points / spreads.max(), []
    own = _overlap(points, labels, pull)
    for trial in range(1, _TRIALS + 1):
        noise = _noise(rng, pull, spreads)
        noise = source.metric.view(noise + offset) if on_sphere else noise / spreads.max()
        with open_rows(noise, None if pull.min() == 1 else pull) as reference:
            descend(
                reference,
                reference.rows(plusplus_rows(reference, min(k, len(noise)), rng)),
                Stopping("cost", 1e-3),
            )
            overlaps.append(_overlap(noise, reference.labels(), pull))
        result = math.log(max(float(np.mean(overlaps)), 1e-9) / max(own, 1e-9)) / margin
        if abs(result - 1) * trial > 2:  # more trials would not change the answer
            break
    return result


def principal_axes(rows: np.ndarray, most: int) -> np.ndarray:
    """The leading principal axes, as columns, of centred rows that are in random order."""
    rows = rows / (np.abs(rows).max() or 1)
    if rows.shape[1] <= 256:
        axes = np.linalg.eigh(rows.T @ rows)[1]
    else:
        axes = rows[: 2 * most + 8].T  # a start for a few rounds of subspace iteration
        for _ in range(4):
            axes = rows.T @ np.linalg.qr(rows @ axes)[0]
        axes = np.linalg.qr(axes)[0]
        along = rows @ axes
        axes = axes @ np.linalg.eigh(along.T @ along)[1]
    return axes[:, ::-1][:, :most]


def _noise(rng: np.random.Generator, pull: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """A uniform box, bent just enough to have exactly these spreads and no correlations."""
    noise = rng.random((len(pull), len(spreads)))
    noise -= pull @ noise / pull.sum()
    values, axes = np.linalg.eigh(noise.T @ (noise * pull[:, None]))
    return noise @ ((axes / np.sqrt(np.maximum(values, 1e-12 * values[-1]))) @ axes.T * spreads)


def _overlap(points: np.ndarray, labels: np.ndarray, pull: np.ndarray) -> float:
    """The mean ratio of a row's distances to its nearest and second nearest cluster means."""
    weights = np.bincount(labels, pull)
    sums = np.stack([np.bincount(labels, pull * column) for column in points.T], axis=1)
    means = sums[weights > 0] / weights[weights > 0, None]
    if len(means) < 2:
        return 1.0
    total = 0.0
    for span in spans(len(points), 512):
        gaps = (
            np.vecdot(points[span], points[span])[:, None]
            + np.vecdot(means, means)
            - 2 * points[span] @ means.T
        )
        first, second = np.maximum(np.partition(gaps, 1, axis=1)[:, :2], 1e-15).T
        total += float(pull[span] @ np.sqrt(first / second))
    return total / float(pull.sum())
