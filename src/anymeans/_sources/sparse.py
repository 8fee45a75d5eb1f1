"""Sparse input: any SciPy format becomes a CSR matrix that the kernels can trust."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.arrays import Array
from .._core.block import Block
from .._core.contract import Kernel
from .._kernels import Job
from .._kernels.sparse import bind_sparse
from .._kernels.sparse.block import seen_rows
from .array import ArraySource
from .inputs import check_real, check_shape


class SparseSource(ArraySource):
    def _bind(self, block: Block, job: Job) -> Kernel:
        return bind_sparse(block, job)

    def used_part(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = seen_rows(self._take(indices), self.metric)
        columns = np.flatnonzero(np.bincount(rows.indices))
        return columns, rows[:, columns].toarray()

    def _take(self, index: Array) -> Array:
        return self._block.X[index]

    def _as_given(self, rows: Array) -> Array:
        return rows


def as_csr(X: Any) -> Any:
    """X as a valid CSR matrix. If it is one already, its arrays are shared."""
    check_shape(tuple(X.shape))
    X = (X if hasattr(type(X), "tocsr") else X.sparse.to_coo()).tocsr()
    if not sparse.issparse(X):
        raise ValueError("Sparse rows are clustered on the CPU. Use X.get(), or X.toarray() for the GPU.")
    check_real(X.dtype)
    values = X.data
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    parts = (np.require(a, a.dtype.newbyteorder("="), ["C", "A"]) for a in (values, X.indices, X.indptr))
    # A matrix of our own, because SciPy's checks and flags change the one they are asked about.
    own = sparse.csr_array(X.shape, dtype=values.dtype.newbyteorder("="))
    own.data, own.indices, own.indptr = parts
    try:
        own.check_format(full_check=False)
        # Compiled loops index by these numbers unchecked. SciPy's own check takes twice as long.
        columns, starts = own.indices.view(f"u{own.indices.itemsize}"), own.indptr
        if columns.max(initial=0) >= own.shape[1] or (starts[1:] < starts[:-1]).any():
            own.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}. Build it again.") from error
    return own
