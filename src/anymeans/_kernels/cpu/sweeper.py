"""Passes over a block's tiles, and the choice of code that follows from the work they count."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ..._core.block import Block
from ..cores import default_threads
from .ahead import STRETCH, is_long, reading_ahead
from .codes import Codes
from .copies import by_rows
from .jit import Entry
from .processor import HAS_INT8, LANES
from .rows import Rows
from .scratch import CHANGED, DOTS, GAPS, MOST_ROWS, REREAD, STEP, WILD, Scratch
from .structs import Struct
from .team import Team

_FLOATS_UP_TO = 4  # columns; with so few, one pass does not repay the making of integers
_NARROW_FROM = 48  # columns; with fewer, int8 saves less than its rereading costs
_COPIED_FROM = 8  # columns; with fewer, a row by columns touches few more cache lines
_CACHED_BYTES = 2**21
_BUFFER_VALUES = 2**20  # in the batches of all the threads together
_TILE_VALUES = 2**19  # a tile's codes should stay in the second-level cache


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
        self.codes.use(_first_kind(block))
        self.team = Team(block.threads, partial(Scratch, rows, tile))
        self.streams = not block.resident and is_long(block.X)
        self.last_cycles, self._staying = 0.0, False
        self._regret = 0.0  # cycles that these codes have lately cost over the next wider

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

    def stream(
        self,
        entry: Entry,
        job: Struct,
        tasks: int,
        cycles: float,
        first: int = 0,
        stop: int | None = None,
        behind: Callable[[int, int], None] | None = None,
    ) -> None:
        """Run tasks that share out the rows in order, `cycles` being for all of them.

        `behind(start, stop)` is told of each stretch of tasks that is done, while its rows are still cached.
        """
        stop, team = tasks if stop is None else stop, self.team
        if not self.streams:
            return team.run(entry, job, stop, cycles * (stop - first) / tasks, first)
        step = tasks if behind is None else tasks * STRETCH // self.rows.array.nbytes + 1
        for start in range(first, stop, step):
            end = min(start + step, stop)
            with self.reading(lambda start=start: max(start, team.next_task) / tasks):  # type: ignore[misc]
                team.run(entry, job, end, cycles * (end - start) / tasks, start, ordered=True)
            if behind is not None:
                behind(start if start > first else 0, end)

    def run(
        self,
        entry: Entry,
        job: Struct,
        tasks: int,
        cycles: float,
        first: int = 0,
        stop: int | None = None,
        behind: Callable[[int, int], None] | None = None,
    ) -> int:
        """Run tasks that open tiles, `cycles` being for all of them. Returns how many labels changed."""
        codes, d = self.codes, self.rows.d
        stop = tasks if stop is None else stop
        cycles += self.rows.n * (4 if codes.ready else d + 30)
        while True:
            self.stream(entry, job, tasks, cycles, first, stop, behind)
            counts = self._collect()
            if not counts[WILD]:
                break
            codes.check()
        if stop == tasks:
            codes.ready = codes.kept
        filtering = 0.6 * counts[DOTS]
        reading = d * (1 if self.rows.row_bytes else 8) + 200
        rereading = counts[REREAD] * reading + counts[GAPS] * (d / 3 + 30)
        self.last_cycles = filtering + rereading
        # The next wider code would double the time of the products, or treble it if that is float32.
        saved = filtering * codes.width / (codes.width + 8) * (1 if codes.narrow else 2)
        earlier = self._regret if stop == tasks else 0  # a trial of a few tiles is judged on its own
        self._regret = max(0, earlier + rereading - saved)
        return counts[CHANGED]

    def _collect(self) -> list[int]:
        counts = [scratch.counts.tolist() for scratch in self.team.scratches]
        for scratch in self.team.scratches:
            scratch.counts.fill(0)
        return counts[0] if len(counts) == 1 else [sum(column) for column in zip(*counts, strict=True)]

    def reconsider(self, k: int, share: float = 1) -> bool:
        """Widen the codes if they have cost more than that would, going by this share of the rows."""
        codes = self.codes
        if codes.floating or not self._regret:
            return False
        # Codes that are made would be lost with their bounds, which only a dense pass can restore.
        encoding = self.rows.n * (2 * self.rows.d + 80)
        if self._regret <= share * (encoding + 4 * self.dense_cycles(k) if codes.ready else encoding / 4):
            return False
        kept, self._regret = codes.kept, 0.0
        codes.use("int16" if codes.narrow else "float32")
        if kept:
            codes.keep()
        return True

    def close(self) -> None:
        self.team.close()
        self.codes.use(self.codes.kind)
        self.codes.read_from(self.codes.block.X)
