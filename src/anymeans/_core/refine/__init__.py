"""Improving a converged descent: `search` chooses among the moves in `breathing` and `polish`."""

from collections.abc import Callable
from itertools import chain
from operator import methodcaller

import numpy as np

from ..arrays import Array
from ..contract import Kernel, Source
from ..lloyd import Descent, Record, Step, Watcher
from ..stopping import Stopping
from ..update import movement
from .search import Search

_FEW_LABELS = 2**20  # are better kept than found again


def refine(
    source: Source,
    descent: Descent,
    stopping: Stopping,
    rng: np.random.Generator,
    watch: Watcher | None,
    *,
    thorough: bool,
) -> Descent:
    """A descent that costs no more, with one more record for each move that was accepted.

    `watch` sees the accepted moves alone. `source` may be left assigned to a trial.
    """
    best, xp, weights = descent, source.home.xp, descent.tally.weights
    least = source.blank_cost + source.metric.noise(float(xp.finfo(source.dtype).eps)) * float(
        xp.sum(weights)
    )
    # A converged descent leaves a cluster empty only if every row is on a centre.
    if not 1 < best.centers.shape[0] < source.n or best.cost <= least or not xp.all(weights > 0):
        return best
    search = Search(source, descent, stopping, rng)
    count_changed = _counter(source, best.centers)
    for found in chain(search.climb(), search.roam() if thorough else ()):
        source.assign(found.centers)
        shift = movement(found.centers, best.centers)
        changed, count_changed = count_changed(), _counter(source, found.centers)
        record = Record(len(best.history) + 1, "refine", found.cost, shift, changed)
        stopped = watch is not None and watch(Step(*record, found.centers, source))
        best = found._replace(history=(*best.history, record), stopped=stopped)
        if stopped:
            break
    return best


def _counter(source: Source, centers: Array) -> Callable[[], int]:
    """A function that counts the rows whose label is not the one that they have under `centers`."""
    if source.distant or source.n > _FEW_LABELS:
        return lambda: sum(source.map(_count_changed, centers))
    source.assign(centers)
    (labels,) = source.map(methodcaller("labels"))
    return lambda: sum(source.map(_count_changed, None, labels))


def _count_changed(kernel: Kernel, centers: Array, labels: Array | None = None) -> int:
    before = kernel.predict(centers) if labels is None else labels
    return int(kernel.block.place.xp.count_nonzero(kernel.labels() != before))
