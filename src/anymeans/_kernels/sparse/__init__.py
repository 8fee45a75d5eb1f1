"""The kernel for CSR rows, Euclidean and cosine."""

from ..._core.block import Block
from ..._core.contract import Kernel
from .. import Job
from .block import SparseBlock
from .kernel import SparseKernel

__all__ = ["SparseBlock", "bind_sparse"]


def bind_sparse(block: Block, job: Job) -> Kernel:
    return SparseKernel(block, lasting=job.passes > 1)
