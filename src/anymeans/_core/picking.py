"""Picking rows from a source by a score, with only the winners leaving their block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Place, to_host
from .contract import Kernel, Source

type Scores = Callable[[slice], Array]  # for any run of a block's rows


class Picks(NamedTuple):
    """Rows by falling score."""

    rows: np.ndarray
    scores: np.ndarray


def top_rows(source: Source, count: int, score: Callable[..., Array | Scores], *args: Any) -> Picks:
    """The first row to hold each of the `count` highest positive values of `score(kernel, *args)`.

    Equal rows score equally, so no two picks are copies of one another.
    """
    return _merge(source.map(_top_of_block, count, score, *args), count)


def random_rows(source: Source, count: int, rng: np.random.Generator, *, weighted: bool) -> np.ndarray:
    """Up to `count` different rows that pull, drawn evenly or by weight (Efraimidis and Spirakis 2006)."""
    seed = int(rng.integers(2**63))
    if all(source.map(_is_even, weighted)):
        return np.random.default_rng(seed).choice(source.n, count, replace=False)
    return top_rows(source, count, _lottery, seed, weighted).rows


def costly_rows(
    source: Source, count: int, total: float, rng: np.random.Generator, noise: float = 0
) -> np.ndarray:
    """Up to `count` different rows, drawn by their weighted cost in the last assignment, which cost `total`.

    This is priority sampling (Duffield, Lund and Thorup 2007). No row that costs `noise` or less is drawn.
    """
    return top_rows(source, count, _priority, total or 1.0, int(rng.integers(2**63)), noise).rows


def box_points(source: Source, count: int, rng: np.random.Generator) -> Array:
    """Points drawn evenly from the bounding box of the rows that pull."""
    lows, highs = zip(*source.map(_extent), strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    if not np.all(low <= high):  # no row pulls
        return source.home.full((count, source.d), 0)
    return source.home.put(low + (high - low) * rng.random((count, source.d)))


def _extent(kernel: Kernel) -> tuple[np.ndarray, np.ndarray]:
    _ = kernel.block.peak
    low, high = kernel.block.extent()
    return to_host(low), to_host(high)


def uniforms(kernel: Kernel, seed: int, span: slice = slice(None)) -> Array:
    """A number in [0, 1) for each row, which depends on the row's position and not on its block."""
    block = kernel.block
    start, stop, _ = span.indices(block.n)
    stream = np.random.Generator(np.random.PCG64(seed).advance(block.start + start))
    return block.place.put(stream.random(stop - start), block.place.wide)


def _is_even(kernel: Kernel, weighted: bool) -> bool:
    pull, xp = kernel.block.pull, kernel.block.place.xp
    return pull is None or bool(xp.all(pull == 1 if weighted else pull > 0))


def _lottery(kernel: Kernel, seed: int, weighted: bool) -> Scores:
    pull, xp = kernel.block.pull, kernel.block.place.xp

    def scores(span: slice) -> Array:
        share = 1 if pull is None else pull[span] if weighted else xp.sign(pull[span])
        return share / (1e-30 - xp.log1p(-0.999999 * uniforms(kernel, seed, span)))

    return scores


def _priority(kernel: Kernel, total: float, seed: int, noise: float) -> Scores:
    # Read here, or each thread would make the pulls for itself.
    pull, costs, xp = kernel.block.pull, kernel.costs(), kernel.block.place.xp

    def scores(span: slice) -> Array:
        own = costs[span] * xp.astype(costs[span] > noise, costs.dtype) if noise else costs[span]
        # As shares they fit a float32, which hides the last digits, in which kernels differ.
        shares = (own if pull is None else own * pull[span]) / total
        return xp.astype(shares / (uniforms(kernel, seed, span) + 1e-12), xp.float32)

    return scores


def _top_of_block(kernel: Kernel, count: int, score: Callable[..., Array | Scores], *args: Any) -> Picks:
    block, given, xp = kernel.block, score(kernel, *args), kernel.block.place.xp
    best = none = Picks(np.zeros(0, np.int64), np.zeros(0))

    def top_of(span: slice) -> Picks:
        # Few rows beat the lowest of enough earlier picks, however stale, and only those need sorting.
        scores, earlier = given(span) if callable(given) else given[span], best.scores
        rows = xp.nonzero(scores > (float(earlier[-1]) if len(earlier) == count else 0))[0]
        top = _top(block.place, rows, xp.take(scores, rows), count) if rows.shape[0] else none
        return top._replace(rows=top.rows + block.start + span.start)

    for top in block.by_runs(top_of):
        best = _merge([best, top], count)
    return best


def _top(place: Place, rows: Array, scores: Array, count: int) -> Picks:
    xp = place.xp
    values = xp.sort(xp.unique_values(scores), stable=False)
    order = xp.nonzero(scores >= values[max(0, values.shape[0] - count)])[0]
    order = xp.take(order, xp.argsort(xp.take(scores, order), stable=True))
    rows, scores = xp.take(rows, order), xp.take(scores, order)
    first = scores > xp.concat([place.full(1, 0, scores.dtype), scores])[:-1]
    return Picks(to_host(rows[first]).astype(np.int64), to_host(scores[first]))


def _merge(parts: list[Picks], count: int) -> Picks:
    rows, scores = (np.concatenate(field) for field in zip(*parts, strict=True))
    first = np.unique(scores, return_index=True)[1][::-1][:count]
    return Picks(rows[first], scores[first])
