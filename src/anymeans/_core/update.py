"""The update half of an iteration: new centres from a tally, with empty clusters refilled."""

import numpy as np

from .arrays import Array, in_runs, namespace, to_host, total, with_rows
from .contract import Kernel, Source, Tally
from .picking import box_points, top_rows


def update(source: Source, centers: Array, tally: Tally) -> tuple[Array, float, bool]:
    """The centres that follow the last assignment, their summed squared movement, and if any was refilled."""
    if quick := source.means(centers, tally):
        return *quick, False
    xp, metric = source.home.xp, source.metric
    if xp.all(tally.costs > 0 if not metric.unit else (tally.costs > 0) & (tally.weights > 0)):
        moved = metric.project(metric.centers(source, tally, tally.weights), source.dtype)
        return moved, movement(moved, centers), False

    empty = np.flatnonzero(to_host(tally.weights) == 0)
    picks = _founders(source, len(empty)) if len(empty) and xp.any(tally.costs > 0) else empty[:0]
    empty, refilled = empty[: len(picks)], len(picks) > 0
    if refilled and metric.additive:
        tally = _refilled(source, tally, picks, empty)
        if quick := source.means(centers, tally):
            return *quick, True

    # At no cost a centre is exact already, and a rounded mean could only spoil it.
    stays = (tally.weights <= 0) | (tally.costs == 0)
    weights = xp.where(stays, xp.full_like(tally.weights, np.inf), tally.weights)
    moved = metric.project(metric.centers(source, tally, weights), source.dtype)
    moved = xp.where(stays[:, None], centers, moved)
    if refilled and not metric.additive:
        moved = with_rows(moved, empty, metric.project(source.rows(picks), source.dtype))
    return moved, movement(moved, centers), refilled


def movement(after: Array, before: Array) -> float:
    """The summed squared distance between two tables of centres."""
    xp = namespace(after)

    def squares(span: slice) -> Array:
        steps = xp.astype(after[span, :], xp.float64, copy=False) - before[span, :]
        return xp.sum(steps * steps, axis=1)

    return total(in_runs(after, squares))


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
    firsts: dict[bytes, int] = {}
    for pick, row in zip(picks.tolist(), to_host(source.rows(picks)), strict=True):
        firsts.setdefault((row + 0.0).tobytes(), pick)
    return np.array(list(firsts.values())[:count])


def _remoteness(kernel: Kernel, point: Array, unit: float, noise: float) -> Array:
    place, xp, misfit = kernel.block.place, kernel.block.place.xp, _misfit(kernel, noise) > 0
    # Rounding to float32 hides the last digits, in which kernels differ.
    scores = xp.astype(kernel.distances(point, place.wide)[:, 0] / unit, xp.float32)
    return scores * xp.astype(misfit, xp.float32)


def _misfit(kernel: Kernel, noise: float) -> Array:
    """Each row's cost, or zero if it cannot found a cluster."""
    costs, pull, xp = kernel.costs(), kernel.block.pull, kernel.block.place.xp
    return costs * xp.astype(costs > noise if pull is None else (costs > noise) & (pull > 0), costs.dtype)


def _refilled(source: Source, tally: Tally, picks: np.ndarray, empty: np.ndarray) -> Tally:
    """`tally` with each picked row taken out of its cluster, as scikit-learn does, to found an empty one."""
    labels, pull = np.sum(source.map(label_and_pull, picks), axis=0)
    sums, weights, costs = tally.own_sums(), to_host(tally.weights), np.array(to_host(tally.costs))
    taken = np.bincount(labels.astype(np.int64), pull, len(weights))
    # A cluster that would keep next to nothing keeps it all: the difference would be rounding noise.
    taken *= taken < weights * (1 - 1e-9)
    for row, old, new, factor in zip(to_host(source.rows(picks)), labels, empty, pull, strict=True):
        if taken[int(old)]:
            sums[int(old)] -= row * factor
        sums[new] = row
    weights = weights - taken
    weights[empty] = costs[empty] = 1
    put = source.home.put
    return Tally(put(sums), put(weights), put(costs), tally.counts, tally.changed)


def label_and_pull(kernel: Kernel, picks: np.ndarray) -> np.ndarray:
    """A (2, len(picks)) table, with zeros for the rows of other blocks."""
    block, table = kernel.block, np.zeros((2, len(picks)))
    here = (picks >= block.start) & (picks < block.start + block.n)
    index, take = block.place.put(picks[here] - block.start, block.place.index), block.place.xp.take
    table[0, here] = to_host(take(kernel.labels(), index))
    table[1, here] = 1 if block.pull is None else to_host(take(block.pull, index))
    return table
