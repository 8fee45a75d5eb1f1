"""What sets each cluster apart, feature by feature."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._core.arrays import to_host
from .._core.contract import Kernel
from .._options import whole
from ._data import column_names, groups_of, host_rows, opened, part
from ._style import INK, PLAIN, figure_of, one_axes, shortened

_MOST_WRITTEN, _MOST_NAMED = 12, 40  # clusters


def profile(
    X: Any,
    result: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    cluster_names: Sequence[Any] | None = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's mean of each feature, coloured by standard deviations from the overall mean.

    Only the labels of `result` are used, so X may be the table as it was before scaling. Of more features
    than `max_features`, those that the clusters explain best are shown.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = profile([[1, 50], [3, 50], [9, 20]], [0, 0, 1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['2', '9', '50', '20']
    """
    most, features = whole("max_features", max_features), part(result, "features")
    with opened(X if features is None else replace(features, offset=None, scale=None).prepare(X)) as source:
        groups, d = groups_of(result, X, source.n, cluster_names), source.d
        names, sizes = column_names(X, result, d, feature_names), groups.sizes
        origin = to_host(source.rows(np.zeros(1, np.int64)))[0]
        sums = source.reduce(operator.add, _sums, groups.codes, len(sizes), origin)

    k, overall = len(sizes), sums[:-1].sum(axis=0) / sizes.sum()
    means = sums[:-1] / np.where(sizes > 0, sizes, np.nan)[:, None]
    deviations = np.sqrt(np.maximum(sums[-1] / sizes.sum() - overall**2, 0))
    scores = (means - overall) / np.where(deviations > 0, deviations, np.inf)
    shown = np.arange(d) if d <= most else np.argsort(-sizes @ np.nan_to_num(scores) ** 2, stable=True)[:most]
    scores, means = scores[:, shown].T, (means + origin)[:, shown].T

    ax = one_axes(ax, (min(11, max(5.5, 3.2 + 0.7 * k)), max(3, 1.5 + 0.33 * len(shown))))
    reach = float(np.clip(np.nanmax(np.abs(scores)), 1, 3))
    image = ax.imshow(scores, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, pad=0.02)
    bar.set_label("standard deviations from the mean", size="small")
    bar.ax.set_frame_on(False)
    ticks = groups.names
    if k <= _MOST_WRITTEN:
        ticks = [f"{shortened(name, 14)}\n({size:,})" for name, size in zip(ticks, sizes, strict=True)]
        # Enough digits to tell a feature's clusters apart, as with years.
        spreads = np.where(deviations > 0, deviations, np.inf)[shown]
        for (row, column), mean in np.ndenumerate(means):
            if sizes[column]:
                digits = int(np.clip(np.log10(abs(mean) / spreads[row] + 1) + 2.5, 3, 7))
                color = "white" if abs(scores[row, column]) > 0.6 * reach else INK
                size = "small" if k <= 6 else "x-small"
                ax.text(
                    column, row, figure_of(mean, digits), ha="center", va="center", size=size, color=color
                )
    every = slice(None, None, -(-k // _MOST_NAMED))
    turned = k > _MOST_WRITTEN
    ax.set_xticks(np.arange(k)[every], ticks[every], size="small", rotation=90 * turned, **PLAIN)
    ax.set_yticks(range(len(shown)), [names[j] for j in shown], **PLAIN)
    ax.set_xlabel("cluster" if turned else "cluster (rows)")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title("Cluster means" + f": the {most} most telling of {d:,} features" * (d > most), loc="left")
    return ax


def _sums(kernel: Kernel, codes: np.ndarray, k: int, origin: np.ndarray) -> np.ndarray:
    """Each cluster's sum of `rows - origin`, and in a last row the sum of their squares."""
    table = np.zeros((k + 1, kernel.block.d))
    for span, rows in host_rows(kernel.block):
        own = codes[span]
        if isinstance(rows, np.ndarray):
            rows = rows - origin
            cells = own[:, None] * rows.shape[1] + np.arange(rows.shape[1])
            np.add.at(table.reshape(-1), cells.ravel(), rows.ravel())
            table[k] += np.einsum("ij,ij->j", rows, rows)
        else:
            entries, blanks = rows.tocoo(), len(own) - np.bincount(rows.indices, minlength=len(origin))
            np.add.at(table, (own[entries.row], entries.col), entries.data)
            table[:k] -= np.bincount(own, minlength=k)[:, None] * origin
            squares = np.bincount(entries.col, (entries.data - origin[entries.col]) ** 2, len(origin))
            table[k] += squares + blanks * origin**2
    return table
