"""The columns of a table, read as numbers where they can be."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from anymeans.cli import _numbers
from anymeans.cli._table import Table
from anymeans.cli._terminal import count, quoted

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"(?i)\s*(\d{{1,4}}([-/.])\d\d?\2\d|\d\d?:\d\d|\d{{4}}-\d\d$|(\d\d?[ -])?{_MONTH}\.?[ -]\d)"


@dataclass
class Column:
    """The data rows of one column."""

    name: str
    text: pl.Series | None  # The cells that the file holds as text.
    stored: np.ndarray | None  # Those that it holds as numbers, and NaN elsewhere.
    rows: np.ndarray
    markers: Sequence[str]
    other: str | None = None  # What it holds, if that is neither.
    mark: str = "."
    doubt: str | None = None  # A cell whose value depends on a decimal mark that the file does not show.

    @cached_property
    def kind(self) -> str | None:
        """Why the column is plainly not numeric, if so."""
        if self.other or self.text is None:
            return self.other
        cells = self.text.drop_nulls()
        for size in (100, 10_000):  # The second look is for a column that is nearly all "missing".
            seen = [c for c in _numbers.sample(cells, size) if not _numbers.is_missing(c)]
            if seen := [cell for cell in seen if cell.strip() not in self.markers]:
                break
        words = [cell for cell in seen if not _numbers.is_number(cell)]
        stored = 0 if self.stored is None else np.count_nonzero(~np.isnan(self.stored))
        if 2 * len(words) <= len(seen) or stored >= len(cells):
            return None
        if 2 * sum(bool(re.match(_DATE, word)) for word in words) > len(words):
            return "dates or times"
        return (
            "text" if len(words) == len(seen) and not stored else f"mostly text, such as {quoted(words[0])}"
        )

    @cached_property
    def parsed(self) -> tuple[np.ndarray, np.ndarray]:
        """The values, NaN where there is none, and the places of the cells that cannot be read."""
        if self.text is None:
            values = np.full(len(self.rows), np.nan) if self.stored is None else self.stored
            bad = np.full(len(self.rows), self.other is not None)
        else:
            values, bad = _numbers.parse(self.text, self.mark, self.markers)
            if self.stored is not None:
                values = np.where(np.isnan(self.stored), values, self.stored)
        for marker in marker_values(self.markers, self.mark):
            values = np.where(values == marker, np.nan, values)
        bad |= np.isinf(values)
        return values, np.flatnonzero(bad)

    def cell(self, at: int) -> str:
        return (self.text is not None and self.text[int(at)]) or str(self.parsed[0][at])

    def values(self) -> np.ndarray:
        """The values, or an error that names the cell in the way."""
        if self.other:
            raise ValueError(f"Column {quoted(self.name)} holds {self.other}, not numbers.")
        if self.doubt:
            raise ValueError(
                f"Column {quoted(self.name)} has {quoted(self.doubt)}, which may be a fraction or thousands. "
                "Give the decimal mark: --decimal . or --decimal ,"
            )
        values, bad = self.parsed
        if len(bad):
            cell = quoted(self.cell(bad[0]))
            more = f", and {count(len(bad) - 1, 'more cell')} like it" if len(bad) > 1 else ""
            raise ValueError(
                f"Column {quoted(self.name)} has {cell} in row {self.rows[bad[0]]}, which is not a finite "
                f"number{more}. Correct it, give --missing {cell}, or fit with --exclude {quoted(self.name)}."
            )
        self._check_percents(values)
        return values

    def _check_percents(self, values: np.ndarray) -> None:
        """Beside 12%, a bare 0.15 may mean 15% or 0.15%."""
        if self.text is None or not (signs := self.text.str.ends_with("%")).any():
            return
        signed, nonzero = signs.fill_null(False).to_numpy(), np.abs(values) > 0
        places = [np.flatnonzero(nonzero & each) for each in (signed, ~signed)]
        if all(map(len, places)):
            cells = " and ".join(f"{quoted(self.cell(at[0]))} in row {self.rows[at[0]]}" for at in places)
            raise ValueError(
                f"Column {quoted(self.name)} has {cells}, which may be on different scales. "
                "Write all of its numbers with a % sign, or none."
            )


def marker_values(markers: Sequence[str], mark: str = ".") -> list[float]:
    """The markers that are numbers. They match by value, so that -200 covers -200.0 and -200,0.

    One such as 9,999 may be typed as the file has it, with its decimal `mark`, or the English way.
    """
    cells = [
        pl.Series([marker]) for marker in markers if _numbers.is_number(marker) or "inf" in marker.lower()
    ]
    return [
        _numbers.parse(cell, _numbers.decimal_mark(cell)[0] or each)[0].item()
        for cell in cells
        for each in {".", mark}
    ]


def columns(table: Table, markers: Sequence[str], decimal: str | None) -> dict[str, Column]:
    """Wrap each column, and settle its decimal mark: its own cells decide, and then the other columns'."""
    cells = table.cells if table.is_data.all() else table.cells.filter(table.is_data)
    rows, found = table.rows[table.is_data], {}
    for series in cells:
        name, dtype = series.name, series.dtype
        column = found[name] = Column(name, None, None, rows, markers, mark=decimal or ".")
        if dtype.is_numeric():
            column.stored = series.cast(pl.Float64).to_numpy()
        elif dtype not in (pl.String, pl.Categorical, pl.Enum):
            column.other = "dates or times" if dtype.is_temporal() else f"{dtype.base_type()} values"
        elif table.native:
            numbers = [cell if type(cell) in (int, float) else np.nan for cell in table.native[name]]
            column.stored = np.array(numbers, float)[table.is_data]
            column.text = series.set(pl.Series(~np.isnan(column.stored)), None)
        else:
            column.text = series.cast(pl.String)
    if not decimal:
        _settle_marks([column for column in found.values() if not column.kind], table.dialect.delimiter)
    return found


def _settle_marks(numeric: list[Column], delimiter: str) -> None:
    shown = [(c, c.text, *_numbers.decimal_mark(c.text)) for c in numeric if c.text is not None]
    marks = {mark for _, _, mark, _ in shown if mark}
    for column, text, mark, doubt in shown:
        if mark or len(marks) == 1:
            column.mark = mark or min(marks)
        elif doubt:
            # A point is a decimal point, unless the file hints at the other custom: 980 beside 1.234.
            hinted = delimiter == ";" and any(cell.strip().isdecimal() for cell in _numbers.sample(text))
            column.doubt = doubt if marks or "," in doubt or hinted else None
