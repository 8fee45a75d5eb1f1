"""Whether a clustering is any clearer than one of data with no clusters.

As in the gap statistic (Tibshirani, Walther and Hastie 2001), the yardstick is noise with the data's own
principal axes. Uniform noise usually falls into the cleanest parts, but a long Gaussian can beat it.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from .arrays import spans, to_host
from .contract import Source
from .indices import SILHOUETTE_ROWS, Scorer
from .lloyd import descend
from .seeding import plusplus_rows
from .stopping import Stopping
from .sweep import Sweep

type Opener = Callable[[np.ndarray, np.ndarray | None], AbstractContextManager[Source]]

_MOST_AXES = 32
_WIDE = 1024  # columns, above which the axes come from distances and no row is fetched
_TRIALS = 4


class Clarity(NamedTuple):
    clear: bool  # the clusters are cleaner than those of noise
    sharp: bool  # and few rows lie between them, unlike the slices of one skewed cloud


def clarity(sweep: Sweep, scorer: Scorer, k: int, rng: np.random.Generator, open_rows: Opener) -> Clarity:
    """Judge the sweep's k clusters. `open_rows(rows, weights)` opens NumPy rows as a Euclidean source."""
    source, stage = sweep.source, sweep.stages[k]
    if stage.exact:
        return Clarity(True, True)
    count = SILHOUETTE_ROWS if source.d > _WIDE else max(1000, min(50 * k, 2**21 // source.d))
    labels, pull = stage.labels[:count].astype(np.int64), sweep.pull[:count] / sweep.pull[:count].max()
    size = float(pull.sum() ** 2 / (pull @ pull))
    # The margin that noise stays within, measured for 1 to 100 columns and 12 to 3,000 rows.
    margin = 0.04 + 1.2 / math.sqrt(size) + 1.3 * k / size

    # Even a line, the likeliest shape to be cut up well, keeps 1 / k^2 of its variance. A cost far below that
    # shows groups that are remote, and perhaps too small to be in the sample.
    before, after = (source.metric.variance(float(s.costs.sum()), 1) for s in (sweep.stages[1], stage))
    remote = math.log(before / after / k**2) > 0.7 + 4 * margin
    if len(np.unique(labels)) < 2:
        return Clarity(remote, remote)

    points, offset = _flattened(sweep, scorer, pull, min(k + 1, _MOST_AXES, len(pull) - 1))
    spreads = np.sqrt(pull @ points**2)
    if not spreads.any():
        return Clarity(remote, remote)
    own = _Neighbors(points / spreads.max(), labels, pull)

    def noise_overlap(draw: Callable[..., np.ndarray]) -> float:
        noise = _matched(draw(points.shape), pull, spreads)
        on_sphere = source.metric.unit and points.shape[1] == source.d
        noise = source.metric.view(noise + offset) if on_sphere else noise / spreads.max()
        with open_rows(noise, None if pull.min() == 1 else pull) as reference:
            start = reference.rows(plusplus_rows(reference, min(k, len(noise)), rng))
            descend(reference, start, Stopping("cost", 1e-3))
            return _Neighbors(noise, reference.labels(), pull).overlap

    def beats(draw: Callable[..., np.ndarray]) -> bool:
        total = 0.0
        for trial in range(1, _TRIALS + 1):
            total += noise_overlap(draw)
            lead = math.log(total / trial / own.overlap) / margin
            if abs(lead - 1) * trial > 1.5:  # more trials would not change the answer
                break
        return bool(lead > 1)

    clear = remote or (beats(rng.random) and beats(rng.standard_normal))
    if clear and points.shape[1] < min(k + 1, source.d, len(pull) - 1):
        # Many clusters would seem to overlap on so few axes.
        points = _flattened(sweep, scorer, pull, min(k + 1, 8 * _MOST_AXES, len(pull) - 1))[0]
        own = _Neighbors(points / spreads.max(), labels, pull)
    return Clarity(clear, clear and own.has_valleys())


def _flattened(sweep: Sweep, scorer: Scorer, pull: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The probe's first rows, centred and along their leading principal axes, and their mean there."""
    shares = pull / pull.sum()
    if sweep.source.d <= _WIDE:
        rows = to_host(sweep.source.rows(sweep.probe[: len(pull)]))
        mean = shares @ rows
        rows = rows - mean
        axes = principal_axes(rows * np.sqrt(pull)[:, None], most)
        return rows @ axes, mean @ axes
    # Classical scaling (Torgerson 1952).
    products = scorer.distances ** (1 if sweep.source.metric.unit else 2)
    products -= shares @ products
    products -= (products @ shares)[:, None]
    axes = principal_axes(products, most)
    points = axes * np.sqrt(np.abs(np.sum(axes * (products @ axes), axis=0)))
    return points - shares @ points, np.zeros(most)


def principal_axes(rows: np.ndarray, most: int) -> np.ndarray:
    """The leading principal axes, as columns, of centred rows that are in random order."""
    scale = max(rows.max(), -rows.min()) or 1
    if rows.shape[1] <= 256:
        axes = np.linalg.eigh(rows.T @ rows / scale)[1]
    else:
        axes = rows[: 2 * most + 8].T / scale  # a start for a few rounds of subspace iteration
        for _ in range(4):
            axes = rows.T @ np.linalg.qr(rows @ axes)[0] / scale
        axes = np.linalg.qr(axes)[0]
        along = rows @ axes / scale
        axes = axes @ np.linalg.eigh(along.T @ along)[1]
    return axes[:, ::-1][:, :most]


def _matched(noise: np.ndarray, pull: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """`noise`, bent just enough to have exactly these spreads and no correlations."""
    noise -= pull @ noise / pull.sum()
    values, axes = np.linalg.eigh(noise.T @ (noise * pull[:, None]))
    return noise @ ((axes / np.sqrt(np.maximum(values, 1e-12 * values[-1]))) @ axes.T * spreads)


class _Neighbors:
    """Where each row lies between its nearest and second nearest cluster means."""

    def __init__(self, points: np.ndarray, labels: np.ndarray, pull: np.ndarray) -> None:
        weights = np.bincount(labels, pull)
        sums = np.stack([np.bincount(labels, pull * column) for column in points.T], axis=1)
        means = sums[weights > 0] / weights[weights > 0, None]
        self._means = means = np.tile(means, (2, 1)) if len(means) == 1 else means
        self._pull, terms = pull, np.vecdot(means, means)
        runs = spans(len(points), 512)
        self._pairs = np.concatenate(
            [np.argpartition(terms - 2 * points[run] @ means.T, 1)[:, :2] for run in runs]
        )
        self._gaps = [np.sum((points - means[nearby]) ** 2, axis=1) + 1e-30 for nearby in self._pairs.T]
        # The mean ratio of the two distances.
        self.overlap = float(pull @ np.sqrt(self._gaps[0] / self._gaps[1]) / pull.sum())

    def has_valleys(self) -> bool:
        """Whether rows are under half as dense midway between two means as at the sparser of them."""
        (first, second), means = self._pairs.T, self._means
        lengths = np.sum((means[first] - means[second]) ** 2, axis=1) + 1e-30
        along = (self._gaps[1] - self._gaps[0]) / lengths  # 0 midway, 1 level with the nearer mean
        near = self._pull * (np.abs(along - 1) < 0.25)
        ends = np.bincount(first * len(means) + second, near, len(means) ** 2).reshape(len(means), -1)
        return bool(self._pull @ (along < 0.25) <= 0.5 * np.minimum(ends, ends.T).sum() / 2)
