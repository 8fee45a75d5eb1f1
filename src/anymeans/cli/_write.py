"""Writing the input's rows, unchanged, with their clusters and distances."""

import datetime
import io
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from anymeans._extras import require
from anymeans._result import Clustering
from anymeans.cli import _numbers
from anymeans.cli._labels import distances
from anymeans.cli._rows import Rows
from anymeans.cli._table import Dialect, unique
from anymeans.cli._terminal import say

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy", "-")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
# A leading zero or plus, a unit, more digits than a float holds, or a code such as 12E3.
_NOT_JUST_A_NUMBER = r"^\s*(\+|-?0\d|\d+[eE]\d)|[$€£¥₹%]|^\D*\d{16}|\d{20}"
_TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def check_fits(path: Path | None, rows: Rows) -> None:
    """Refuse, before the work, a table that the output's format cannot hold."""
    if path is None or path.suffix.lower() in (".npy", ".parquet"):
        return
    cells = rows.table.cells if rows.table else pl.DataFrame()
    if odd := [c.name for c in cells if c.dtype.is_nested() or c.dtype == pl.Binary]:
        raise ValueError(f"Column '{odd[0]}' holds lists or bytes, which {path} cannot. Write .parquet.")
    if path.suffix.lower() == ".xlsx":
        long = any((c.str.len_chars() > _CELL_LENGTH).any() for c in cells if c.dtype == pl.String)
        if long or len(rows.kept) >= _SHEET_ROWS or cells.width + 2 > _SHEET_COLUMNS:
            raise ValueError(
                f"A worksheet holds {_SHEET_ROWS - 1:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_CELL_LENGTH:,} characters a cell, and this table has more. Write .csv or .parquet."
            )


def write(file: BinaryIO, path: Path, rows: Rows, result: Clustering, scaled: np.ndarray) -> None:
    suffix, table = path.suffix.lower(), rows.table
    labels = np.full(len(rows.kept), -1, np.int32)
    labels[rows.kept] = result.labels
    if suffix == ".npy":
        return np.save(file, labels)
    distance = np.full(len(rows.kept), np.nan)
    distance[rows.kept] = distances(result, scaled)
    cells = table.cells.get_columns() if table else []
    names = [cell.name for cell in cells]
    cluster_name, distance_name = unique(["cluster", "distance"], names)
    added = [
        pl.Series(cluster_name, labels).replace(-1, None),
        pl.Series(distance_name, distance, nan_to_null=True),
    ]
    header = [*((table and table.header) or names), cluster_name, distance_name]
    if suffix == ".parquet":
        pl.DataFrame([_for_parquet(cell, rows) for cell in cells] + added).write_parquet(file)
    elif suffix == ".xlsx":
        _workbook(file, header, [_for_workbook(c, rows) for c in cells] + [c.to_list() for c in added])
    else:
        dialect = table.dialect if table else Dialect()
        if suffix == ".tsv" or (suffix == ".csv" and dialect.delimiter in "\t "):
            dialect = dialect._replace(delimiter="\t" if suffix == ".tsv" else ",")
        _text(file, header, pl.DataFrame(cells + added), dialect, "," in rows.marks.values())


def _values(cells: pl.Series, rows: Rows) -> np.ndarray | None:
    """The numbers in a text file's numeric column, unless storing them as such would lose something."""
    assert rows.table
    if rows.table.typed or cells.name not in rows.marks or cells.str.contains(_NOT_JUST_A_NUMBER).any():
        return None
    values = _numbers.parse(cells, rows.marks[cells.name])[0]
    if cells.name in rows.left_out:  # It may hold labels, and version 1.10 is not version 1.1.
        known = np.isfinite(values)
        if len(np.unique(values[known])) < cells.filter(known).str.strip_chars().n_unique():
            return None
    return values


def _for_parquet(cells: pl.Series, rows: Rows) -> pl.Series:
    """A column gets a type if every cell has it, and otherwise stays text."""
    if rows.table and rows.table.native:
        native = [None if cell == "" else cell for cell in rows.table.native[cells.name]]
        kinds = {float if type(cell) is int else type(cell) for cell in native if cell is not None}
        return pl.Series(cells.name, native, strict=False) if len(kinds) == 1 else cells
    values = _values(cells, rows)
    if values is None or np.count_nonzero(~np.isfinite(values)) > cells.null_count():
        return cells
    numbers = pl.Series(cells.name, values, nan_to_null=True)
    return numbers if cells.str.contains(r"[^-\d]").any() else numbers.cast(pl.Int64)


def _for_workbook(cells: pl.Series, rows: Rows) -> list[Any]:
    if rows.table and rows.table.native:
        return rows.table.native[cells.name]
    if cells.dtype.is_decimal() and not cells.cast(pl.String).str.contains(_NOT_JUST_A_NUMBER).any():
        return cells.cast(pl.Float64).to_list()
    if (values := _values(cells, rows)) is None:
        return cells.to_list()
    return [
        value if math.isfinite(value) else text for value, text in zip(values.tolist(), cells, strict=True)
    ]


def _text(
    file: BinaryIO, header: list[str], frame: pl.DataFrame, dialect: Dialect, decimal_comma: bool
) -> None:
    frame = frame.with_columns(pl.col(pl.Duration).dt.to_string())
    names = pl.DataFrame([[name or None for name in header]], orient="row")
    # polars writes UTF-8 only, and a terminal must not be handed control codes.
    buffer = io.BytesIO()
    target = file if dialect.encoding == "utf-8" and not file.isatty() else buffer
    for part in (names, frame):
        part.write_csv(
            target,
            include_header=False,
            separator=dialect.delimiter,
            line_terminator=dialect.newline,
            decimal_comma=decimal_comma,
        )
    if file.isatty():
        say(*buffer.getvalue().decode().split(dialect.newline)[:-1])
    elif target is buffer:
        file.write(buffer.getvalue().decode().encode(dialect.encoding))


def _workbook(file: BinaryIO, header: list[str], columns: list[list[Any]]) -> None:
    with require("xlsxwriter", "cli").Workbook(file, {"constant_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        formats = {kind: book.add_format({"num_format": text}) for kind, text in _TIME_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for j, name in enumerate(header):
            sheet.set_column(j, j, min(40, max(10, len(name), len(str(columns[j][0]))) + 2))
            sheet.write_string(0, j, name, bold)
        for i, row in enumerate(zip(*columns, strict=True), 1):
            for j, cell in enumerate(row):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif (type(cell) is float and math.isfinite(cell)) or (
                    type(cell) is int and abs(cell) < 1e15
                ):
                    sheet.write_number(i, j, cell)
                elif type(cell) in formats and _is_sheet_time(cell):
                    sheet.write_datetime(i, j, cell, formats[type(cell)])
                elif cell not in (None, ""):
                    sheet.write_string(i, j, str(cell))  # Never a formula or a link, whatever it starts with.


def _is_sheet_time(cell: Any) -> bool:
    """Worksheets have no time zones, and no dates before 1900."""
    return getattr(cell, "tzinfo", None) is None and getattr(cell, "year", 1900) >= 1900
