"""One batch of a stream, whose kernel is kept for the next."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.block import Block
from .._core.contract import Kernel, Tally
from .._kernels import Job, bind
from .._kernels.census import census
from .array import ArraySource

MOST_ROWS = 2**16  # with more, a new kernel costs next to nothing


class BatchSource(ArraySource):
    """NumPy rows. `spare` may hold the last batch's kernel, and is left this one's if all goes well."""

    def __init__(self, block: Block, job: Job, data: Array, spare: list[Any]) -> None:
        self._spare = spare
        super().__init__(block, job, data)
        self._tuned: Any = self._kernel if self.kernel_name == "tuned" else None

    def _bind(self, block: Block, job: Job) -> Kernel:
        return bind(block, job, self._spare)

    def __exit__(self, *failure: object) -> None:
        super().__exit__()
        if self._tuned is not None and not any(failure):
            self._spare[:] = [self._tuned]

    def absorbed(self, centers: Array, counts: np.ndarray) -> tuple[Array, np.ndarray] | None:
        self._assigned = None
        return None if self._tuned is None else self._tuned.absorbed(centers, counts)

    def _conclude(self, centers: Array) -> Tally:
        """Costs are added row by row, which needs no sums and gives the same bits with either kernel."""
        kernel = self._kernel
        (kernel.assign if self._tuned is None else self._tuned.follow)(centers)
        return census(self._block, kernel.labels(), kernel.costs(), len(centers))
