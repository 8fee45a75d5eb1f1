"""Driving the search: grouping the centres, and keeping the bounds from one assignment to the next."""

from typing import Any

import numpy as np

from . import across, direct
from .columns import column_reader
from .grouping import shared_order
from .jit import task
from .keys import least_keys, row_keys
from .neighbours import Neighbours
from .panels import Panels, group_shape
from .processor import LANES
from .rows import Rows
from .scratch import MOST_GROUPS, STEP, Scratch
from .search import Search, search_tiles
from .structs import I32, Struct, aligned
from .sweeper import Behind, Sweeper
from .trail import Trail
from .vectors import load, store_first

_GROUP_WORDS = 64  # a group's dot products must outweigh the upkeep of its bounds
_GROUPED_FROM = 400  # and those with all the centres, the listing of rows by group
_WORTH_GROUPING, _GROUPED_ROWS = 50_000, 16  # words of codes, and rows for each centre
# Neighbours pay where the columns are few enough for some centres to be near, and each has many rows.
_NEIGHBOURLY_COLUMNS, _NEIGHBOURLY_ROWS = 32, 128
_FEW_CENTERS = 2 * LANES  # one pass over these saves less by int8 than its rereading costs
_COPIED = 2**16  # labels a task
_LARGEST_GROUP = 2**14  # leaves a key enough digits beside its index


class _Copy(Struct):
    labels: I32
    n: int
    out: I32


@task
def _copy(job: _Copy, _: Scratch, index: int) -> None:
    for row in range(index * _COPIED, min((index + 1) * _COPIED, job.n), STEP):
        store_first(job.out + row, load(job.labels + row, STEP), min(STEP, job.n - row))


def _room_for_bounds(size: int) -> np.ndarray:
    # Refining frees bounds of one size for another. glibc would keep a block of under 32 MB in its heap, so
    # large ones ask for that much. Pages that are never touched take no memory.
    return aligned(max(size, 2**23) if size > 2**22 else size, np.float32, zeroed=False)


