"""Rows on a plane, coloured by cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ._data import Groups, Plane, as_fitted, column_names, groups_of, metric_of, opened
from ._style import INK, PLAIN, colors, legend, one_axes, panels

_MOST_DOTS = 20_000  # more rows become one image
_PIXELS = 300
_MOST_NUMBERED, _MOST_LISTED = 40, 12


def clusters(
    X: Any,
    result: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    cluster_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows by cluster, with the centres.

    `result` is a `Clustering`, a fitted estimator or an array of labels. More than two columns are projected
    on their principal axes. Above 20,000 rows, each pixel shows the mean colour and the density of its rows.

    Examples
    --------
    >>> from anymeans import kmeans
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [0, 2], [9, 0], [9, 2]]
    >>> clusters(X, kmeans(X, 2), ax=Figure().subplots()).get_title("left")
    '2 clusters of 4 rows'
    """
    plane, groups = _read(X, result, feature_names, cluster_names)
    ax, k = one_axes(ax), len(groups.names)
    _draw_groups(ax, plane, groups, colors(k), loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"{k} cluster{'s' * (k != 1)} of {len(groups.codes):,} rows", loc="left")
    return ax


def compare(
    X: Any,
    classes: Any,
    result: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the true classes beside the clusters found, on a pair of axes.

    Each cluster takes the colour of the class that it is matched with, one to one, so that most rows agree.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> X, pair = [[0, 0], [0, 2], [9, 0], [9, 2]], Figure().subplots(1, 2)
    >>> compare(X, ["a", "a", "b", "b"], [1, 1, 0, 0], ax=pair)[1].get_title("left")
    '2 clusters: 100.0% of rows agree'
    """
    from scipy.optimize import linear_sum_assignment

    plane, found = _read(X, result, feature_names, None)
    truth = groups_of(classes, X, len(found.codes), None, "classes")
    k, known = len(found.names), len(truth.names)
    if k * known > 10**7:
        raise ValueError(
            f"classes has {known:,} values, too many to match with {k:,} clusters. Give each row's class."
        )
    pair = panels(ax, 1, 2, (10.5, 5))
    if len(pair) != 2:
        raise ValueError("ax must be a pair of axes, such as pyplot.subplots(1, 2)[1].")
    shared = np.bincount(found.codes * known + truth.codes, minlength=k * known).reshape(k, known)
    matched, partners = linear_sum_assignment(shared, maximize=True)
    slots = np.full(k, -1)
    slots[matched] = partners
    slots[slots < 0] = np.arange(known, k)
    palette = colors(max(k, known))
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.13), "ncols": 3, "columnspacing": 0.8}
    _draw_groups(pair[0], plane, truth, palette[:known], **below)
    _draw_groups(pair[1], plane, found, palette[slots], **below)
    pair[0].set_title(f"{known} true class{'es' * (known != 1)}", loc="left")
    agree = shared[matched, partners].sum() / len(found.codes)
    pair[1].set_title(f"{k} cluster{'s' * (k != 1)}: {agree:.1%} of rows agree", loc="left")
    return pair


def _read(
    X: Any, result: Any, feature_names: Sequence[Any] | None, cluster_names: Sequence[Any] | None
) -> tuple[Plane, Groups]:
    with opened(as_fitted(X, result), metric_of(result)) as source:
        groups = groups_of(result, X, source.n, cluster_names)
        return Plane(source, column_names(X, result, source.d, feature_names)), groups


def _draw_groups(ax: Axes, plane: Plane, groups: Groups, palette: np.ndarray, **placement: Any) -> None:
    draw_rows(ax, plane, groups.codes, palette)
    label_axes(ax, plane)
    names = groups.names
    if groups.centers is not None:
        short = max(map(len, names)) <= 3
        tags = names if short else [str(j) for j in range(len(names))]
        draw_centers(ax, plane.place(groups.centers), palette, tags)
        names = names if short else [f"{tag}: {name}" for tag, name in zip(tags, names, strict=True)]
    if len(names) <= _MOST_LISTED:
        dots = [Line2D([], [], color=color, marker="o", linestyle="") for color in palette]
        texts = [
            f"{name} ({size:,} row{'s' * (size != 1)})"
            for name, size in zip(names, groups.sizes.tolist(), strict=True)
        ]
        legend(ax, dots, texts, handletextpad=0.1, **placement)


def label_axes(ax: Axes, plane: Plane) -> None:
    ax.set_xlabel(plane.titles[0], **PLAIN)
    ax.set_ylabel(plane.titles[1], **PLAIN)
    if plane.jittered:
        ax.set(yticks=[], ylim=(-2, 2))
        ax.spines["left"].set_visible(False)


def draw_rows(ax: Axes, plane: Plane, codes: np.ndarray, palette: np.ndarray, scale: float = 1) -> None:
    points, n = plane.points, len(codes)
    if n <= _MOST_DOTS:
        # In the rows' own order, the last cluster of a sorted file would cover the others.
        order = np.random.default_rng(0).permutation(n)
        size = scale * np.clip(500 / n**0.6, 2.5, 36)
        ax.scatter(
            points[order, 0],
            points[order, 1],
            s=size,
            c=palette[codes[order]],
            alpha=0.75,
            linewidths=0,
            rasterized=n > 2000,
        )
        return
    side, cells, extent = int(np.clip(n**0.5 / 1.2, 160, _PIXELS)), np.zeros(n, np.intp), []
    for values, stride in zip(points.T, (1, side), strict=True):
        low, high = float(values.min()), float(values.max())
        margin = 0.03 * (high - low) or max(0.5, abs(low) * 1e-6)
        low, high = low - margin, high + margin
        cells += np.minimum(((values - low) * (side / (high - low))).astype(np.intp), side - 1) * stride
        extent += [low, high]
    counts = np.bincount(cells, minlength=side**2)
    channels = [np.bincount(cells, channel[codes], side**2) / np.maximum(counts, 1) for channel in palette.T]
    # A lone row stays visible, and the densest pixels are solid.
    alpha = (counts > 0) * (0.4 + 0.6 * np.log(np.maximum(counts, 1)) / np.log(counts.max(initial=2)))
    image = np.stack([*channels, alpha], axis=-1).reshape(side, side, 4).clip(0, 1)
    ax.imshow(image, extent=(*extent,), origin="lower", aspect="auto", interpolation="nearest")  # type: ignore[arg-type]


def draw_centers(ax: Axes, centers: np.ndarray, palette: np.ndarray, tags: list[str] | None = None) -> None:
    k, (xs, ys) = len(centers), centers.T
    if tags is None or k > _MOST_NUMBERED:
        size = np.clip(220 / k**0.6, 3, 70)
        ax.scatter(xs, ys, s=size, c=palette, edgecolors=INK, linewidths=min(1.4, size / 12), zorder=3)
        return
    size, font = (230, 8.5) if k <= _MOST_LISTED else (130, 6.5)
    ax.scatter(xs, ys, s=size, c="white", edgecolors=palette * 0.7, linewidths=1.6, alpha=0.9, zorder=3)
    for (x, y), tag in zip(centers, tags, strict=True):
        ax.text(
            x,
            y,
            tag,
            ha="center",
            va="center_baseline",
            size=font,
            color=INK,
            zorder=4,
            clip_on=True,
            **PLAIN,
        )
