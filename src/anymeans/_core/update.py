"""The update half of an iteration: new centres from a tally, with empty clusters refilled."""

import numpy as np

from .arrays import Array, to_host, with_rows
from .contract import Kernel, Source, Tally
from .picking import box_points, top_rows


def update(source: Source, centers: Array, tally: Tally) -> tuple[Array, float, bool]:
    """The centres that follow the last assignment, their summed squared movement, and if any was refilled."""
    if quick := source.means(centers, tally):
        return *quick, False
    xp = source.home.xp
    moved, refilled = _moved(source, centers, tally)
    movement = xp.astype(moved, xp.float64) - centers
    return moved, float(xp.sum(xp.sum(movement * movement, axis=1))), refilled


def _moved(source: Source, centers: Array, tally: Tally) -> tuple[Array, bool]:
    xp, metric = source.home.xp, source.metric
    if xp.all(tally.costs > 0 if not metric.unit else (tally.costs > 0) & (tally.weights > 0)):
        return metric.project(metric.centers(source, tally, tally.weights), source.dtype), False

    empty = np.flatnonzero(to_host(tally.weights) == 0)
    picks = empty[:0]
    if len(empty) and xp.any(tally.costs > 0):
        picks = _founders(source, len(empty))
    if len(picks):
        rows = source.rows(picks)
        if metric.additive:
            tally = _without(source, tally, picks, rows)

    # At no cost a centre is exact already, and a rounded mean could only spoil it.
    stays = (tally.weights <= 0) | (tally.costs == 0)
    weights = xp.where(stays, xp.full_like(tally.weights, np.inf), tally.weights)
    moved = xp.where(
        stays[:, None], centers, metric.project(metric.centers(source, tally, weights), source.dtype)
    )
    if len(picks):
        moved = with_rows(moved, empty[: len(picks)], metric.project(rows, source.dtype))
    return moved, len(picks) > 0


def _founders(source: Source, count: int) -> np.ndarray:
    """Up to `count` rows that differ from one another and from their centres, the costliest first."""
    noise = source.metric.noise(float(source.home.xp.finfo(source.dtype).eps))
    picks = top_rows(source, count, _misfit, noise).rows
    if len(picks) in (0, count):
        return picks
    # Different rows often cost the same in binary data. Their distances to an arbitrary point seldom agree.
    point = box_points(source, 1, np.random.default_rng(0))
    unit = float(source.home.xp.max(source.home.xp.abs(point))) or 1.0
    picks = np.concatenate([picks, top_rows(source, count, _remoteness, point, unit, noise).rows])
    firsts = np.unique(to_host(source.rows(picks)), axis=0, return_index=True)[1]
    return picks[np.sort(firsts)[:count]]


def _remoteness(kernel: Kernel, point: Array, unit: float, noise: float) -> Array:
    place, xp, misfit = kernel.block.place, kernel.block.place.xp, _misfit(kernel, noise) > 0
    # Rounding to float32 hides the last digits, in which kernels differ.
    scores = xp.astype(kernel.distances(point, place.wide)[:, 0] / unit, xp.float32)
    return scores * xp.astype(misfit, xp.float32)


def _misfit(kernel: Kernel, noise: float) -> Array:
    """Each row's cost, or zero if it cannot found a cluster."""
    costs, pull, xp = kernel.costs(), kernel.block.pull, kernel.block.place.xp
    return costs * xp.astype(costs > noise if pull is None else (costs > noise) & (pull > 0), costs.dtype)


def _without(source: Source, tally: Tally, picks: np.ndarray, rows: Array) -> Tally:
    """`tally` with the picked rows taken out of their clusters, as scikit-learn does."""
    home = source.home
    labels, pull = np.sum(source.map(label_and_pull, picks), axis=0)
    before = to_host(tally.weights)
    taken = np.bincount(labels.astype(np.int64), pull, len(before))
    # A cluster that would keep next to nothing keeps it all: the difference would be rounding noise.
    donors = np.flatnonzero((taken > 0) & (taken < before * (1 - 1e-9)))
    if not len(donors):
        return tally
    sums, host_rows = to_host(tally.sums)[donors], to_host(rows)
    giving = np.isin(labels, donors)
    np.subtract.at(sums, np.searchsorted(donors, labels[giving]), host_rows[giving] * pull[giving, None])
    return tally._replace(
        sums=with_rows(tally.sums, donors, home.put(sums)),
        weights=with_rows(tally.weights, donors, home.put((before - taken)[donors])),
    )


def label_and_pull(kernel: Kernel, picks: np.ndarray) -> np.ndarray:
    """A (2, len(picks)) table, with zeros for the rows of other blocks."""
    block, table = kernel.block, np.zeros((2, len(picks)))
    here = (picks >= block.start) & (picks < block.start + block.n)
    index, take = block.place.put(picks[here] - block.start, block.place.index), block.place.xp.take
    table[0, here] = to_host(take(kernel.labels(), index))
    table[1, here] = 1 if block.pull is None else to_host(take(block.pull, index))
    return table
