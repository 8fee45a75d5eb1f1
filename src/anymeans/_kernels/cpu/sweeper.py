"""Passes over a block's tiles, and the choice of code that follows from the work they count."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ..._core.arrays import spans
from ..._core.block import Block
from ..cores import default_threads
from .ahead import STRETCH, is_long, reading_ahead
from .codes import WILD, Codes
from .copies import by_rows
from .encoding import encoder_for
from .jit import Entry
from .processor import HAS_INT8, LANES
from .rows import Rows
from .scratch import CHANGED, DOTS, GAPS, MOST_ROWS, REREAD, STEP, Scratch
from .search import Stakes
from .structs import Struct
from .team import Team

_FLOATS_UP_TO = 4  # columns; with so few, one pass does not repay the making of integers
_NARROW_FROM = 48  # columns; with fewer, int8 saves less than its rereading costs
_COPIED_FROM = 8  # columns; with fewer, a row by columns touches few more cache lines
_CACHED_BYTES = 2**21
_BUFFER_VALUES = 2**20  # in the batches of all the threads together
_TILE_VALUES = 2**19  # a tile's codes should stay in the second-level cache
_RESTART_CYCLES = 60_000
# Told of each stretch of tasks that is done, while its rows are still cached.
type Behind = Callable[[int, int], None] | None


def _first_kind(block: Block) -> str:
    if not block.metric.additive:
        return "manhattan"
    if block.d <= _FLOATS_UP_TO and not block.fitting:
        return "float32"
    return "int8" if HAS_INT8 and block.d >= _NARROW_FROM else "int16"


class Sweeper:
    """Codes start as int8 where that is fast, and widen if too many rows have to be read again."""

    def __init__(self, block: Block) -> None:
        self.rows = rows = Rows(block.X, block.metric.name, block.weights)
        if rows.batch * rows.pitch > _BUFFER_VALUES // 64:
            share = _BUFFER_VALUES // (block.threads or default_threads())
            rows.batch = rows.longest_batch = max(1, min(rows.batch, share // rows.pitch))
        # Just short of a power of two, so that a tile's arrays do not share cache sets.
        values = _TILE_VALUES if block.fitting else _TILE_VALUES // 4  # a lone pass returns to the rows too
        tile = max(3 * STEP, min(MOST_ROWS - STEP, values // rows.d, rows.n // 4)) // STEP * STEP
        self.codes = Codes(block, rows, tile)
        self._use(_first_kind(block))
        self.team = Team(block.threads, partial(Scratch, rows, tile))
        self.streams = not block.resident and is_long(block.X)
        self.last_cycles, self._staying = 0.0, False
        self._regret = 0.0  # cycles that these codes have lately cost over the next wider

    def _use(self, kind: str) -> None:
        self.codes.use(kind)
        self.codes.encoder = encoder_for(self.codes).address

    def stay(self) -> None:
        """Many passes will follow, so keep what shortens them, as far as the memory allows."""
        if not self._staying and self.codes.block.resident and not self.rows.manhattan:
            self._ease_rereading()
        self._staying = True
        self.codes.keep()

    def _ease_rereading(self) -> None:
        codes, rows, block, copy = self.codes, self.rows, self.codes.block, None
        if not rows.row_bytes and rows.d >= _COPIED_FROM and block.X.nbytes > _CACHED_BYTES:
            room = codes.room(0.5) - 4 * codes.width - 4 - 8 * rows.weighted  # weights may be a copy too
            copy = by_rows(self.team, block.X, rows.batch, room)
        remember = rows.unit and rows.d >= _NARROW_FROM and (copy is not None or rows.row_bytes > 0)
        if remember or copy is not None:
            codes.read_from(block.X if copy is None else copy, remember_norms=remember)

    def dense_cycles(self, k: int) -> float:
        return self.rows.n * -(-k // LANES) * (self.codes.width + 8) * 0.6

    def reading(self, progress: Callable[[], float]) -> AbstractContextManager[None]:
        """For a pass over the rows in order, of which the fraction `progress()` is done."""
        return reading_ahead(self.rows.array, progress) if self.streams else nullcontext()

    def stream(self, entry: Entry, job: Struct, tasks: int, cycles: float, behind: Behind = None) -> None:
        """Run tasks that share out the rows in order, `cycles` being for all of them."""
        team = self.team
        if not self.streams:
            return team.run(entry, job, tasks, cycles)
        step = tasks if behind is None else tasks * STRETCH // self.rows.array.nbytes + 1
        for span in spans(tasks, step):
            with self.reading(partial(self._progress, span.start, tasks)):
                share = (span.stop - span.start) / tasks
                team.run(entry, job, span.stop, cycles * share, span.start, ordered=True)
            if self.codes.alarm[0]:
                return
            if behind is not None:
                behind(span.start, span.stop)

    def _progress(self, start: int, tasks: int) -> float:
        return max(start, self.team.next_task) / tasks

    def run(self, entry: Entry, job: Struct, tasks: int, cycles: float, behind: Behind = None) -> int | None:
        """`stream` for tasks that open tiles. Counts the labels changed; None if it gave up the codes."""
        codes = self.codes
        cycles += self.rows.n * (4 if codes.ready else self.rows.d + 30)
        try:
            self.stream(entry, job, tasks, cycles, behind)
        finally:
            alarm, codes.alarm[0] = codes.alarm[0], 0
        counts = self.collect()
        if alarm:
            if alarm == WILD:
                codes.check()
                return self.run(entry, job, tasks, cycles, behind)
            self.widen()
            return None
        codes.ready = codes.kept
        reading, measuring, saving = self._prices()
        rereading = counts[REREAD] * reading + counts[GAPS] * measuring
        self.last_cycles = 0.6 * counts[DOTS] + rereading
        self._regret = max(0, self._regret + rereading - counts[DOTS] * saving)
        return counts[CHANGED]

    def _prices(self) -> tuple[float, float, float]:
        """In cycles: reading a row again, an exact gap, and what a product saves over the next wider code."""
        codes, d = self.codes, self.rows.d
        # The next wider code would double the time of the products, or treble it if that is float32.
        saving = 0.6 * codes.width / (codes.width + 8) * (1 if codes.narrow else 2)
        return d * (1 if self.rows.row_bytes else 8) + 200, d / 3 + 30, saving

    def _widening_cycles(self, k: int) -> float:
        encoding = self.rows.n * (2 * self.rows.d + 80)
        # Codes that are made would be lost with their bounds, which only a dense pass can restore.
        return encoding + 4 * self.dense_cycles(k) if self.codes.ready else encoding / 4

    def stakes(self, k: int, passes: int) -> Stakes:
        """For a first search, whose losses this many `passes` would repeat."""
        reading, measuring, saving = self._prices()
        dense = self.dense_cycles(k)
        saving += self._widening_cycles(k) / passes * 0.6 / dense
        return Stakes(
            reading=reading, measuring=measuring, saving=saving, allowance=_RESTART_CYCLES + dense / 200
        )

    def collect(self) -> list[int]:
        counts = [scratch.counts.tolist() for scratch in self.team.scratches]
        for scratch in self.team.scratches:
            scratch.counts.fill(0)
        return counts[0] if len(counts) == 1 else [sum(column) for column in zip(*counts, strict=True)]

    def reconsider(self, k: int) -> None:
        """Widen the codes if they have cost more than that would."""
        if self._regret and not self.codes.floating and self._regret > self._widening_cycles(k):
            self.widen()

    def widen(self) -> None:
        codes, self._regret = self.codes, 0.0
        kept = codes.kept
        self._use("int16" if codes.narrow else "float32")
        if kept:
            codes.keep()

    def close(self) -> None:
        self.team.close()
        self.codes.drop()
        self.codes.read_from(self.codes.block.X)
