"""A table, and how to find it in a sheet of cells with titles, blank rows and totals around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from anymeans.cli._numbers import is_missing, is_number
from anymeans.cli._terminal import count, notice, quoted, some

HEAD = 200  # Rows that are studied to find the header.
_TOTAL = (
    r"(?i)^\s*((grand )?tota(ls?|le|al|ux)|sum(me|a)?|gesamt(summe)?|average|mean|итого|合计|合計)\s*:?\s*$"
)


class Dialect(NamedTuple):
    """How a text file was saved, so that the output can be saved alike."""

    encoding: str = "utf-8"
    delimiter: str = ","
    newline: str = "\n"


@dataclass
class Sheet:
    """Every cell of a file as text, one row for each of the file's."""

    cells: pl.DataFrame
    dialect: Dialect = field(default_factory=Dialect)
    widths: list[int] | None = None  # In a text file, the number of cells on each of the first rows.
    native: list[list[Any]] | None = None  # In a workbook, the rows with their numbers and dates as such.


@dataclass
class Table:
    cells: pl.DataFrame  # Its column names are trimmed and unique.
    header: list[str] | None  # The names as the file has them.
    rows: np.ndarray  # Where each row is in the file, counting from 1.
    is_data: np.ndarray  # False for units, totals and footnotes, which are written but not clustered.
    dialect: Dialect = field(default_factory=Dialect)
    native: dict[str, list[Any]] | None = None
    typed: bool = False  # The file states each column's type.

    def find(self, names: Sequence[str], asked_by: str) -> list[str]:
        """The columns with these names; letter case and spacing count only where they tell two apart."""
        columns = self.cells.columns
        loose = Counter(map(_key, columns))
        known = {_key(name): name for name in columns if loose[_key(name)] == 1}
        exact = set(columns)
        found = [name if name in exact else known.get(_key(name), "") for name in names]
        if absent := [quoted(name) for name, match in zip(names, found, strict=True) if not match]:
            raise ValueError(
                f"{asked_by} needs {count(len(absent), 'column')} that the table lacks: {some(absent)}. "
                f"It has {some(columns, 20)}."
            )
        return found


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def unique(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """
    >>> unique(["x", "x", "y"], taken=["y"])
    ['x', 'x_2', 'y_2']
    """
    seen, result = set(taken), []
    for name in names:
        candidate, n = name, 1
        while candidate in seen:
            candidate = f"{name}_{(n := n + 1)}"
        seen.add(candidate)
        result.append(candidate)
    return result


class _Row(NamedTuple):
    at: int
    filled: list[str]
    numbers: list[str]  # This and the next: what the row holds in the columns that are mostly numbers.
    words: list[str]


def locate(sheet: Sheet, header_row: int | None) -> Table:
    """Cut the table out of a sheet. `header_row` counts from 1; 0 means no header, and None to find out."""
    kept = _filled_rows(sheet.cells)
    if not len(kept):
        raise ValueError("The table is empty.")
    if header_row and header_row - 1 not in kept:
        raise ValueError(f"--header {header_row}: that row is empty. Rows count from 1.")
    head, n_numeric = _study(sheet.cells, kept[kept >= (header_row or 1) - 1][:HEAD])
    top, named = (0, header_row > 0) if header_row is not None else _find_top(head, n_numeric)
    if top:
        notice(f"Skipped {count(top, 'row')} above the table, which starts in row {head[top].at + 1}.")
    body = kept[kept >= head[top].at + named]
    if not len(body):
        raise ValueError("The table has a header but no rows.")

    cells = sheet.cells[body] if body[-1] - body[0] >= len(body) else sheet.cells[body[0] : body[-1] + 1]
    header = [(cell or "") if named else "" for cell in sheet.cells.row(head[top].at)]
    used = [i for i, name in enumerate(header) if name.strip() or len(_filled_rows(cells[:, [i]]))]
    if sheet.widths and head[top].at < len(sheet.widths):
        width = (
            sheet.widths[head[top].at] if named else Counter(filter(None, sheet.widths)).most_common()[0][0]
        )
        if used[-1] >= width:
            raise ValueError(
                f"Row {body[_filled_rows(cells[:, width:])[0]] + 1} has more cells than the {width} of "
                f"{f'the header in row {head[top].at + 1}' if named else 'the other rows'}. Put quotes around "
                f"cells that hold {sheet.dialect.delimiter!r}, or give --delimiter, or --header ROW."
            )
    names = unique(header[i].strip() or f"column{n}" for n, i in enumerate(used, 1))
    cells = cells[:, used]
    cells.columns = names

    is_data = np.ones(len(body), bool)
    below = head[top + 1 : top + 2]
    if named and below and _is_units(below[0], n_numeric):
        is_data[0] = False
    is_data[len(body) - _count_footer(cells) :] = False
    native = sheet.native and {
        name: [sheet.native[row][i] for row in body.tolist()] for name, i in zip(names, used, strict=True)
    }
    return Table(
        cells, [header[i] for i in used] if named else None, body + 1, is_data, sheet.dialect, native or None
    )


def _filled_rows(cells: pl.DataFrame) -> np.ndarray:
    blank = np.arange(cells.height)
    for column in cells:  # Each column is searched only where those before it were blank.
        if len(blank):
            part = column if len(blank) == cells.height else column.gather(blank)
            blank = blank[(part.str.strip_chars() == "").fill_null(True).to_numpy()]
    return np.delete(np.arange(cells.height), blank)


def _study(cells: pl.DataFrame, at: np.ndarray) -> tuple[list[_Row], int]:
    """Describe the first rows, and count the numeric columns."""
    at = at[: max(30, 20_000 // cells.width)]
    rows = [[(cell or "").strip() for cell in row] for row in cells[at].iter_rows()]
    numeric = []
    for i in range(cells.width):
        # The lower half, since a short table may have as many rows of titles as of data.
        values = [row[i] for row in rows[len(rows) // 2 :] if not is_missing(row[i])]
        if values and 2 * sum(map(is_number, values)) >= len(values):
            numeric.append(i)
    described = []
    for index, row in zip(at.tolist(), rows, strict=True):
        values = [row[i] for i in numeric if not is_missing(row[i])]
        numbers, words = [v for v in values if is_number(v)], [v for v in values if not is_number(v)]
        described.append(_Row(index, list(filter(None, row)), numbers, words))
    return described, len(numeric)


def _find_top(head: list[_Row], n_numeric: int) -> tuple[int, bool]:
    """Which of the first rows starts the table, and whether it is a header."""
    usual = np.median([len(row.filled) for row in head])
    wide = [i for i, row in enumerate(head) if 2 * len(row.filled) > usual]
    first = next((i for i in wide if head[i].numbers and not head[i].words), None)
    if first is None:
        return wide[0], True

    def may_name(i: int) -> bool:
        if i < first:
            return bool(head[i].words)
        # Details of an export can look like data, but a gap or a wider row then starts the table.
        starts = head[i].at > head[i - 1].at + 1 or all(len(r.filled) < len(head[i].filled) for r in head[:i])
        return starts and len(head[i].words) == n_numeric

    def merit(i: int) -> tuple[int, ...]:
        row = head[i]
        return len(set(row.words)), -len(row.numbers), len(set(row.filled)), not row.filled[0].endswith(":")

    best = max(filter(may_name, range(min(len(head), first + 20))), key=merit, default=None)
    if (best is None or 2 * len(head[best].filled) <= len(head[first].filled)) and _numbers_name(
        head[first:]
    ):
        best = first
    if best is None:
        row = head[wide[0]].at + 1
        notice(
            f"Found no header, so the columns are column1, column2, ... If row {row} is one, give --header {row}."
        )
        return wide[0], False
    if head[best].numbers:
        notice(
            f"Took row {head[best].at + 1} for the header, though it holds numbers. If it is data, give --no-header."
        )
    return best, True


def _numbers_name(rows: list[_Row]) -> bool:
    """Whether the first row's numbers are names, such as 0, 1, 2 or a run of years."""

    def counts_up(row: _Row) -> bool:
        if len(row.numbers) < 2 or not all(map(str.isdecimal, row.numbers)):
            return False
        steps = {int(b) - int(a) for a, b in pairwise(row.numbers)}
        return len(steps) == 1 and (min(steps) == 1 or (min(steps) > 0 and len(row.numbers) > 2))

    def kind(cell: str) -> tuple[bool, bool]:
        return cell.lstrip("-").isdecimal(), bool(re.fullmatch(r"(19|20)\d\d", cell))

    if len(rows) < 2 or not counts_up(rows[0]):
        return False
    alike = [kind(cell) == kind(rows[0].numbers[0]) for row in rows[1:] for cell in row.numbers]
    return 2 * sum(alike) < len(alike) or (len(rows[0].numbers) > 4 and not counts_up(rows[1]))


def _is_units(row: _Row, n_numeric: int) -> bool:
    bracketed = all(word[0] in "([" for word in row.words)
    return not row.numbers and len(row.words) >= (1 if bracketed else max(2, n_numeric / 2))


def _count_footer(cells: pl.DataFrame) -> int:
    """How many of the last rows are totals or footnotes."""
    tail = cells.tail(min(10, cells.height // 2))
    for n, row in enumerate(reversed(tail.rows())):
        filled = [(i, cell) for i, cell in enumerate(row) if cell and cell.strip()]
        i, cell = filled[0]
        note = len(filled) == 1 < cells.width and i == 0 and not (is_number(cell) or is_missing(cell))
        # A footnote matters only under numbers; under names it is a row with missing values.
        note = note and is_number(cells[cells.height // 2, 0] or "")
        total = any(re.match(_TOTAL, cell) and (cells[:, i] == cell).sum() == 1 for i, cell in filled[:3])
        if not (note or total):
            return n
    return tail.height
