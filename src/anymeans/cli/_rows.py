"""From a file to the matrix to cluster, remembering which of the file's rows it holds."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anymeans._result import Clustering
from anymeans.cli import _columns
from anymeans.cli._choose import choose, likely_marker, may_be_dates
from anymeans.cli._labels import blocks
from anymeans.cli._read import read
from anymeans.cli._table import Table
from anymeans.cli._terminal import count, notice, quoted, some

_SEARCHED_CELLS = 2_000_000  # A larger array would be read from disk once for each column.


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
    """Read the input, with the columns and the markers of `model` if there is one."""
    if model and model.features:
        options.missing = list(dict.fromkeys([*model.features.missing, *options.missing]))
    source = read(options.input, options)
    rows = _from_table(source, options, model) if isinstance(source, Table) else _from_array(source, options)
    if model and rows.X.shape[1] != model.centers.shape[1]:
        found = f"{rows.X.shape[1]} ({some(rows.names)})" if rows.names else rows.X.shape[1]
        raise ValueError(
            f"The model needs {count(model.centers.shape[1], 'column')}, and the input has {found}. "
            "They are matched by position, since the model or the input has no names."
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
        given = read(Path(options.weights), options)
        if isinstance(given, Table) or given.shape != (len(X), 1):
            raise ValueError(f"--weights needs a .npy file with one number for each of the {len(X):,} rows.")
        weights = given[kept, 0]
    if len(missing := np.flatnonzero(~kept)):
        notice(f"No cluster for {count(len(missing), 'row')} with a missing value: index {some(missing, 5)}.")
        X = X[kept]
    if X.size <= _SEARCHED_CELLS:
        _point_out_markers((f"column{i + 1}" for i in range(X.shape[1])), np.asarray(X, float))
    return Rows(X, kept, len(missing), weights)


def _from_table(table: Table, options: Namespace, model: Clustering | None) -> Rows:
    columns = _columns.columns(table, options.missing, options.decimal)
    weighing = table.find([options.weights], "--weights") if options.weights else []
    names, left_out = choose(table, columns, weighing, options, model)
    values = {name: columns[name].values() for name in names + weighing}

    places, kept = table.rows[table.is_data], table.is_data.copy()
    usable = _complete(values, places)
    n_missing, aside = len(usable) - int(usable.sum()), table.rows[~table.is_data].tolist()
    for end in (0, -1):
        if usable[end] and _is_total([values[name] for name in names], end):
            usable[end], aside = False, sorted([*aside, places[end]])
    if aside:
        notice(f"No cluster for units, totals or notes: row {some(aside)}.")
    kept[table.is_data] = usable
    if not usable.all():
        values = {name: column[usable] for name, column in values.items()}

    weights = values[weighing[0]] if weighing else None
    if weights is not None and (weights < 0).any():
        raise ValueError(f"--weights: row {places[usable][weights < 0][0]} is negative. Weights start at 0.")
    X = np.stack([values[name] for name in names]).T
    _point_out_markers(map(quoted, names), X)
    for name in names:
        if may_be_dates(values[name]):
            notice(f"{quoted(name)} may be dates, as spreadsheets number them. If so, give it to --exclude.")
    marks = {name: column.mark for name, column in columns.items() if not (column.kind or column.doubt)}
    return Rows(X, kept, n_missing, weights, table, names, left_out, marks)


def _complete(values: dict[str, np.ndarray], places: np.ndarray) -> np.ndarray:
    gaps = {name: np.isnan(column) for name, column in values.items()}
    incomplete = np.logical_or.reduce(list(gaps.values()))
    if len(rows := places[incomplete]):
        where = some((f"{name} ({gap.sum():,})" for name, gap in gaps.items() if gap.any()), 6)
        notice(
            f"No cluster for {count(len(rows), 'row')} with a missing value in {where}: row {some(rows, 5)}."
        )
    return ~incomplete


def _is_total(columns: list[np.ndarray], at: int) -> bool:
    """Whether this row is the sum of the others, in any language."""
    adds_up = len(columns[0]) > 5 and all(
        column[at] != 0 and abs(np.nansum(column) - 2 * column[at]) <= 1e-4 * abs(column[at])
        for column in columns
    )
    # Small numbers of both signs can add up by chance, but then the row does not stand out.
    return adds_up and any(np.count_nonzero(abs(column) >= abs(column[at])) == 1 for column in columns)


def _point_out_markers(names: Iterable[str], X: np.ndarray) -> None:
    markers: dict[str, list[str]] = {}
    for name, column in zip(names, X.T, strict=True):
        if len(column) and (marker := likely_marker(column)) is not None:
            markers.setdefault(f"{marker:.15g}", []).append(name)
    for text, where in markers.items():
        notice(f"{text} in {some(where, 4)} looks like a marker for no value. If so, give --missing {text}.")
