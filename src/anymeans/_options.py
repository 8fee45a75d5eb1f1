"""Checking a fit's options, and settling each "auto"."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.contract import Source
from ._core.fit import Plan
from ._core.metrics import METRICS
from ._core.seeding import SEEDINGS
from ._core.stopping import Stopping
from ._kernels import CHOICES, Job
from ._sources import Request
from ._sources.inputs import as_centers


def whole(name: str, value: Any, least: int = 1, otherwise: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}{otherwise}, not {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[Any], otherwise: str = "") -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}{otherwise}, not {value!r}.")


def generator(random_state: Any, *, needed: bool = True) -> np.random.Generator:
    if not (random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState)):
        whole("random_state", random_state, 0, ", None, a Generator or a RandomState")
    if not needed:
        return _idle_generator()
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(random_state)


@cache
def _idle_generator() -> np.random.Generator:
    """For a fit that draws nothing. Seeding a new one would take as long as two small iterations."""
    return np.random.default_rng(0)


def request(
    metric: str, job: Job, weights: Any = None, n_threads: int | None = None, *, fitting: bool
) -> Request:
    one_of("metric", metric, METRICS)
    one_of("kernel", job.choice, CHOICES)
    threads = None if n_threads is None else whole("n_threads", n_threads, 1, " or None")
    return Request(METRICS[metric], job, weights, threads, fitting)


def check_rows_for(k: int, source: Source) -> None:
    if k > source.n:
        raise ValueError(
            f"n_samples={source.n} should be >= n_clusters={k}. Ask for fewer clusters than X has rows."
        )


@dataclass(frozen=True)
class Options:
    """The options of `kmeans`, which documents them. Making one checks them."""

    n_clusters: int
    metric: str = "euclidean"
    init: Any = "k-means++"
    n_init: int | str = "auto"
    refine: bool | str = "auto"
    max_iter: int = 300
    stop: str = "shift"
    tol: float = 1e-4
    sample_weight: Any = None
    random_state: Any = None
    sample_size: int | None = None
    kernel: str = "auto"
    n_threads: int | None = None
    callback: Callable[[Any], Any] | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        # NumPy's scalars would overflow in our arithmetic, and spread their type through it.
        for name in ("n_clusters", "n_init", "refine", "max_iter", "sample_size", "n_threads"):
            if isinstance(value := getattr(self, name), np.generic):
                object.__setattr__(self, name, value.item())
        whole("n_clusters", self.n_clusters)
        whole("max_iter", self.max_iter)
        if isinstance(self.init, str) or self.init is None:
            one_of("init", self.init, SEEDINGS, ", an array or a callable")
        if not (isinstance(self.n_init, str) and self.n_init == "auto"):
            whole("n_init", self.n_init, 1, ' or "auto"')
        one_of("refine", self.refine, ("auto", True, False, "thorough"))
        one_of("stop", self.stop, ("shift", "cost"))
        one_of("progress", self.progress, (None, True, False))
        if not (isinstance(self.tol, Real) and 0 <= float(self.tol) < math.inf):
            raise ValueError(f"tol must be a finite number of at least 0, not {self.tol!r}.")
        if self.sample_size is not None:
            whole("sample_size", self.sample_size, self.n_clusters, " (n_clusters) or None")
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function of one argument or None, not {self.callback!r}.")

    @property
    def starts_from_array(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    @property
    def restarts(self) -> int:
        if self.starts_from_array:
            return 1
        if self.n_init == "auto":
            return 1 if self.init in ("k-means++", "k-means||") else 10
        return int(self.n_init)

    @property
    def refinement(self) -> bool | str:
        return not self.starts_from_array if self.refine == "auto" else self.refine

    def request(self, fits: float = 1) -> Request:
        """How to read X for this many fits like this one."""
        passes = min(self.max_iter, 50) * (self.restarts + 3 * bool(self.refinement)) * fits
        job = Job(self.kernel, self.n_clusters, passes)
        return request(self.metric, job, self.sample_weight, self.n_threads, fitting=True)

    @property
    def draws(self) -> bool:
        """Whether a fit takes any random numbers."""
        return not self.starts_from_array or bool(self.refinement) or self.sample_size is not None

    def plan(self, source: Source, *, draws: bool = True) -> Plan:
        check_rows_for(self.n_clusters, source)
        return Plan(
            int(self.n_clusters),
            SEEDINGS[self.init] if isinstance(self.init, str) else self._given_centers,
            self.restarts,
            self.refinement,
            Stopping(self.stop, float(self.tol), int(self.max_iter)),
            generator(self.random_state, needed=draws),
            self.sample_size,
        )

    def _given_centers(self, source: Source, k: int, rng: np.random.Generator) -> Array:
        given, xp = self.init, source.home.xp
        if callable(given):
            given = given(source.data, k, random_state=np.random.RandomState(rng.bit_generator))
        centers = as_centers(given, source.d, source.home, "init")
        if centers.shape[0] != k:
            raise ValueError(
                f"The shape of the initial centers {tuple(centers.shape)} does not match the number of "
                f"clusters {k}. Give init one row for each cluster."
            )
        if centers.dtype != source.dtype and float(xp.max(xp.abs(centers))) > float(
            xp.finfo(source.dtype).max
        ):
            raise ValueError("init holds a value too large for X's type. Start from centres nearer the rows.")
        return xp.astype(centers, xp.float64, copy=False)
