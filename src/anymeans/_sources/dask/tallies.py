"""Adding tallies so that it does not matter which worker held which chunk."""

from typing import NamedTuple

from ..._core.arrays import Array
from ..._core.contract import Tally


class Running(NamedTuple):
    """A sum of tallies, and what rounding took from each field (Knuth's two-sum).

    Together they are exact unless the terms of one sum lie some twelve orders of magnitude apart, and even
    then hold about thirty digits. So any order of merging rounds to the same tally.
    """

    tally: Tally
    lost: tuple[Array, ...] = (0, 0, 0)  # of the sums, weights and costs: the counts are whole

    def merge(self, other: "Running") -> "Running":
        merged = self.tally.merge(other.tally)
        lost = tuple(
            0 if total is None else _error(a, b, total) + lost_a + lost_b
            for a, b, total, lost_a, lost_b in zip(
                self.tally, other.tally, merged, self.lost, other.lost, strict=False
            )
        )
        return Running(merged, lost)

    def rounded(self) -> Tally:
        (sums, weights, costs, counts, changed, _), lost = self
        sums = None if sums is None else sums + lost[0]
        return Tally(sums, weights + lost[1], costs + lost[2], counts, changed)


def _error(a: Array, b: Array, total: Array) -> Array:
    seen = total - a
    return (a - (total - seen)) + (b - seen)
