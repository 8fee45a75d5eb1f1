"""What the loop asks of kernels and sources.

Centres and tallies live in `Block.home`; anything with one entry a row lives in `Block.place`. Kernels
are handed centres in their rounded type and look at them as `Block.see` does. No array that crosses
this seam is written to afterwards.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .arrays import Array, Place, to_host, total
from .block import Block
from .metrics import Metric


class Tally(NamedTuple):
    """What one assignment adds up to, for each cluster. It depends on the centres alone, bar `changed`."""

    sums: Array  # (k, d) float64: rows times their pull; None under Manhattan
    weights: Array  # (k,) float64: total pull
    costs: Array  # (k,) float64: weighted cost against the centres that were assigned to
    counts: Array  # (k,) float64: rows
    changed: int  # labels that differ from the last assignment's; all of them if k differs
    known_cost: float | None = None  # the sum of `costs`, where asking their device for it would mean a wait

    @property
    def cost(self) -> float:
        return total(self.costs) if self.known_cost is None else self.known_cost

    def own_sums(self) -> np.ndarray:
        """The sums on the host, for the caller to write on."""
        return np.array(to_host(self.sums), order="C")

    def merge(self, other: Tally) -> Tally:
        return Tally._make(
            None if a is None or b is None else a + b for a, b in zip(self, other, strict=True)
        )


class Brackets(NamedTuple):
    """What a pass of `counting` looks for. The arrays are (k, d), on the host."""

    low: np.ndarray  # above `high` where the cell is settled
    high: np.ndarray
    origin: np.ndarray  # the bins divide `width` from here on, and the outer two take all beyond
    width: np.ndarray
    slot: np.ndarray  # the cell's row in the counts
    cells: int
    bins: int


class Counts(NamedTuple):
    """The values inside the brackets, for each open cell and bin, on the host."""

    weight: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    def merge(self, other: Counts) -> Counts:
        return Counts(
            self.weight + other.weight,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
        )


class Seeder(Protocol):
    """Each row's cost to the nearest of the centres added so far. Its mass is that cost times its pull.

    Before the first centre, every cost is one.
    """

    def mass(self) -> float:
        """The total over the rows."""

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        """For each fraction in [0, 1) of the total, the first row whose running mass exceeds it."""

    def costs(self, rows: np.ndarray) -> np.ndarray:
        """The unweighted costs of these rows, on the host. Needs a centre."""

    def gains(self, candidates: Array, places: np.ndarray | None = None) -> np.ndarray:
        """By how much each candidate would lower the mass.

        `places` are their indices in the last draw, if later rounds may try more of its rows.
        Over all of X, one that is sure to fall short of the best by a millionth may be given less.
        """

    def add(self, candidates: Array, index: int) -> None:
        """Add one of `candidates`. It is cheapest when they are the ones that `gains` just saw."""


class Kernel(Protocol):
    """Exact assignment for one block. The first call that reads the rows refuses bad values."""

    name: str
    block: Block

    def assign(self, centers: Array) -> Tally:
        """Give each row to its nearest centre. Any centres may follow any others."""

    def conclude(self, centers: Array) -> Tally:
        """`assign`, when no other is expected to follow. The tally may lack its sums, and the next one
        may count every label as changed."""

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        """See `Source.means`."""

    def labels(self) -> Array:
        """The last assignment's int32 labels."""

    def costs(self) -> Array:
        """Each row's unweighted cost in the last assignment."""

    def runner_up(self) -> tuple[Array, Array]:
        """Each row's second nearest centre in the last assignment, and its unweighted cost. Needs k > 1."""

    def medians(self) -> Array:
        """The weighted median of each cluster in the last assignment; anything finite if it is empty."""

    def count(self, brackets: Brackets) -> Counts:
        """Bin the values of the rows that have weight, by their cluster in the last assignment."""

    def predict(self, centers: Array) -> Array:
        """Labels alone, leaving the last assignment as it is."""

    def cost(self, centers: Array) -> float:
        """The weighted cost of all the rows, and nothing else. It may replace the last assignment."""

    def distances(self, centers: Array, dtype: Any) -> Array:
        """The (n, k) distances, in `dtype`, a type of `block.place`."""

    def seeder(self) -> Seeder: ...

    def forget(self) -> None:
        """See `Source.forget`."""

    def close(self) -> None:
        """Release threads and buffers."""


