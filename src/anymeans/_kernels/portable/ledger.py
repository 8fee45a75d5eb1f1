"""Tallies from labels, visiting only the rows that changed cluster."""

from collections.abc import Callable

from ..._core.arrays import Array, in_runs, namespace
from ..._core.block import Block
from ..._core.contract import Tally
from .anchors import CANCELLED, AnchorGaps, anchors_for
from .sums import ExactSums


class Ledger:
    """Each cluster's exact sums of: rows, their squares, pull, blank rows' weight, and ones."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self.k = block, k
        self._d = d = block.d if block.metric.additive else 0
        self._labels: Array | None = None
        heaviest = block.heaviest
        bounds = [block.peak * heaviest] * d + [block.peak**2 * block.d * heaviest, heaviest, heaviest, 1]
        self._gaps = AnchorGaps(block, k)
        self._sums = ExactSums(block, k, bounds)
        small = block.n * len(bounds) <= block.chunk
        self._limbs = self._sums.limbs(self._values(slice(0, block.n))) if small else None

    def _values(self, index: slice | Array) -> Array:
        block, place, xp = self._block, self._block.place, self._block.place.xp
        ones = place.full((index.stop - index.start if isinstance(index, slice) else index.shape[0], 1), 1)
        pull = ones if block.pull is None else block.pull[index][:, None]
        idle = (ones if block.weights is None else block.weights[index][:, None]) - pull
        if not self._d:
            return xp.concat([idle, pull, idle, ones], axis=1)
        rows = block.rows(index)
        squares = ones if block.metric.unit else xp.sum(rows * rows, axis=1, keepdims=True)
        if block.pull is not None:
            rows, squares = rows * pull, squares * pull
        return xp.concat([rows, squares, pull, idle, ones], axis=1)

    def _limbs_of(self, index: slice | Array) -> list[Array]:
        if self._limbs is None:
            return self._sums.limbs(self._values(index))
        if isinstance(index, slice):
            return [limb[index, :] for limb in self._limbs]
        return [self._block.place.xp.take(limb, index, axis=0) for limb in self._limbs]

    def tally(self, labels: Array, centers: Array) -> Tally:
        """`centers` are as `Block.see` gives them."""
        block, xp, d = self._block, self._block.home.xp, self._d
        old, self._labels = self._labels, labels
        moved = None if old is None else block.place.xp.nonzero(labels != old)[0]
        self._sums.move(self._limbs_of, moved, labels, old)
        table = self._sums.rounded()
        sums, squares, weights = table[:, :d], table[:, d], table[:, d + 1]
        if d and block.home is block.place:
            gaps = squares - _by_cluster(_saved, centers, sums, weights)
            if xp.count_nonzero(tight := gaps <= CANCELLED * squares):
                anchors = _by_cluster(anchors_for, centers, gaps, squares, weights)
                saved = _by_cluster(_saved_from, anchors, centers, sums, weights)
                gaps = xp.where(tight, self._gaps.find(anchors, tight, labels, old, moved) - saved, gaps)
            else:
                self._gaps.forget()
        else:
            every = block.place.arange(self.k) >= 0
            gaps = self._gaps.find(block.place.xp.asarray(centers, copy=True), every, labels, old, moved)
        costs = gaps * block.metric.cost_factor + table[:, d + 2] if block.metric.unit else gaps
        changed = block.n if moved is None else int(moved.shape[0])
        return Tally(sums if d else None, weights, costs, table[:, d + 3], changed)


def _by_cluster(function: Callable[..., Array], *tables: Array) -> Array:
    """`function(*tables)`, without temporaries as large as the centres."""
    return in_runs(tables[0], lambda span: function(*(table[span, ...] for table in tables)))


def _saved(centers: Array, sums: Array, weights: Array) -> Array:
    """By how much each cluster's gaps to its centre are less than those to zero."""
    return namespace(sums).sum(centers * (2 * sums - weights[:, None] * centers), axis=1)


def _saved_from(anchors: Array, centers: Array, sums: Array, weights: Array) -> Array:
    return _saved(centers - anchors, sums - weights[:, None] * anchors, weights)
