"""Silhouettes (Rousseeuw 1987) in bounded memory, with each distance worked out once.

The rows are sorted by cluster and cut into tiles. Each tile meets the others in that order, so a row needs to
remember only its own cluster's mean distance, the least of the others', and one unfinished sum.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from .arrays import spans
from .block import Block
from .contract import Kernel, Source

_MOST_CLUSTERS = 256  # in a tile
_HELD_VALUES = 2**22  # of the tiles that stay loaded while the rest pass by


class Pairs(Protocol):
    """Sums of distances between tiles."""

    rows: int  # the most in a tile
    width: int  # values held for each row

    def load(self, block: Block, edges: np.ndarray) -> Any:
        """A tile from rows whose clusters are bounded by `edges`."""

    def sums(self, a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
        """The (b's clusters, a's rows) sums, and the reverse. The two tiles may be the same object."""


class _Tile(NamedTuple):
    """Several whole clusters, or a piece of one."""

    span: slice  # of the sorted rows
    first: int  # cluster
    edges: np.ndarray
    finishes: bool  # its last cluster


def ratios(inner: np.ndarray, outer: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """Silhouettes from the mean distances to a row's own cluster and to the nearest other."""
    larger = np.maximum(inner, outer)
    return np.where(alone, 0, (outer - inner) / np.where(larger > 0, larger, 1))


def silhouettes(source: Source, rows: np.ndarray, labels: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The silhouettes of `rows` among themselves. Their `labels` use every number from 0 to k - 1."""
    order = np.argsort(labels, stable=True)
    rows, labels, sizes = rows[order], labels[order], np.bincount(labels)
    tiles = list(_tiles(sizes, pairs.rows))
    inner, outer, unfinished = np.zeros(len(rows)), np.full(len(rows), np.inf), np.zeros(len(rows))

    def load(tile: _Tile) -> Any:
        with source.subset(rows[tile.span]) as subset:
            return pairs.load(subset.map(block_of)[0], tile.edges)

    def credit(tile: _Tile, other: _Tile, sums: np.ndarray) -> None:
        span = tile.span
        if not other.finishes:
            unfinished[span] += sums[0]
            return
        counts = sizes[other.first : other.first + len(sums), None]
        means = sums / counts
        means[0] += unfinished[span] / counts[0]
        unfinished[span] = 0
        if tile.first == other.first:
            own = labels[span] - tile.first, np.arange(span.stop - span.start)
            inner[span], means[own] = means[own], np.inf
        np.minimum(outer[span], means.min(axis=0), out=outer[span])

    for group in spans(len(tiles), max(1, _HELD_VALUES // (pairs.rows * pairs.width))):
        held = []
        for j in range(group.start, len(tiles)):
            passing = load(tiles[j])
            if j < group.stop:
                held.append(passing)
            for i, loaded in enumerate(held, group.start):
                forward, backward = pairs.sums(loaded, passing)
                credit(tiles[i], tiles[j], forward)
                if i != j:
                    credit(tiles[j], tiles[i], backward)

    size, values = sizes[labels], np.empty(len(rows))
    values[order] = ratios(inner * size / np.maximum(size - 1, 1), outer, size == 1)
    return values


def block_of(kernel: Kernel) -> Block:
    return kernel.block


def _tiles(sizes: np.ndarray, most: int) -> Iterator[_Tile]:
    edges, first = np.concatenate([[0], np.cumsum(sizes)]), 0
    while first < len(sizes):
        start = int(edges[first])
        last = min(int(np.searchsorted(edges, start + most, side="right")) - 1, first + _MOST_CLUSTERS)
        if last > first:
            yield _Tile(slice(start, int(edges[last])), first, edges[first : last + 1] - start, True)
        else:
            size = int(sizes[first])
            pieces = -(-size // most)
            for piece in spans(size, -(-size // pieces)):
                span = slice(start + piece.start, start + piece.stop)
                yield _Tile(span, first, np.array([0, piece.stop - piece.start]), piece.stop == size)
        first = max(last, first + 1)
