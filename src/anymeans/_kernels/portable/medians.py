"""Weighted medians by cluster, by sorting."""

from ..._core.arrays import Array, joined, spans, to_host
from ..._core.block import Block

# Two halves whose weights are this close, relative to the whole, are a tie.
TIE = 1e-12


def cluster_medians(block: Block, labels: Array, k: int) -> Array:
    place, xp = block.place, block.place.xp
    if block.weights is not None:
        labels = xp.where(block.weights > 0, labels, xp.full_like(labels, k))
    order = xp.argsort(labels, stable=True)
    edges = to_host(xp.searchsorted(xp.take(labels, order), place.arange(k + 1, labels.dtype))).tolist()
    members = (order[start:stop] for start, stop in zip(edges, edges[1:], strict=False))
    medians = [_median(block, index) if index.shape[0] else place.full(block.d, 0) for index in members]
    return block.home.put(xp.stack(medians), block.home.wide)


def _median(block: Block, index: Array) -> Array:
    xp, count, parts = block.place.xp, index.shape[0], []
    for columns in spans(block.d, max(1, 4 * block.chunk // count)):
        values = Block(block.X[:, columns], block.metric).rows(index).T
        if block.weights is None:
            values = xp.sort(values, axis=1, stable=False)
            low, high = values[:, (count - 1) // 2], values[:, count // 2]
        else:
            low, high = _weighted_middle(block, values, xp.take(block.weights, index))
        parts.append((low + high) / 2)
    return joined(parts)


def _weighted_middle(block: Block, values: Array, weights: Array) -> tuple[Array, Array]:
    """The ends of the range of values that halve the weight."""
    xp = block.place.xp
    order = xp.argsort(values, axis=1, stable=True)
    running = xp.cumulative_sum(xp.reshape(xp.take(weights, xp.reshape(order, (-1,))), order.shape), axis=1)
    total, ends = running[:, -1:], []
    for reached in (running >= total * (0.5 - TIE), running > total * (0.5 + TIE)):
        first = xp.argmax(xp.astype(reached, xp.int8), axis=1, keepdims=True)
        ends.append(xp.take_along_axis(values, xp.take_along_axis(order, first, axis=1), axis=1)[:, 0])
    return ends[0], ends[1]