class Tracker:
    """Labels for a series of k centres if `tracked`, and otherwise for one, keeping no bounds."""

    def __init__(self, sweeper: Sweeper, *, tracked: bool, barred: np.ndarray | None = None) -> None:
        self._sweeper, codes = sweeper, sweeper.codes
        padded = codes.tiles * codes.tile
        search: Any = Search(codes=codes, panels=None, labels=np.empty(padded, np.int32), tracked=tracked)
        self.search = search
        search.trail = Trail(rows=codes.rows, tile=codes.tile) if tracked else None
        self.trail = search.trail
        search.barring = barred is not None
        search.barred = barred
        self.labels = search.labels[: codes.rows.n]
        self._scattered = False  # the groups no longer reflect where the centres are

    def follow(self, centers: np.ndarray, behind: Behind = None) -> int:
        """Label the rows, and count those whose label changed."""
        sweeper, search = self._sweeper, self.search
        codes, first = sweeper.codes, search.panels is None
        sweeper.reconsider(len(centers))
        if self.is_direct(centers):
            return self._label_directly(centers)
        if not (search.tracked or codes.kept) and codes.narrow and len(centers) <= _FEW_CENTERS:
            sweeper.widen()
        search.first = first
        search.fresh = (
            first or search.panels.kind != codes.kind or (self._scattered and search.panels.groups > 1)
        )
        if search.fresh:
            self._regroup(centers)
        if search.tracked and search.bounds is None:
            search.bounds = _room_for_bounds(len(search.labels) * (search.panels.groups + 1))
            self.trail.labels = search.labels
            self.trail.make_room(codes.tiles)
            search.fresh = True
        search.panels.pack(sweeper.team, centers)
        if search.neighbourly and not search.fresh:
            search.neighbours.survey(sweeper.team)

        cycles = sweeper.dense_cycles(len(centers)) if search.fresh else sweeper.last_cycles
        search.on_trial = first and not codes.floating
        if search.on_trial:
            search.stakes = sweeper.stakes(len(centers), 4 if search.tracked else 1)
        changed = sweeper.run(search_tiles, search, codes.share_out(len(centers)), cycles, behind)
        if changed is None:
            search.panels = None
            self.forget()  # wider codes may get more groups than the bounds have room for
            return self.follow(centers, behind)
        # Starting centres are about to move far, so they are grouped only at their second assignment.
        stale = not search.panels.grouped or (2 * changed > codes.rows.n and not search.fresh)
        plenty = max(_WORTH_GROUPING / (codes.width + 8), _GROUPED_ROWS * len(centers))
        self._scattered = stale and codes.rows.n > plenty
        return changed

    def is_direct(self, centers: np.ndarray) -> bool:
        search = self.search
        return not (search.tracked or search.barring or search.codes.rows.unit) and direct.suits(
            *centers.shape
        )

    def _label_directly(self, centers: np.ndarray) -> int:
        sweeper, codes, (k, d) = self._sweeper, self._sweeper.codes, centers.shape
        self.search.panels = Panels(codes, Rows(centers, codes.block.metric.name), 1)
        self.search.panels.pack(sweeper.team, centers)
        self.search.column_reader = column_reader(codes.rows.array.dtype).address
        ready, cycles = codes.ready, codes.rows.n * k * (d + 1) / 8
        sweeper.run(direct.label_tiles, self.search, codes.share_out(k), cycles)
        codes.ready = ready  # this pass made none
        return codes.rows.n

    def copy_labels(self) -> np.ndarray:
        """On all threads, since first touching the memory takes as long as a late iteration."""
        job = _Copy(labels=self.labels, n=len(self.labels), out=np.empty_like(self.labels))
        self._sweeper.team.run(_copy, job, -(-job.n // _COPIED), job.n)
        return job.out

    def keep_groups(self) -> None:
        """The next search is the last, so grouping the centres anew could not pay."""
        self._scattered = False

    def forget(self) -> None:
        """Let go of all but the labels. The next search starts afresh."""
        self.search.replace(bounds=None)
        if self.search.tracked:
            self.trail.forget()

    def _regroup(self, centers: np.ndarray) -> None:
        search, codes, k = self.search, self._sweeper.codes, len(centers)
        most = min(codes.rows.n // _NEIGHBOURLY_ROWS, _LARGEST_GROUP)
        search.neighbourly = search.tracked and codes.rows.d < _NEIGHBOURLY_COLUMNS and 8 < k <= most
        # As many groups as pay for their bounds, and as there is memory for.
        words = _GROUP_WORDS * (1.5 if search.neighbourly else 1 if search.tracked else 4)
        dense = -(-k // LANES) * (codes.width + 8)
        groups = int(dense / words) if dense >= _GROUPED_FROM else 1
        if search.tracked:
            held = codes.width if codes.kept else 0
            groups = min(groups, int(codes.room(0.7, 4 * (held + min(groups, MOST_GROUPS))) / 4) - held)
        size, groups = group_shape(k, max(1, -(-k // _LARGEST_GROUP), min(groups, MOST_GROUPS)))
        old, order = search.panels, None
        if old is not None and old.kind == codes.kind and groups > 1:
            old.pack(self._sweeper.team, centers)
            order = shared_order(self._sweeper.team, old, size)
        if old is not None and old.groups != groups:
            self.forget()
        search.panels = search.neighbours = old = None
        if search.tracked:
            self.trail.replace(centers=None)
        search.panels = Panels(codes, Rows(centers, codes.block.metric.name), groups, order)
        if across.suits(codes.kind, codes.width) and not search.barring:
            search.panels.least_keys = across.least_keys_across(codes.kind, codes.width).address
        else:
            search.panels.least_keys = least_keys(codes.kind, barring=search.barring).address
        search.panels.row_keys = row_keys(codes.kind).address
        if search.tracked:
            self.trail.centers = search.panels.exact
        if search.neighbourly:
            search.neighbours = Neighbours(search.panels)
