"""Gaps from rows to every centre, to about ten digits."""

from collections.abc import Iterator

from ..._core.arrays import Array, patch
from ..._core.block import Block
from .nearest import is_few, pair_gaps

# A gap this far below the squared norms has lost too many digits to cancellation.
_CANCELLED = 2.0**-16


def all_gaps(block: Block, centers: Array, origin: Array | None) -> Iterator[tuple[slice, Array]]:
    """The (rows, centres) gaps for each run of rows."""
    xp, k = block.place.xp, centers.shape[0]
    if not (block.metric.additive and block.place.has_float64) or is_few(block.n, k, block.d):
        for span in block.spans(k * block.d):
            yield span, block.metric.gap(block.rows(span)[:, None, :], centers)
        return

    shifted = centers if origin is None else centers - origin
    factors, terms = (-2 * shifted).T, xp.vecdot(shifted, shifted)
    for span in block.spans(max(k, block.d), least=min(512, 2**20 // max(k, block.d) + 1)):
        rows = block.rows(span)
        x = rows if origin is None else rows - origin
        norms = xp.vecdot(x, x)[:, None]
        gaps = x @ factors
        gaps += terms
        gaps += norms
        # A centre this close to a row has much the same norm as the row.
        cancelled = gaps <= norms * _CANCELLED
        yield (
            span,
            patch(gaps, cancelled, pair_gaps(block, rows, centers, cancelled)) if xp.any(cancelled) else gaps,
        )
