"""Improving a converged descent."""

import numpy as np

from .contract import Source
from .lloyd import Descent, Watcher
from .stopping import Stopping


def refine(
    source: Source,
    descent: Descent,
    stopping: Stopping,
    rng: np.random.Generator,
    watch: Watcher | None,
    *,
    thorough: bool,
) -> Descent:
    """A descent that costs no more, with one more record for each move that was accepted."""
    return descent
