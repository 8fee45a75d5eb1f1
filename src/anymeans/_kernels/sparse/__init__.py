"""The kernel for CSR rows, Euclidean and cosine."""

from functools import partial
from typing import cast

from ..._core.block import Block
from .. import Job
from ..patience import is_worth_loading
from .block import SparseBlock
from .centred import CentredKernel, origin_of
from .kernel import SparseKernel
from .rows import Rows

__all__ = ["SparseBlock", "SparseKernel", "bind_sparse"]


def bind_sparse(block: Block, job: Job) -> SparseKernel:
    """Both sets of loops give the same bits, so small work need not wait for the compiled ones."""
    seconds = job.passes * (3e5 + block.X.nnz * (10 + job.k / 2) + (block.n + block.d) * job.k * 5) * 1e-9
    loops = Rows
    if is_worth_loading(seconds, job.choice, "sparse_sift"):
        from .compiled import CompiledRows

        loops = CompiledRows
    bind = partial(SparseKernel, loops=loops, lasting=job.passes > 2)
    origin = origin_of(block)
    return bind(block) if origin is None else cast(SparseKernel, CentredKernel(block, origin, bind))
