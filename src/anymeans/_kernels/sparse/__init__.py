"""The kernel for CSR rows, Euclidean and cosine."""

from typing import cast

from ..._core.block import Block
from .. import Job
from ..patience import is_worth_loading
from .block import SparseBlock
from .centred import Centred, moved_to, origin_of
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
    origin = origin_of(block)
    kernel = SparseKernel(block if origin is None else moved_to(origin, block), loops, job.passes > 2)
    return kernel if origin is None else cast(SparseKernel, Centred(kernel, block, origin))
