"""Curves: the cost of a fit, the scores of `choose_k`, and silhouettes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._choose_k import Choice
from .._silhouette import row_silhouettes
from ._data import as_fitted, groups_of, metric_of, opened, part
from ._style import INK, PLAIN, colors, figure_of, one_axes


def cost(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cost after each iteration of a `Clustering` or a fitted `KMeans`, then after each refinement.

    Examples
    --------
    >>> from anymeans import kmeans
    >>> from matplotlib.figure import Figure
    >>> result = kmeans([[0], [1], [9], [10]], 2, init=[[0], [1]])
    >>> cost(result, ax=Figure().subplots()).get_title("left")
    'Cost 1 after 3 iterations'
    """
    history = part(result, "history", "history_")
    if not history:
        raise ValueError("result has no history. Give what kmeans returned, or a fitted KMeans.")
    ax, costs = one_axes(ax, (6.4, 3.8)), [record.cost for record in history]
    first = sum(record.phase != "refine" for record in history)
    steps, moves = np.arange(1, len(costs) + 1), len(costs) - first
    marker = "o" if len(costs) <= 60 else ""
    ax.plot(steps[:first], costs[:first], marker=marker, markersize=4, label="Lloyd iterations")
    title = f"Cost {figure_of(costs[-1], 4)} after {first} iteration{'s' * (first != 1)}"
    if moves:
        tail = slice(max(first - 1, 0), None)
        ax.plot(
            steps[tail], costs[tail], marker="D", markersize=4, markevery=slice(1, None), label="refinements"
        )
        ax.legend(frameon=False)
        title += f" and {moves} refinement{'s' * (moves != 1)}"
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="step" if moves else "iteration", ylabel="cost")
    ax.grid(axis="y", color="0.92")
    ax.set_title(title, loc="left")
    return ax


def choose_k(choice: Choice, *, ax: Axes | None = None) -> Axes:
    """Draw the table of `anymeans.choose_k`, with each score scaled to its range and a ring on its best k.

    Examples
    --------
    >>> import anymeans
    >>> from matplotlib.figure import Figure
    >>> choice = anymeans.choose_k([[0], [1], [2], [50], [51], [52]], random_state=0)
    >>> choose_k(choice, ax=Figure().subplots()).get_title("left")
    'k = 2'
    """
    if not isinstance(choice, Choice):
        raise ValueError(f"choice must be what anymeans.choose_k returned, not a {type(choice).__name__}.")
    ax = one_axes(ax, (6.4, 4.2))
    ks, costs, ratios, bics, widths = np.array(choice.table, float).reshape(-1, 5).T
    style: dict[str, Any] = {"marker": "o" if len(ks) <= 40 else "", "markersize": 3}
    ax.plot(ks, _scaled(costs), color="0.6", label="cost", **style)
    scores = {"Calinski-Harabasz": ratios, "BIC, upside down": -bics, "silhouette": widths}
    for ring, (name, values), color in zip((15, 11.5, 8), scores.items(), colors(3), strict=True):
        scaled = _scaled(values)
        ax.plot(ks, scaled, color=color, label=name, **style)
        if not np.isnan(scaled).all():
            ax.plot(ks[np.nanargmax(values)], 1, "o", color=color, markersize=ring, fillstyle="none")

    title = f"k = {choice.k}" if choice.clear else "No clear clusters"
    if choice.k > 1:
        ax.axvline(choice.k, color=INK, linewidth=1, zorder=1)
    if choice.runner_up is not None:
        ax.axvline(choice.runner_up, color=INK, linewidth=1, linestyle=":", zorder=1)
        title += f", in a close call with {choice.runner_up}"
    ax.set_title(title + "; try a wider range" * choice.at_edge, loc="left")
    ax.xaxis.set_major_locator(MaxNLocator(16, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.set(xlabel="k", ylim=(-0.05, 1.08))
    ax.set_yticks([0, 1], ["lowest", "highest"])
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.15),
        ncols=4,
        columnspacing=1,
        handlelength=1.4,
    )
    return ax


def _scaled(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    low, spread = (finite.min(), np.ptp(finite)) if len(finite) else (0, 0)
    return np.clip((values - low) / spread if spread else values - low + 1, 0, 1)


def silhouettes(
    X: Any,
    result: Any,
    *,
    metric: str | None = None,
    sample_size: int | None = 20_000,
    cluster_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's silhouettes in falling order, and their mean.

    The metric is the fit's unless given. More rows than `sample_size` are sampled, and the title says so.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> silhouettes([[0], [1], [10], [11]], [0, 0, 1, 1], ax=Figure().subplots()).get_title("left")
    'Mean silhouette 0.90'
    """
    fitted = as_fitted(X, result)
    with opened(fitted) as source:
        groups = groups_of(result, X, source.n, cluster_names)
    rows, values = row_silhouettes(fitted, groups.codes, metric or metric_of(result), sample_size, 0)
    ax, codes, k = one_axes(ax), groups.codes[rows], len(groups.names)
    sizes, gap = np.bincount(codes, minlength=k), len(rows) / (8 * k)
    runs = np.split(values[np.lexsort((-values, codes))], np.cumsum(sizes)[:-1])
    tops = np.cumsum(sizes + gap) - sizes - gap
    for run, top, color in zip(runs, tops, colors(k), strict=True):
        if len(run):
            at = np.unique(np.linspace(0, len(run) - 1, 300).round().astype(int))
            heights, widths = top + np.append(at, len(run)), run[np.append(at, -1)]
            ax.fill_betweenx(heights, widths, step="post", color=color, linewidth=0)
    every = slice(None, None, -(-k // 25))
    ax.set_yticks((tops + sizes / 2)[every], groups.names[every], **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.axvline(values.mean(), color=INK, linewidth=1, linestyle="--")
    ax.set(
        xlabel="silhouette",
        ylabel="cluster",
        xlim=(min(0, values.min() - 0.02), 1),
        ylim=(tops[-1] + sizes[-1] + gap, -gap),
    )
    sampled = f", on a sample of {len(rows):,} rows" * (len(rows) < len(groups.codes))
    ax.set_title(f"Mean silhouette {values.mean():.2f}{sampled}", loc="left")
    return ax
