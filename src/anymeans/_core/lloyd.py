"""The one Lloyd loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from .arrays import Array
from .contract import Source, Tally
from .stopping import Stopping
from .update import update


class Record(NamedTuple):
    """One line of a fit's history. The fields are those of the callback's step."""

    iteration: int
    phase: str
    cost: float
    shift: float
    changed: int


@dataclass(frozen=True)
class Step:
    """What a callback sees after an iteration. `centers`, `labels` and `cost` belong together."""

    iteration: int  # from 1
    phase: str  # "lloyd" or "refine"
    cost: float
    shift: float  # summed squared movement of the centres
    changed: int  # rows whose change of cluster caused that movement
    _centers: Array = field(repr=False)
    _source: Source = field(repr=False)

    @cached_property
    def centers(self) -> Array:
        return self._source.export(self._source.home.xp.asarray(self._centers, copy=True))

    @cached_property
    def labels(self) -> Array:
        return self._source.labels_for(self._centers)


type Watcher = Callable[[Step], bool]


class Descent(NamedTuple):
    """Centres with the tally of their own assignment, and how they were reached."""

    centers: Array
    tally: Tally
    cost: float
    history: tuple[Record, ...]
    converged: bool
    stopped: bool  # by the watcher: nothing more may run

    def without_sums(self) -> Self:
        """For keeping: the sums are twice the size of float32 centres."""
        return self._replace(tally=self.tally._replace(sums=None))


def descend(
    source: Source, centers: Array, stopping: Stopping, watch: Watcher | None = None, phase: str = "lloyd"
) -> Descent:
    """Run Lloyd's iteration from `centers`, leaving `source` assigned to the result."""
    xp = source.home.xp
    tally = source.assign(centers)
    cost = tally.cost
    changed = source.n if phase == "lloyd" else tally.changed
    history: list[Record] = []
    converged = stopped = False

    while len(history) < stopping.max_iter and not (converged or stopped):
        moved, shift, refilled = update(source, centers, tally)
        converged = shift == 0
        if not converged:
            centers, cost_before = moved, cost
            del tally  # or two sets of sums would be held
            tally = source.assign(centers)
            cost = tally.cost
            converged = (
                not refilled
                and stopping.is_met(source, tally, shift, cost_before, cost)
                and bool(xp.all(tally.weights > 0))
            )
        history.append(Record(len(history) + 1, phase, cost, shift, changed))
        stopped = watch is not None and watch(Step(*history[-1], centers, source))
        changed = tally.changed

    return Descent(centers, tally, cost, tuple(history), converged, stopped)