class Source(ABC):
    """Where the rows live. It runs functions over its blocks' kernels, in a fixed order."""

    n: int
    d: int
    metric: Metric
    home: Place
    dtype: Any  # of the centres, in `home`
    data: Any  # X as the caller gave it, for a callable `init`
    kernel_name: str
    distant = False  # each `map` is a round trip, so k-means++ would be too slow

    _assigned: tuple[Array, Tally] | None = None
    _was_final = False

    @abstractmethod
    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        """`function(kernel, *args)` for each block, with the kernel as the last `assign` left it.

        The function must be importable, and return nothing much larger than the centres.
        """

    def reduce[T](self, merge: Callable[[T, T], T], function: Callable[..., T], *args: Any) -> T:
        """The results of `map`, merged near their blocks. The order of merging must not matter."""
        return reduce(merge, self.map(function, *args))

    @abstractmethod
    def rows(self, indices: np.ndarray) -> Array:
        """These rows in `home`, in float64, as the metric sees them."""

    def used_part(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns outside which these `rows` are zero, and the rows' values there, on the host."""
        rows = to_host(self.rows(indices))
        columns = np.flatnonzero(rows.any(axis=0))
        return columns, rows.take(columns, axis=1)

    @abstractmethod
    def subset(self, indices: np.ndarray, weights: np.ndarray | None = None) -> Source:
        """These rows as a source of their own, with their own weights unless others are given."""

    @abstractmethod
    def medians(self) -> Array:
        """The weighted median of each cluster in the last assignment."""

    @abstractmethod
    def seeder(self) -> Seeder:
        """A fresh seeder over all the rows."""

    def sampler(self) -> Seeder:
        """A seeder that will be given no centre, and so only draws rows by their pull."""
        return self.seeder()

    @abstractmethod
    def labels(self) -> Array:
        """The last assignment's labels, in the caller's library."""

    @abstractmethod
    def predict(self, centers: Array) -> Array:
        """Labels for these centres, in the caller's library."""

    @abstractmethod
    def distances(self, centers: Array) -> Array:
        """The (n, k) distances, in the caller's library."""

    @cached_property
    def blank_cost(self) -> float:
        """What the blank rows cost, wherever the centres are."""
        return sum(self.map(_blank_cost)) if self.metric.unit else 0.0

    def export(self, array: Array) -> Array:
        """An array from `home` in the caller's library."""
        return array

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        """What `update` would give, and its summed squared movement, if this source has a quicker way."""
        return None

    def absorbed(self, centers: Array, counts: np.ndarray) -> tuple[Array, np.ndarray] | None:
        """Running means and their `counts` with these rows added, if this source has a quicker way."""
        return None

    def assign(self, centers: Array, *, final: bool = False) -> Tally:
        """`final` says that no update will follow, so the tally may lack its sums."""
        if self._assigned is not None and self._assigned[0] is centers and (final or not self._was_final):
            return self._assigned[1]._replace(changed=0)
        self._assigned, self._was_final = None, final
        tally = self._conclude(centers) if final else self._assign(centers)
        self._assigned = centers, tally
        return tally

    def forget(self) -> None:  # noqa: B027
        """Let go of what the last assignment holds, where that is quick. The next has another k."""

    def labels_for(self, centers: Array) -> Array:
        """Labels for any centres, at no cost if they were the last to be assigned."""
        current = self._assigned is not None and self._assigned[0] is centers
        return self.labels() if current else self.predict(centers)

    def cost(self, centers: Array) -> float:
        """The weighted cost of all rows, for a caller that wants nothing else."""
        self._assigned = None
        return sum(self.map(_cost, centers))

    def _assign(self, centers: Array) -> Tally:
        return reduce(Tally.merge, self.map(_assign_block, centers))

    def _conclude(self, centers: Array) -> Tally:
        return self._assign(centers)

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None:
        """Release all that the blocks hold."""


def _blank_cost(kernel: Kernel) -> float:
    block, xp = kernel.block, kernel.block.place.xp
    if block.blank is None:
        return 0.0
    return float(
        xp.count_nonzero(block.blank) if block.weights is None else xp.sum(block.weights[block.blank])
    )


def _cost(kernel: Kernel, centers: Array) -> float:
    return kernel.cost(centers)


def _assign_block(kernel: Kernel, centers: Array) -> Tally:
    return kernel.assign(centers)
