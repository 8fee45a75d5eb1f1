"""Tallies from labels, visiting only the rows that changed cluster."""

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Tally
from .sums import ExactSums

# A cluster's cost follows from its sums, unless it is this far below the terms that cancel.
CANCELLED = 2.0**-18
_FEW_VALUES = 2**12  # measuring these row by row is as quick as finding an anchor


def find_anchor(block: Block) -> Array | None:
    """A point to measure squares from, if some columns lie far from zero, as dates and latitudes do."""
    if block.n * block.d <= _FEW_VALUES or block.metric.unit or not block.metric.additive:
        return None
    xp, sample = block.place.xp, block.rows(slice(0, block.n, block.n // 8 + 1))
    low, high = xp.min(sample, axis=0) / 2, xp.max(sample, axis=0) / 2
    far = xp.abs(low) / 32 > high - low
    return xp.where(far, low + high, xp.zeros_like(low)) if xp.any(far) else None


class Ledger:
    """Each cluster's exact sums of: rows, squares from the anchor, pull, blank rows' weight, and ones."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self.k = block, k
        self._d = d = block.d if block.metric.additive else 0
        self._labels: Array | None = None
        heaviest = block.heaviest
        bounds = [block.peak * heaviest] * d + [4 * block.peak**2 * block.d * heaviest, heaviest, heaviest, 1]
        self._anchor = find_anchor(block)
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
        offsets = rows if self._anchor is None else rows - self._anchor
        squares = ones if block.metric.unit else xp.sum(offsets * offsets, axis=1, keepdims=True)
        if block.pull is not None:
            rows, squares = rows * pull, squares * pull
        return xp.concat([rows, squares, pull, idle, ones], axis=1)

    def _limbs_of(self, index: slice | Array) -> list[Array]:
        if self._limbs is None:
            return self._sums.limbs(self._values(index))
        if isinstance(index, slice):
            return [limb[index, :] for limb in self._limbs]
        return [self._block.place.xp.take(limb, index, axis=0) for limb in self._limbs]

    def _move(self, labels: Array) -> int:
        """Bring the sums up to date, and count the rows that moved."""
        old, self._labels = self._labels, labels
        moved = None if old is None else self._block.place.xp.nonzero(labels != old)[0]
        self._sums.move(self._limbs_of, moved, labels, old)
        return self._block.n if moved is None else int(moved.shape[0])

    def tally(self, labels: Array, centers: Array) -> Tally:
        """`centers` are as `Block.see` gives them."""
        block, xp, d = self._block, self._block.home.xp, self._d
        changed = self._move(labels)
        table = self._sums.rounded()
        sums, squares, weights = table[:, :d], table[:, d], table[:, d + 1]
        if d and block.home is block.place:
            offsets, pulls, terms = centers, sums, squares
            if self._anchor is not None:
                offsets, pulls = centers - self._anchor, sums - weights[:, None] * self._anchor
                terms = squares + weights * xp.sum(xp.abs(offsets) * xp.abs(self._anchor), axis=1)
            gaps = squares - xp.sum(offsets * (2 * pulls - weights[:, None] * offsets), axis=1)
            unsure = gaps <= CANCELLED * terms
            if xp.count_nonzero(unsure):
                gaps = xp.where(unsure, self._direct(labels, centers, unsure), gaps)
        else:
            gaps = self._direct(labels, centers, None)
        costs = gaps * block.metric.cost_factor + table[:, d + 2] if block.metric.unit else gaps
        return Tally(sums if d else None, weights, costs, table[:, d + 3], changed)

    def _direct(self, labels: Array, centers: Array, wanted: Array | None) -> Array:
        """The weighted gaps of the `wanted` clusters, row by row."""
        block, xp = self._block, self._block.place.xp
        chosen = (
            None if wanted is None else xp.nonzero(xp.take(wanted, xp.astype(labels, block.place.index)))[0]
        )
        count = block.n if chosen is None else chosen.shape[0]
        if not count:
            return block.home.full(self.k, 0)
        reach = block.peak + float(xp.max(xp.abs(centers)))
        sums = ExactSums(block, self.k, [block.d * max(reach, reach**2) * block.heaviest])

        def gaps_of(index: slice | Array) -> Array:
            own = xp.take(centers, xp.astype(labels[index], block.place.index), axis=0)
            gaps = block.metric.gap(block.run(index) if isinstance(index, slice) else block.rows(index), own)
            return gaps if block.pull is None else gaps * block.pull[index]

        sums.move(lambda index: sums.limbs(gaps_of(index)[:, None]), chosen, labels, None)
        return sums.rounded()[:, 0]
