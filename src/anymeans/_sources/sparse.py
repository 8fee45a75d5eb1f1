"""Sparse input: any SciPy format becomes a CSR matrix that the kernels can trust."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.arrays import Array
from .._core.block import Block
from .._core.contract import Kernel
from .._kernels import Job
from .._kernels.sparse import bind_sparse
from .._kernels.sparse.block import refuse_format, seen_rows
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
    """X as a CSR matrix, valid but for its column numbers, which the kernel checks. Arrays are shared."""
    check_shape(tuple(X.shape))
    X = (X if hasattr(type(X), "tocsr") else X.sparse.to_coo()).tocsr()
    if not sparse.issparse(X):
        raise ValueError("Sparse rows are clustered on the CPU. Use X.get(), or X.toarray() for the GPU.")
    check_real(X.dtype)
    values = X.data
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float32 if values.itemsize < 4 else np.float64)
    # A matrix of our own, because SciPy's checks and flags change the one they are asked about. Its
    # constructor takes as long as an iteration of a small fit.
    own = object.__new__(sparse.csr_array)
    vars(own).update(vars(X))
    own.data, own.indices, own.indptr = values, columns, starts = [
        _plain(a) for a in (values, X.indices, X.indptr)
    ]
    whole = starts.shape == (X.shape[0] + 1,) and columns.shape == values.shape == (starts[-1],)
    if not (
        whole and starts[0] == 0 and columns.dtype == starts.dtype and starts.dtype in (np.int32, np.int64)
    ):
        try:
            own.check_format(full_check=False)
        except ValueError as error:
            refuse_format(error)
    if np.count_nonzero(own.indptr[1:] < own.indptr[:-1]):
        refuse_format("its index pointer must not fall")
    return own


def _plain(array: np.ndarray) -> np.ndarray:
    plain = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array if plain else np.array(array, array.dtype.newbyteorder("="), order="C")
