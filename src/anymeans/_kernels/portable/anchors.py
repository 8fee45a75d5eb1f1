"""Costs of tight clusters far from zero, where the formula from their sums cancels.

Such a cluster's rows are measured against an anchor: its centre, rounded to a grid. The anchor stays put
while the centre creeps, so only rows that move are measured again. docs/kernel.md derives the grid.
"""

from ..._core.arrays import HOST, Array, namespace
from ..._core.block import Block
from .sums import ExactSums

# As shares of a cluster's squares: below the first its cost needs an anchor, and below the second the
# formula no longer gives even its size, so the centre itself must serve.
CANCELLED, LOST = 2.0**-18, 2.0**-44
PIVOT = 2.0**52 / CANCELLED  # adding a pivot rounds to its last place
SKEW = 2.0**-55  # keeps round offsets off the edges of the grid's cells


def anchors_for(centers: Array, gaps: Array, squares: Array, weights: Array) -> Array:
    """The centres, those of tight clusters rounded to their grids. `gaps` are the formula's estimates."""
    xp = namespace(centers)
    sizes = xp.sqrt(squares) * xp.sqrt(weights * centers.shape[1])
    gridded = (gaps > LOST * squares) & (gaps <= CANCELLED * squares) & (sizes > 0)
    pivots = (gaps / xp.where(gridded, sizes, xp.full_like(sizes, xp.inf)) * PIVOT)[:, None]
    return (centers + pivots * SKEW + pivots) - pivots


class AnchorGaps:
    """Each cluster's weighted gaps to its anchor. It must `find` them for every labelling, or `forget`."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self._k = block, k
        self.forget()

    def forget(self) -> None:
        self._reach = -1.0
        self._anchors: Array = None
        self._held: Array = None

    def find(self, anchors: Array, wanted: Array, labels: Array, old: Array, moved: Array | None) -> Array:
        """Zero for clusters not `wanted`. `labels` differ from the `old` ones at the rows that `moved`."""
        block, xp = self._block, self._block.place.xp
        reach = block.peak + max(block.peak, float(xp.max(anchors)), -float(xp.min(anchors)))
        # Other libraries may add up a row's terms in another order when it leaves than when it entered.
        if reach > self._reach or block.place is not HOST:
            self._reach, kept = reach, xp.zeros_like(wanted)
            self._sums = ExactSums(block, self._k, [block.d * max(reach, reach**2) * block.heaviest])
        else:
            kept = wanted & self._held & xp.all(anchors == self._anchors, axis=1)
            self._sums.keep(kept)
        self._anchors, self._held = anchors, wanted
        if moved is not None and xp.any(kept):
            for owners, sign in ((labels, 1), (old, -1)):
                self._add(moved[self._at(kept, xp.take(owners, moved))], owners, sign)
        if xp.all(stale := wanted & ~kept):
            self._add(None, labels, 1)
        elif xp.any(stale):
            self._add(xp.nonzero(self._at(stale, labels))[0], labels, 1)
        return self._sums.rounded()[:, 0] if self._sums.levels else block.home.full(self._k, 0)

    def _at(self, table: Array, labels: Array) -> Array:
        place = self._block.place
        return place.xp.take(table, place.xp.astype(labels, place.index), axis=0)

    def _add(self, rows: Array | None, owners: Array, sign: int) -> None:
        block = self._block

        def limbs_of(index: slice | Array) -> list[Array]:
            own = self._at(self._anchors, owners[index])
            gaps = block.metric.gap(block.run(index) if isinstance(index, slice) else block.rows(index), own)
            return self._sums.limbs(
                (gaps * (sign if block.pull is None else sign * block.pull[index]))[:, None]
            )

        self._sums.move(limbs_of, rows, owners, None)
