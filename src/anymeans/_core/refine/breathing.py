"""Breathing (Fritzke 2020): add centres, let them settle, and merge as many clusters as were added."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, in_runs, joined, spans, to_host
from ..contract import Source
from ..lloyd import Descent
from ..picking import costly_rows
from .prices import coordinates, gaps_between, ranking

_PATIENT_ROUNDS = 3  # rounds of merging in which no cluster merges twice


def deepest(k: int) -> int:
    """The most centres that a breath should add to k."""
    return max(k // 2, min(k, 6))


def breath(
    source: Source,
    now: Descent,
    depth: int,
    settle: Callable[[Array], Descent],
    rng: np.random.Generator,
    *,
    heat: int = 0,
    split: bool = True,
) -> Array:
    """New starting centres, from `depth` more than `now` has, which `settle` runs a few iterations on.

    `heat` adds chance to the choice of clusters to split and to merge.
    """
    k = now.centers.shape[0]
    depth = min(depth, source.n - k)
    added = twins(source, now, depth, 0.2 + 0.1 * heat, rng) if split else strays(source, now, depth, rng)
    added = source.home.xp.concat([now.centers, added])
    grown = settle(added)
    # On wide data these are large, and merging needs room of its own.
    del added
    source.forget()
    return merged(source, grown, k, 0.07 + 0.05 * heat, rng)


def twins(source: Source, now: Descent, count: int, blur: float, rng: np.random.Generator) -> Array:
    """Points just beside the centres of the costliest clusters, which they will split at random."""
    home, xp = source.home, source.home.xp
    costs, weights = to_host(now.tally.costs), to_host(now.tally.weights)
    held = np.flatnonzero((costs > 0) & (weights > 0))
    # Halfway between total and mean cost, so that two small groups under one centre outrank one large group.
    scores = costs[held] / np.sqrt(weights[held]) * rng.lognormal(0, blur, len(held))
    chosen = held[np.argsort(-scores)[:count]]
    spread = np.sqrt(source.metric.variance(costs[chosen] / weights[chosen], source.d))
    # An offset's square grows with the columns and its product with a row does not: a far twin wins no row.
    spread *= min(0.1, 1.2 / source.d**0.5)
    # Wide twins share their directions, which are slow to draw.
    directions = rng.standard_normal((min(len(chosen), 2**15 // source.d or 1), source.d))
    parents, top = xp.take(now.centers, home.put(chosen), axis=0), float(xp.finfo(source.dtype).max)

    def beside(span: slice) -> Array:
        offsets = spread[span, None] * directions.take(range(span.start, span.stop), axis=0, mode="wrap")
        points = xp.astype(parents[span, :], xp.float64, copy=False) + home.put(offsets)
        return source.metric.project(xp.clip(points, -top, top), source.dtype)

    return in_runs(parents, beside)


def strays(source: Source, now: Descent, count: int, rng: np.random.Generator) -> Array:
    """Rows drawn roughly in proportion to their cost, which reach groups too small for a split to find."""
    source.assign(now.centers)
    rows = costly_rows(source, count, now.cost, rng)
    return source.metric.project(source.rows(rows), source.dtype) if len(rows) else now.centers[:0, :]


def merged(source: Source, grown: Descent, k: int, blur: float, rng: np.random.Generator) -> Array:
    """k centres from more, by merging the pairs of clusters that are cheapest to merge (Ward 1963)."""
    metric, weights = source.metric, to_host(grown.tally.weights)
    masses = weights / weights.max() + 1e-30
    if metric.additive:
        points, idle = grown.tally.own_sums(), weights == 0
        points /= (weights + idle)[:, None]
        points[idle] = to_host(grown.centers)[idle]
    else:
        points = np.array(to_host(grown.centers), np.float64)
    spots = coordinates(points, points[masses.argmax()])
    biases = rng.lognormal(0, blur, len(masses))
    index = np.arange(len(masses))
    owners, spare, rounds = index.copy(), len(masses) - k, 0

    while spare:
        names, rounds = np.flatnonzero(owners == index), rounds + 1
        partners, prices = _partners(source, spots[names], masses[names], biases[names])
        busy: set[int] = set()
        # A pair may show twice, so only the first `spare` are surely due. The next must not cost much more.
        order = ranking(prices)[: 2 * spare]
        for i in order[prices[order] <= 2 * prices[order[spare - 1]]].tolist():
            kept, lost = sorted((owners[names[i]], owners[names[partners[i]]]))
            # A merge changes its clusters' prices, so they wait for the next round, but not for ever: in
            # many dimensions one cluster can be the partner of all.
            if spare and kept != lost and (rounds > _PATIENT_ROUNDS or busy.isdisjoint((kept, lost))):
                busy.update((kept, lost))
                masses[kept] += masses[lost]
                for table in (points, spots):
                    table[kept] += (table[lost] - table[kept]) * (masses[lost] / masses[kept])
                owners[owners == lost] = kept
                spare -= 1

    # Survivors keep their labels, and newcomers take the vacant ones.
    alive = owners == index
    points[:k][~alive[:k]] = points[k:][alive[k:]]
    return metric.project(source.home.put(points[:k]), source.dtype, copy=False)


def _partners(
    source: Source, points: np.ndarray, masses: np.ndarray, biases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's cheapest partner, and the price (exact if Euclidean). `points` is overwritten."""
    home, xp, count = source.home, source.home.xp, len(masses)
    points -= points[masses.argmax()].copy()
    centred = home.put(points)
    index, lightness, bias = home.arange(count), home.put(1 / masses), home.put(biases)
    partners, prices = [], []
    for span in spans(count, max(16, 2**18 // count)):
        gaps = gaps_between(centred[span, :], centred)
        gaps = gaps if source.metric.additive else xp.sqrt(gaps)
        table = gaps * bias / (lightness[span][:, None] + lightness)
        table = xp.where(index[span][:, None] == index, home.full(1, np.inf), table)
        partners.append(xp.argmin(table, axis=1))
        prices.append(xp.min(table, axis=1))
    return to_host(joined(partners)), to_host(joined(prices)) * biases
