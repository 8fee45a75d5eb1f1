"""Weighted medians by cluster, by sorting."""

from itertools import pairwise

from ..._core.arrays import HOST, Array, joined, spans, to_host
from ..._core.block import Block
from ..._core.counting import TIE


def cluster_medians(block: Block, labels: Array, k: int) -> Array:
    place, xp = block.place, block.place.xp
    if block.weights is not None:
        labels = xp.where(block.weights > 0, labels, xp.full_like(labels, k))
    if place is HOST and k < 2**15 - 1:
        labels = xp.astype(labels, xp.int16)  # which NumPy sorts in linear time
    order = xp.argsort(labels, stable=True)
    edges = to_host(xp.searchsorted(xp.take(labels, order), place.arange(k + 1, labels.dtype))).tolist()
    del labels
    members = (order[start:stop] for start, stop in pairwise(edges))
    medians = [_median(block, index) if index.shape[0] else place.full(block.d, 0) for index in members]
    return block.home.put(xp.stack(medians), block.home.wide)


def _median(block: Block, index: Array) -> Array:
    xp, wide, count, parts = block.place.xp, block.place.wide, index.shape[0], []
    for columns in spans(block.d, max(1, 4 * block.chunk // count)):
        strip = block if columns == slice(0, block.d) else Block(block.X[:, columns], block.metric)
        if block.weights is None:
            values = xp.sort(_columns(strip, index), axis=1, stable=False)
            low, high = values[:, (count - 1) // 2], values[:, count // 2]
            parts.append((xp.astype(low, wide) + xp.astype(high, wide)) / 2)
            del values, low, high
        else:
            low, high = _weighted_middle(strip, index, block.weights)
            parts.append((low + high) / 2)
    return joined(parts)


def _columns(strip: Block, index: Array) -> Array:
    """The rows at `index` as columns. Floats sort sooner, and in less room, in their own type."""
    xp, values = strip.place.xp, strip.raw(index)
    return (values if values.dtype == xp.float32 else xp.astype(values, strip.place.wide, copy=False)).T


def _weighted_middle(strip: Block, index: Array, weights: Array) -> tuple[Array, Array]:
    """The ends of the range of values that halve the weight."""
    xp, across = strip.place.xp, strip.place.arange(strip.d)
    # One cluster may hold every row, so each step lets go of the one before.
    rows = xp.take(index, xp.reshape(xp.argsort(_columns(strip, index), axis=1, stable=False), (-1,)))
    running = xp.cumulative_sum(xp.reshape(xp.take(weights, rows), (strip.d, -1)), axis=1)
    total, ends = running[:, -1:], []
    for reached in (running >= total * (0.5 - TIE), running > total * (0.5 + TIE)):
        first = xp.take(rows, xp.argmax(xp.astype(reached, xp.int8), axis=1) + across * index.shape[0])
        ends.append(xp.astype(_entries(strip, first, across), strip.place.wide))
    return ends[0], ends[1]


def _entries(strip: Block, rows: Array, columns: Array) -> Array:
    return strip.raw((rows, columns)) if strip.place is HOST else strip.X[rows, columns]
