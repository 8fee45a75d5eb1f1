"""Single-row moves (Hartigan 1975), which Lloyd's iteration cannot see.

A row draws its own centre towards itself, so it may be nearest to that centre and still be cheaper elsewhere.
"""

import numpy as np

from ..arrays import Array, to_host
from ..contract import Kernel, Source
from ..lloyd import Descent
from ..metrics import Metric
from ..picking import top_rows
from ..update import label_and_pull
from .prices import MARGIN, coordinates, gaps_between, joining, masses, mean_lengths, ranking

_ROUNDS = 8


def polished(source: Source, now: Descent) -> Array | None:
    """The centres after moving the rows that gain by it, or None if no row does."""
    metric, k = source.metric, now.centers.shape[0]
    sums, weights = now.tally.own_sums(), np.array(to_host(now.tally.weights))
    if not weights.all():
        return None
    source.assign(now.centers)
    # Only a shortlist about the size of the centres leaves the blocks.
    count = min(k, 256) + min(16, 2**20 // source.d)
    picks = top_rows(source, count, _restlessness, masses(metric, sums, weights))
    if not (len(picks.rows) and picks.scores[0] > 0.5):
        return None
    used, rows = source.used_part(picks.rows)
    labels, pull = np.sum(source.map(label_and_pull, picks.rows), axis=0)
    # Only the columns that these rows use can change. One more stands for all the rest.
    points, others = np.zeros((len(rows) + k, len(used) + 1)), np.ones(source.d)
    points[: len(rows), :-1], others[used] = rows, 0
    np.divide(sums.take(used, axis=1), weights[:, None], out=points[len(rows) :, :-1])
    points[len(rows) :, -1] = mean_lengths(sums, weights, others)
    points = coordinates(points, points[0] * (not metric.unit))
    moves = _moves(metric, points, weights.copy(), labels.astype(np.int64), pull, MARGIN * now.cost)
    for i, old, new in moves:
        for j, factor in ((old, -pull[i]), (new, pull[i])):
            sums[j][used] += rows[i] * factor
            weights[j] += factor
    sums /= weights[:, None]
    return metric.project(source.home.put(sums), source.dtype, copy=False) if moves else None


def _moves(
    metric: Metric,
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    pull: np.ndarray,
    worth: float,
) -> list[tuple[int, int, int]]:
    """Each row that gains more than `worth`, with its old and new cluster. `points` are rows, then means."""
    each, moves = np.arange(len(labels)), []
    rows, sums = points[each], points[len(each) :] * weights[:, None]
    centred, pulls = rows - rows[0], rows * pull[:, None]
    for _ in range(_ROUNDS):
        mass = masses(metric, sums, weights)
        gaps = gaps_between(centred, metric.view(sums / weights[:, None]) - rows[0])
        saved = joining(metric, -pull / mass[labels], gaps[each, labels])
        prices = joining(metric, pull[:, None] / mass, gaps)
        prices[each, labels] = np.inf
        least = prices.min(axis=1)
        gains = (saved - least) * pull
        movers = np.flatnonzero((gains > worth) & (pull < weights[labels] * (1 - MARGIN)))
        if not len(movers):
            break
        targets = (prices <= least[:, None] * (1 + MARGIN)).argmax(axis=1)
        # Moves that share no cluster do not affect each other's gains.
        busy: set[int] = set()
        for i in movers[ranking(-gains[movers])]:
            old, new = labels[i], targets[i]
            if busy.isdisjoint((old, new)):
                busy.update((old, new))
                sums[old] -= pulls[i]
                sums[new] += pulls[i]
                weights[old] -= pull[i]
                weights[new] += pull[i]
                labels[i] = new
                moves.append((i, old, new))
    return moves


def _restlessness(kernel: Kernel, mass: np.ndarray) -> Array:
    """Above a half for a row that would gain by joining its runner-up; rounded, so that ties stay ties."""
    block, place, xp = kernel.block, kernel.block.place, kernel.block.place.xp
    held, pull = place.put(mass, place.wide), 1.0 if block.pull is None else block.pull

    def price(labels: Array, costs: Array, change: Array) -> Array:
        own = xp.take(held, xp.astype(labels, place.index))
        return joining(block.metric, change / own, costs / block.metric.cost_factor)

    saved = price(kernel.labels(), kernel.costs(), -pull)
    both = saved + price(*kernel.runner_up(), pull)
    counts = both > 0 if block.pull is None else (both > 0) & (pull > 0)
    return xp.astype(saved / xp.where(counts, both, xp.full_like(both, np.inf)), xp.float32)
