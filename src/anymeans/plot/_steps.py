"""A fit step by step: as panels, and as a GIF."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.arrays import Array, to_host
from .._core.contract import Source
from .._core.fit import fit
from .._core.lloyd import Step
from .._options import Options, whole
from .._progress import watching
from .._sources import open_source
from ._data import Plane, column_names
from ._scatter import draw_centers, draw_rows, label_axes
from ._style import INK, colors, figure_of, one_axes, panels


class _Frame(NamedTuple):
    title: str
    centers: Array
    cost: float


class _Film:
    """A fit's frames: the winning restart's start and iterations, then each gain made by refinement."""

    def __init__(self, source: Source, options: Options, names: list[str]) -> None:
        plan, runs, refined = options.plan(source), list[list[_Frame]](), list[_Frame]()

        def seeding(rows: Source, k: int, rng: np.random.Generator) -> Array:
            start = plan.seeding(rows, k, rng)
            runs.append([_Frame("start", rows.metric.project(start, rows.dtype), np.inf)])
            return start

        with watching(options.callback, options.progress) as watch:

            def record(step: Step) -> bool:
                if step.phase == "lloyd":
                    runs[-1].append(_Frame(f"iteration {step.iteration}", step._centers, step.cost))
                elif step.cost < (refined or [min((run[-1] for run in runs), key=_cost)])[-1].cost * (0.99):
                    refined.append(_Frame("refining", step._centers, step.cost))
                return watch is not None and watch(step)

            final = fit(source, replace(plan, seeding=seeding), record)

        self.frames = min(runs, key=lambda run: run[-1].cost)
        self._lloyd = len(self.frames)
        if len(final.history) >= self._lloyd and final.history[-1].phase != "lloyd":
            self.frames += [*refined[:-1], _Frame("refined", final.centers, final.cost)]
        self._source, self._plane = source, Plane(source, names)
        self._paths = np.stack([self._plane.place(to_host(frame.centers)) for frame in self.frames])

    def pick(self, count: int) -> list[int]:
        """The start, Lloyd's end and the result, with more from early on, where most happens."""
        total = len(self.frames)
        if total <= count or count == 1:
            return list(range(total))[-count:]
        late = min(total - self._lloyd, count // 3)
        if not late:
            return _early(total, count)
        return _early(self._lloyd, count - late) + list(range(total - late, total))

    def draw(self, ax: Axes, index: int, scale: float) -> None:
        source, frame, palette = self._source, self.frames[index], colors(self._paths.shape[1])
        cost = source.assign(frame.centers).cost
        draw_rows(ax, self._plane, to_host(source.labels()), palette, scale)
        if index < self._lloyd:  # refinement jumps, so it leaves no trail
            ax.plot(*self._paths[: index + 1].transpose(2, 0, 1), color=INK, linewidth=0.9, zorder=2)
        draw_centers(ax, self._paths[index], palette)
        # Every frame gets the same limits.
        ax.update_datalim(self._paths.reshape(-1, 2))
        ax.autoscale()
        label_axes(ax, self._plane)
        ax.set_title(f"{frame.title}: cost {figure_of(cost, 4)}", loc="left", size="medium")


def _early(total: int, count: int) -> list[int]:
    if total <= count:
        return list(range(total))
    skips = np.rint(np.linspace(0, 1, count) ** 3 * (total - count))
    return (np.arange(count) + skips.astype(int)).tolist()


def _cost(frame: _Frame) -> float:
    return frame.cost


def steps(
    X: Any,
    n_clusters: int,
    *,
    n_panels: int = 6,
    feature_names: Sequence[Any] | None = None,
    ax: Sequence[Axes] | None = None,
    **options: Any,
) -> list[Axes]:
    """Run `kmeans(X, n_clusters, **options)`, and draw its progress from the start to the result.

    With `ax`, a collection of axes, there is one panel for each. Lines show where the centres have been.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, row = [[0], [1], [9], [10]], Figure().subplots(1, 2)
    >>> [ax.get_title("left") for ax in steps(X, 2, init=[[0], [1]], ax=row)]
    ['start: cost 145', 'iteration 3: cost 1']
    """
    count = whole("n_panels", n_panels) if ax is None else np.size(ax)  # type: ignore[arg-type]
    checked = Options(n_clusters, **options)
    with open_source(X, checked.request()) as source:
        film = _Film(source, checked, column_names(X, None, source.d, feature_names))
        shown = film.pick(max(1, count))
        columns = 2 if len(shown) == 4 else min(3, len(shown))
        rows = -(-len(shown) // columns)
        axes = panels(ax, rows, columns, (3.3 * columns, 2.9 * rows))
        for panel, index in zip(axes, shown, strict=False):
            film.draw(panel, index, 0.6)
            if ax is None:
                panel.label_outer()
    for spare in axes[len(shown) :]:
        spare.set_axis_off()
    return axes[: len(shown)]


def animate(
    X: Any,
    n_clusters: int,
    path: str | os.PathLike[str],
    *,
    n_frames: int = 30,
    feature_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Run `kmeans(X, n_clusters, **options)`, and write up to `n_frames` steps to `path` as a GIF.

    With `ax`, the frames show that axes' whole figure. The last one stays drawn.

    Examples
    --------
    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ax = animate([[0], [1], [9], [10]], 2, os.path.join(folder, "fit.gif"), init=[[0], [1]])
    ...     os.listdir(folder)
    ['fit.gif']
    """
    if not os.fspath(path).lower().endswith(".gif"):
        raise ValueError(f"path must end in .gif, not {os.fspath(path)!r}.")
    count, checked = whole("n_frames", n_frames), Options(n_clusters, **options)
    ax = one_axes(Figure((5.2, 4), layout="constrained").subplots() if ax is None else ax)
    figure: Any = ax.figure.figure
    writer = PillowWriter(fps=3)
    writer.setup(figure, os.fspath(path))
    with open_source(X, checked.request()) as source:
        film = _Film(source, checked, column_names(X, None, source.d, feature_names))
        for index in film.pick(count):
            for artist in [*ax.collections, *ax.images, *ax.lines]:
                artist.remove()
            film.draw(ax, index, 1)
            writer.grab_frame()
    for _ in range(4):  # a pause on the result
        writer.grab_frame()
    writer.finish()
    return ax
