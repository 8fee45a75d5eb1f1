"""Choosing the number of clusters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ._core.arrays import Array, to_host
from ._core.clarity import Clarity, clarity
from ._core.contract import Source
from ._core.fit import Plan
from ._core.indices import CRITERIA, SILHOUETTE_ROWS, Ranking, Row, Scorer
from ._core.lloyd import Step, Watcher
from ._core.picking import random_rows
from ._core.sweep import Sweep
from ._kernels import Job
from ._options import Options, one_of, request, whole
from ._progress import watching
from ._result import Clustering, clustering_of
from ._sources import open_source

_FIRST_REACH, _LAST_REACH = 30, 120  # of the range that is picked when none is given
_MOST_KS = 10_000
_NAMES = {"calinski_harabasz": "Calinski-Harabasz", "bic": "BIC", "silhouette": "silhouette"}


class Table(tuple[Row, ...]):
    """A row for each k tried, with the fields `k`, `cost`, `calinski_harabasz`, `bic` and `silhouette`.

    `sampled` is the number of rows that the silhouettes were worked out on, or None if it is all of them.
    `pandas.DataFrame(table)` keeps the fields' names.
    """

    sampled: int | None = None
    chosen: int = 0
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = [["k", "cost", *_NAMES.values()]]
        for k, *scores in self:
            cells = zip(scores, (".6g", ".1f", ".1f", ".3f"), strict=True)
            lines.append(
                [str(k), *("-" if math.isnan(score) else format(score, form) for score, form in cells)]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        marks = ["", *("  <- chosen" * (row.k == self.chosen) for row in self)]
        text = [
            "  ".join(map(str.rjust, line, widths)) + mark for line, mark in zip(lines, marks, strict=True)
        ]
        return "\n".join([*text, *self.notes])


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The result of `choose_k`. Printing it shows the table and the verdict.

    Attributes
    ----------
    k : int
        1 means that there are no clear clusters. It is given only if the range starts at 1 or 2.
    clustering : Clustering
        The fit for `k`.
    table : tuple of rows
        `k`, `cost`, `calinski_harabasz`, `bic` and `silhouette` for each k tried.
    verdict : str
        How sure the choice is, in plain words.
    clear : bool
        Whether the best split stands out from those of data with no clusters.
    best_split : int or None
        The best k above 1, clear or not.
    runner_up : int or None
        The other k in a close call.
    at_edge : bool
        Whether a better k may lie outside the range.
    centers : dict
        The centres for each k in the table. Any of them can be `kmeans`'s `init`.
    """

    k: int
    clustering: Clustering
    table: Table
    verdict: str
    clear: bool
    best_split: int | None
    runner_up: int | None
    at_edge: bool
    centers: dict[int, Array]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"centers": {k: to_host(centers) for k, centers in self.centers.items()}}

    def __repr__(self) -> str:
        return f"{self.table}\n{self.verdict}"


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    criterion: str = "auto",
    metric: str = "euclidean",
    init: Any = "k-means++",
    n_init: int | str = "auto",
    refine: bool | str = "auto",
    max_iter: int = 300,
    stop: str = "shift",
    tol: float = 1e-4,
    sample_weight: Any = None,
    random_state: Any = None,
    sample_size: int | None = None,
    kernel: str = "auto",
    n_threads: int | None = None,
    callback: Callable[[Step], Any] | None = None,
    progress: bool | None = None,
) -> Choice:
    """Cluster X for a range of k, and pick the k that suits it best.

    Parameters
    ----------
    X : (n, d) array
        Anything that `kmeans` takes.
    ks : iterable of int, optional
        Such as `range(2, 21)`. By default 1 to the square root of n, at most 30; if the scores are still
        rising there, the range grows to at most 120.
    criterion : "auto", "calinski_harabasz", "bic" or "silhouette"
        "auto" weighs the favourites of all three.
    init, n_init
        Each k starts from its neighbour's answer. Giving either adds such fresh starts at every k.
    refine : "auto", True, False or "thorough"
        "auto" refines the winner; True and "thorough" refine every k.
    sample_size : int, optional
        Work out the table on this many random rows. The clustering still covers every row.

    The other options are those of `kmeans`.

    Examples
    --------
    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=(300, 2))
    >>> choose_k(noise + np.repeat([[0, 0], [9, 0], [4, 8]], 100, axis=0), random_state=0).k
    3
    >>> choose_k(noise, random_state=0).k
    1
    """
    given = {name: value for name, value in locals().items() if name not in ("X", "ks", "criterion")}
    one_of("criterion", criterion, CRITERIA)
    wanted = None if ks is None else _checked(ks)
    options = Options(wanted[-1] if wanted else 1, **given)
    if options.starts_from_array:
        raise ValueError("init cannot be an array here, since k varies. Name a method, or leave init out.")
    reach, count = (wanted[-1], len(wanted)) if wanted else (_FIRST_REACH, _FIRST_REACH)
    # A warm start needs a fraction of a fit's passes.
    reading = options.request(fits=1 + count / (1 if _works_at_each_k(options) else 20))
    reading = replace(reading, job=replace(reading.job, k=(reach + 1) // 2))

    with ExitStack() as stack:
        source = searched = stack.enter_context(open_source(X, reading))
        watch = stack.enter_context(watching(callback, progress))
        if wanted and reach > source.n:
            raise ValueError(f"ks goes up to {reach}, but X has only {source.n} rows. End the range sooner.")
        plan = options.plan(source)
        if sample_size is not None and sample_size < source.n:
            rows = np.sort(random_rows(source, sample_size, plan.rng, weighted=False))
            searched = stack.enter_context(source.subset(rows)) if len(rows) else source
        return _Search(searched, plan, watch, options, criterion, wanted).choice(source, X)


def _checked(ks: Any) -> list[int]:
    if isinstance(ks, str) or not isinstance(ks, Iterable):
        raise ValueError(f"ks must be the values of k to try, such as range(2, 11), not {ks!r}.")
    values = [whole("Each of ks", k) for k in islice(ks, _MOST_KS + 1)]
    if not 0 < len(values) <= _MOST_KS:
        raise ValueError(f"ks must hold between 1 and {_MOST_KS:,} values of k, such as range(2, 11).")
    return sorted(set(values))


def _works_at_each_k(options: Options) -> bool:
    return _restarts(options) or options.refine in (True, "thorough")


def _restarts(options: Options) -> bool:
    return options.n_init != "auto" or options.init != "k-means++"


def _open_noise(kernel: str, k: int, rows: np.ndarray, weights: Any) -> AbstractContextManager[Source]:
    job = Job("portable" if kernel == "portable" else "auto", k, 20)
    return open_source(rows, request("euclidean", job, weights, 1, fitting=False))


class _Search:
    """Runs the sweep, and judges it."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        watch: Watcher | None,
        options: Options,
        criterion: str,
        ks: list[int] | None,
    ) -> None:
        self._options, self._criterion = options, criterion
        self._sweep = sweep = Sweep(source, plan, watch, max(4096, 64 * (ks[-1] if ks else _LAST_REACH)))
        self._scorer = Scorer(sweep)
        self._ks: list[int] = []  # of those asked for, the ones reached
        self._asked = ks or []
        if ks:
            ranking = self._try(ks)
        else:
            most = min(_LAST_REACH, max(1, math.ceil(math.sqrt(sweep.rows)), min(sweep.rows // 2, 8)))
            ranking = self._try(list(range(1, min(_FIRST_REACH, most) + 1)))
            while ranking and self._asked[-1] < most and self._is_rising(ranking) and not sweep.stopped:
                ranking = self._try(list(range(1, min(2 * self._asked[-1], most) + 1)))
        while ranking and not (sweep.stages[ranking.best].polished or sweep.stopped):
            sweep.polish(ranking.best)
            ranking = self._rank()
        self._ranking = ranking
        opener = partial(_open_noise, options.kernel, ranking.best if ranking else 1)
        self._clarity = (
            clarity(sweep, self._scorer, ranking.best, plan.rng, opener) if ranking else Clarity(False, False)
        )

    def _try(self, ks: list[int]) -> Ranking | None:
        sweep, new, self._asked = self._sweep, set(ks) - set(self._ks), ks
        # Steps beyond each end show whether the cost bends there.
        low, high = (ks[1] - ks[0], ks[-1] - ks[-2]) if len(ks) > 1 else (1, 1)
        beyond = (ks[0] - low, ks[-1] + high, ks[-1] + 2 * high)
        sweep.cover([*ks, *(min(max(1, k), sweep.source.n) for k in beyond)])
        for k in sorted(new & sweep.stages.keys() - {1}):
            if _restarts(self._options):
                sweep.restart(k)
            if self._options.refine in (True, "thorough"):
                sweep.polish(k)
        return self._rank()

    def _rank(self) -> Ranking | None:
        stages = self._sweep.stages
        # Past the number of distinct rows there is nothing to find, so that number stands in for the rest.
        last = min((k for k, stage in stages.items() if stage.exact), default=self._asked[-1])
        self._ks = sorted({min(k, last) for k in self._asked} & stages.keys())
        return self._scorer.rank(self._ks, self._criterion)

    def _is_rising(self, ranking: Ranking) -> bool:
        """Whether a better k may lie above the range."""
        top = self._ks[-1]
        if self._sweep.stages[top].exact or top >= self._sweep.rows - 1:
            return False
        high = [k > 0.9 * top for k in ranking.favorites.values()]
        return ranking.best == top or (self._criterion == "auto" and sum(high) > 1)

    def choice(self, source: Source, X: Any) -> Choice:
        """The result, with its clustering covering all of `source`."""
        sweep, ranking, ks, clear = self._sweep, self._ranking, self._ks, self._clarity.clear
        k = ranking.best if ranking and (clear or ks[0] > 2) else ks[0] if ks and ks[0] > 2 else 1
        descent = sweep.stages[k].descent
        tally = source.assign(descent.centers)
        descent = descent._replace(tally=tally, cost=tally.cost)

        table = Table(map(self._scorer.row, ks))
        table.chosen = k
        if sweep.source is not source:
            table.notes += (f"The table is for a sample of {sweep.source.n:,} of the {source.n:,} rows.",)
        if sweep.rows > SILHOUETTE_ROWS or sweep.source is not source:
            table.sampled = min(sweep.rows, SILHOUETTE_ROWS)
            table.notes += (f"Silhouettes are from a sample of {table.sampled:,} of the {source.n:,} rows.",)

        rising = ranking is not None and k > 1 and self._is_rising(ranking)
        lowest = k > 2 and k == ks[0] and not sweep.stages[k].exact
        runner_up = ranking.runner_up if ranking and k > 1 else None
        return Choice(
            k=k,
            clustering=clustering_of(source, descent, X),
            table=table,
            verdict=self._verdict(k, to_host(tally.counts), runner_up, rising, lowest),
            clear=clear,
            best_split=ranking.best if ranking else None,
            runner_up=runner_up,
            at_edge=rising or lowest,
            centers={j: source.export(sweep.stages[j].descent.centers) for j in ks},
        )

    def _verdict(self, k: int, sizes: np.ndarray, runner_up: int | None, rising: bool, lowest: bool) -> str:
        sweep, ranking, ks = self._sweep, self._ranking, self._ks
        if sweep.stages[1].exact:
            return "There are no clear clusters: all the rows are alike."
        if ranking is None:
            cause = (
                "the search was stopped"
                if sweep.stopped
                else "there is no split that the rows are enough to judge"
            )
            said = [f"No clear clusters were found: {cause}."]
        elif not self._clarity.clear:
            said = [
                f"There are no clear clusters for k up to {ks[-1]}: the best split, into {ranking.best}, "
                "is hardly cleaner than a split of random noise."
            ]
        elif sweep.stages[k].exact:
            said = [f"k = {k} is a clear choice: there are only {k} distinct rows."]
        elif runner_up is not None:
            said = [f"k = {k} is a close call: k = {runner_up} is about as good."]
            said += ["The clusters touch or overlap."] * (not self._clarity.sharp)
        elif not self._clarity.sharp:
            said = [f"k = {k} is the best choice, but the clusters touch or overlap."]
        else:
            said = [
                f"k = {k} is {'the best choice in this range' if rising or lowest else 'a clear choice'}."
            ]

        if rising and k < ks[-1]:
            said.append(
                f"Some scores are still rising at the edge of the range, k = {ks[-1]}: try larger k too."
            )
        elif rising or lowest:
            sides = " and ".join(["smaller"] * lowest + ["larger"] * rising)
            said.append(f"It lies at the edge of the range: try {sides} k too.")
        if k > 1 and (fewest := int(sizes.min())) < min(5, sizes.sum() / k / 10):
            said.append(f"One cluster has only {fewest} row{'s' * (fewest != 1)}: check for outliers.")
        if ranking and sweep.stopped:
            said.append("The search was stopped early.")
        return " ".join(said)
