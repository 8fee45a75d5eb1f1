"""Rows in a Dask array or data frame, on the local scheduler or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..._core.contract import Source
from ..._extras import require

if TYPE_CHECKING:
    from .. import Request


@contextmanager
def open_dask(X: Any, request: Request) -> Iterator[Source]:
    require("dask.array", "dask")
    from .shard import Setup
    from .source import DaskSource

    setup = Setup(request.metric, request.job, request.threads, request.fitting)
    with DaskSource(X, request.weights, setup) as source:
        yield source
