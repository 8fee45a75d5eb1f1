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
    slim = k < 16  # loops are then quickest when they run along the rows
    cheap = is_few(block.n, k, block.d) or (slim and block.d <= 4)
    if cheap or not (block.metric.additive and block.place.has_float64):
        for span in block.spans(k * block.d):
            yield span, block.metric.gap(block.run(span)[:, None, :], centers)
        return

    shifted = centers if origin is None else centers - origin
    terms = xp.vecdot(shifted, shifted)[:, None]
    # With more centres than columns, the product adds the norms sooner than two more passes would.
    folded = k > 2 * block.d and not slim
    factors = xp.concat([-2 * shifted, terms, xp.ones_like(terms)], axis=1) if folded else -2 * shifted
    for span in block.spans(max(k, block.d), least=min(500, 2**20 // max(k, block.d) + 1)):
        rows = block.rows(span)
        x = rows if origin is None else rows - origin
        norms = xp.vecdot(x, x) if slim else xp.vecdot(x, x)[:, None]
        if folded:
            gaps = xp.concat([x, xp.ones_like(norms), norms], axis=1) @ factors.T
        else:
            gaps = factors @ x.T if slim else x @ factors.T
            gaps += terms if slim else terms.T
            gaps += norms
        # A centre this close to a row has much the same norm as the row.
        cancelled = gaps <= norms * _CANCELLED
        if xp.count_nonzero(cancelled):
            down, across = (centers, rows) if slim else (rows, centers)
            gaps = patch(gaps, cancelled, pair_gaps(block, down, across, cancelled))
        yield span, gaps.T if slim else gaps
