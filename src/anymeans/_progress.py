"""Watching a fit: the caller's callback and the progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._core.lloyd import Step, Watcher

_PATIENCE = 2.0  # seconds before an unrequested bar appears


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def watching(callback: Callable[[Step], Any] | None, progress: bool | None) -> Iterator[Watcher | None]:
    show = _has_audience() if progress is None else progress
    if callback is None and not show:
        yield None
        return
    due = time.monotonic() + (0 if progress else _PATIENCE)
    bar, steps = None, 0

    def watch(step: Step) -> bool:
        nonlocal bar, steps
        if show and bar is None and time.monotonic() >= due:
            from tqdm import tqdm

            bar = tqdm(desc="k-means", unit=" iterations", initial=steps, leave=bool(progress))
        steps += 1
        if bar is not None:
            bar.set_postfix_str(f"{step.phase}, cost {step.cost:.6g}, {step.changed} moved", refresh=False)
            bar.update()
        answer = None if callback is None else callback(step)
        # Only a boolean stops a fit: a callback that returns what it logged or drew must not.
        return isinstance(answer, bool | np.bool_) and bool(answer)

    try:
        yield watch
    finally:
        if bar is not None:
            bar.close()
