"""From a file to the matrix to cluster, remembering which of the file's rows it holds."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anymeans._result import Clustering
from anymeans.cli import _columns
from anymeans.cli._columns import Column
from anymeans.cli._labels import blocks
from anymeans.cli._read import read
from anymeans.cli._table import Table
from anymeans.cli._terminal import count, notice, quoted, some


@dataclass
class Rows:
    X: np.ndarray  # The rows that have every feature, in the file's units.
    kept: np.ndarray  # For each row of the file, whether it is in X.
    n_missing: int
    weights: np.ndarray | None = None
    table: Table | None = None
    names: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)  # The decimal mark of each numeric column.


def gather(options: Namespace, model: Clustering | None = None) -> Rows:
    """Read the input, with the columns of `model` if there is one."""
    source = read(options.input, options)
    rows = _from_table(source, options, model) if isinstance(source, Table) else _from_array(source, options)
    if model and rows.X.shape[1] != model.centers.shape[1]:
        raise ValueError(
            f"The model needs {count(model.centers.shape[1], 'column')}, and the input has {rows.X.shape[1]}"
            f"{f' ({some(rows.names)})' if rows.names else ''}. They can be matched by name only if both have names."
        )
    return rows


def _from_array(X: np.ndarray, options: Namespace) -> Rows:
    if options.columns or options.exclude:
        raise ValueError("--columns and --exclude need a table. An array is used whole.")
    markers, kept = _columns.marker_values(options.missing), np.ones(len(X), bool)
    if X.dtype.kind == "f" or markers:
        for part in blocks(X):
            gaps = np.isnan(X[part])
            for marker in markers:
                gaps |= X[part] == marker
            if gaps.any():
                kept[part] = ~gaps.any(axis=1)
    weights = None
    if options.weights:
        weights = read(Path(options.weights), options)
        if isinstance(weights, Table) or weights.shape != (len(X), 1):
            raise ValueError(f"--weights needs a .npy file with one number for each of the {len(X):,} rows.")
        weights = weights[kept, 0]
    if len(missing := np.flatnonzero(~kept)):
        notice(f"No cluster for {count(len(missing), 'row')} with a missing value: index {some(missing, 5)}.")
    return Rows(X[kept] if len(missing) else X, kept, len(missing), weights)


def _from_table(table: Table, options: Namespace, model: Clustering | None) -> Rows:
    columns = _columns.columns(table, options.missing, options.decimal)
    weights = table.find([options.weights], "--weights") if options.weights else []
    names, left_out = _choose(table, columns, weights, options, model)
    if not names:
        reasons = some(f"{name} ({reason})" for name, reason in left_out.items())
        raise ValueError(f"No column to cluster: {reasons}. Name some with --columns, or check --delimiter.")

    values = {name: columns[name].values() for name in names + weights}
    gaps = {name: np.isnan(column) for name, column in values.items()}
    complete = ~np.any(list(gaps.values()), axis=0)
    places, is_data = table.rows[table.is_data], table.is_data.copy()
    if not complete.all():
        where = some((f"{name} ({gap.sum():,})" for name, gap in gaps.items() if gap.any()), 6)
        notice(
            f"No cluster for {count(np.count_nonzero(~complete), 'row')} with a missing value in {where}: "
            f"row {some(places[~complete], 5)}."
        )
    n_missing = int(np.count_nonzero(~complete))
    if complete[-1] and _ends_in_total([values[name] for name in names]):
        complete[-1] = is_data[np.flatnonzero(is_data)[-1]] = False
    if not is_data.all():
        notice(f"No cluster for units, totals or notes: row {some(table.rows[~is_data])}.")

    pick = slice(None) if complete.all() else complete
    X = np.stack([values[name][pick] for name in names]).T
    _point_out_markers(names, X)
    kept = table.is_data.copy()
    kept[table.is_data] = complete
    rows = Rows(X, kept, n_missing, values[weights[0]][pick] if weights else None, table, names, left_out)
    rows.marks = {
        name: column.mark for name, column in columns.items() if not column.kind and not column.doubt
    }
    if rows.weights is not None and (rows.weights < 0).any():
        raise ValueError(
            f"--weights: row {places[pick][rows.weights < 0][0]} is negative. Weights start at zero."
        )
    return rows


def _choose(
    table: Table, columns: dict[str, Column], weights: list[str], options: Namespace, model: Clustering | None
) -> tuple[list[str], dict[str, str]]:
    """The columns to use, and why each other one is left out."""
    needed = model.features.names if model and model.features else None
    if needed and table.header:
        names = table.find(needed, "The model")
        return names, dict.fromkeys((name for name in columns if name not in names), "not in the model")

    left_out = dict.fromkeys(weights, "weights") | dict.fromkeys(
        _named(table, "--exclude", options.exclude), "--exclude"
    )
    if names := [name for name in _named(table, "--columns", options.columns) if name not in left_out]:
        return names, {name: left_out.get(name, "not in --columns") for name in columns if name not in names}
    if needed and set(needed) <= set(columns):  # Both were read without a header.
        return list(needed), dict.fromkeys(
            (name for name in columns if name not in needed), "not in the model"
        )
    left_out = dict.fromkeys(_earlier_results(list(columns)), "an earlier result") | left_out
    reasons = {name: left_out.get(name) or _columns.unfit(column) for name, column in columns.items()}
    if model:
        # A few new rows may well be constant or count up, which says nothing about the column.
        numeric = [name for name, column in columns.items() if not column.kind and name not in left_out]
        reasons |= dict.fromkeys(numeric if len(numeric) == model.centers.shape[1] else [])
    names = [name for name, reason in reasons.items() if not reason]
    if model and len(names) == model.centers.shape[1]:
        notice(f"Matched the model's columns by position, to {some(names)}.")
    return names, {name: reason for name, reason in reasons.items() if reason}


def _named(table: Table, option: str, given: Sequence[str]) -> list[str]:
    names = [name for text in given for name in ([text] if text in table.cells.columns else text.split(","))]
    return list(dict.fromkeys(table.find(names, option)))


def _earlier_results(names: list[str]) -> list[str]:
    pairs = [(name, name.replace("cluster", "distance")) for name in names if name.split("_")[0] == "cluster"]
    return [name for pair in pairs if pair[1] in names for name in pair]


def _ends_in_total(columns: list[np.ndarray]) -> bool:
    """Whether the last row is the sum of the others, in any language."""
    return len(columns[0]) > 5 and all(
        column[-1] != 0 and abs(np.nansum(column[:-1]) - column[-1]) <= 1e-4 * abs(column[-1])
        for column in columns
    )


def _point_out_markers(names: list[str], X: np.ndarray) -> None:
    found: dict[float, list[str]] = {}
    for name, column in zip(names, X.T, strict=True):
        if len(column) and (marker := _columns.likely_marker(column)) is not None:
            found.setdefault(marker, []).append(quoted(name))
    for marker, where in found.items():
        notice(
            f"{marker:.15g} in {some(where, 4)} looks like a marker for no value. If so, give --missing {marker:.15g}."
        )
