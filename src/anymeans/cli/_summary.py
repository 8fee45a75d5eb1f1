"""Describing clusters, for programs and for people."""

import shutil
import sys
import textwrap
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from anymeans._result import Clustering
from anymeans.cli._rows import Rows
from anymeans.cli._terminal import aligned, count, figure, say, say_json, some

_SHOWN_CLUSTERS, _SHOWN_COLUMNS = 40, 30
_STANDS_OUT = 0.5  # standard deviations from the overall mean


def summarise(result: Clustering, rows: Rows) -> dict[str, Any]:
    centers = _in_file_units(result, rows)
    return {
        "k": len(centers),
        "metric": result.metric,
        "columns": rows.names or [f"column{i + 1}" for i in range(centers.shape[1])],
        "left_out": rows.left_out,
        "scaled": bool(result.features and result.features.scale is not None),
        "rows": len(rows.X) + rows.n_missing,
        "rows_missing": rows.n_missing,
        "sizes": result.sizes.tolist(),
        "inertia": result.inertia,
        "cluster_inertia": result.cluster_inertia.tolist(),
        "centers": centers.tolist(),
        "stands_out": _stands_out(centers, result, rows),
    }


def _in_file_units(result: Clustering, rows: Rows) -> np.ndarray:
    if result.features is None or result.features.scale is None or result.features.offset is None:
        return result.centers
    centers = result.centers
    if result.metric == "cosine" and len(rows.X):
        # A direction has no units, so show the point along it that is as far out as the cluster's rows.
        lengths = np.linalg.norm(result.features.prepare(rows.X), axis=1)
        centers = (
            centers * (np.bincount(result.labels, lengths, len(centers)) / result.sizes.clip(1))[:, None]
        )
    return centers * result.features.scale + result.features.offset


def _stands_out(centers: np.ndarray, result: Clustering, rows: Rows) -> list[dict[str, float]]:
    """For each cluster, the columns where it is furthest from the mean, in standard deviations."""
    if not rows.names or not len(rows.X):
        return [{} for _ in centers]
    if result.features and result.features.scale is not None:
        scores = (centers - result.features.offset) / result.features.scale
    else:
        X = rows.X[:: 1 + len(rows.X) // 100_000]
        if result.metric == "cosine":
            X = X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-300)
        scores = (centers - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    return [
        {
            rows.names[i]: round(float(row[i]), 2)
            for i in np.argsort(-abs(row))[:3]
            if abs(row[i]) >= _STANDS_OUT
        }
        for row in scores
    ]


def report(summary: dict[str, Any], rows: Rows, options: Namespace) -> None:
    with redirect_stdout(sys.stderr if str(options.output) == "-" else sys.stdout):
        if options.json:
            say_json(summary)
        else:
            _show(summary, named=bool(rows.names))


def _show(summary: dict[str, Any], named: bool) -> None:
    """`named` is false for an array, whose columns mean nothing to a reader."""
    columns, k, n = summary["columns"], summary["k"], summary["rows"] - summary["rows_missing"]
    missing = f" ({summary['rows_missing']:,} more had a missing value)" if summary["rows_missing"] else ""
    cost = f"{summary['metric']} cost {figure(summary['inertia'], 6)}"
    say(f"{count(n, 'row')}{missing} in {count(k, 'cluster')}, {cost}")
    scaled = "standardised" if summary["scaled"] else "not scaled"
    say(f"Used {count(len(columns), 'column')}, {scaled}" + (f": {some(columns, 60)}" if named else ""))
    by_reason: dict[str, list[str]] = {}
    for name, reason in summary["left_out"].items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        say(f"Left out: {some(names, 60)} ({reason})")
    if choice := summary.get("choice"):
        say("", *textwrap.wrap(choice["verdict"], 100))

    shown = range(min(k, _SHOWN_CLUSTERS))
    table = [["cluster", "rows", "share", "cost", "sets it apart" if named else ""]]
    for i in shown:
        size, scores = summary["sizes"][i], summary["stands_out"][i]
        traits = ", ".join(f"{'high' if score > 0 else 'low'} {name}" for name, score in scores.items())
        cost = figure(summary["cluster_inertia"][i])
        table.append(
            [str(i), f"{size:,}", f"{size / max(n, 1):.1%}", cost, traits or "near the average" * named]
        )
    say("", *aligned(table, left=[4]))
    if len(columns) <= _SHOWN_COLUMNS:
        _show_centers(columns, summary["centers"][: len(shown)])
    if k > len(shown) or len(columns) > _SHOWN_COLUMNS:
        say("", "--json lists every cluster and its centre.")


def _show_centers(columns: list[str], centers: list[list[float]]) -> None:
    """A column for each cluster, in as many panels as the terminal's width needs."""
    # Scaling back leaves rounding dust where a centre is zero.
    values = np.where(np.abs(centers) > 1e-12 * np.abs(centers).max(axis=0), centers, 0)
    cells = [[str(i), *map(figure, center)] for i, center in enumerate(values)]
    room = shutil.get_terminal_size((120, 0)).columns - max(map(len, columns))
    step = max(4, room // (2 + max(len(cell) for center in cells for cell in center)))
    for start in range(0, len(cells), step):
        say(
            "", *aligned(list(zip(["centre", *columns], *cells[start : start + step], strict=True)), left=[0])
        )
