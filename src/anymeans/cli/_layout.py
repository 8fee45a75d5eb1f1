"""Finding the table in a sheet of cells with titles, blank rows and totals around it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from anymeans.cli._numbers import is_missing, is_number
from anymeans.cli._table import Dialect, Table, unique
from anymeans.cli._terminal import count, notice

HEAD = 200  # Rows that are studied to find the header.
_TOTAL = r"(?i)\s*((grand )?tota(ls?|le|ux)|sum(me|a)?|gesamt(summe)?|average|mean|итого|合计|合計)\s*:?\s*$"


@dataclass
class Sheet:
    """Every cell of a file as text, one row for each of the file's."""

    cells: pl.DataFrame
    dialect: Dialect = field(default_factory=Dialect)
    widths: list[int] | None = None  # In a text file, the number of cells on each of the first rows.
    native: list[list[Any]] | None = None  # In a workbook, the rows with their numbers and dates as such.


class _Row(NamedTuple):
    at: int
    filled: list[str]
    numbers: list[str]  # This and the next: what the row holds in the columns that are mostly numbers.
    words: list[str]


def locate(sheet: Sheet, header_row: int | None) -> Table:
    """Cut the table out of a sheet. `header_row` counts from 1; 0 means no header, and None to find out."""
    filled = _filled_rows(sheet.cells)
    if not len(filled):
        raise ValueError("The table is empty.")
    if header_row and header_row - 1 not in filled:
        raise ValueError(f"--header {header_row}: that row is empty. Rows count from 1.")
    head, n_numeric = _study(sheet.cells, filled[filled >= (header_row or 1) - 1][:HEAD])
    if header_row is None:
        top, named = _find_top(head, n_numeric)
    else:
        top, named = (0, True) if header_row else (_past_titles(head), False)
    start = head[top].at
    if top:
        notice(f"Skipped {count(top, 'row')} above the table, which starts in row {start + 1}.")
    body = filled[filled >= start + named]
    has_units = named and top + 1 < len(head) and _is_units(head[top + 1], n_numeric)
    if len(body) == has_units:
        raise ValueError("The table has a header but no rows of numbers.")

    cells = sheet.cells[body[0] : body[-1] + 1]
    if blanks := cells.height - len(body):
        notice(f"Skipped {count(blanks, 'blank row')} within the table.")
        cells = sheet.cells[body]
    _check_width(sheet, cells, body, start if named else None)
    header = [(cell or "") if named else "" for cell in sheet.cells.row(start)]
    used = [i for i, name in enumerate(header) if name.strip() or len(_filled_rows(cells[:, [i]]))]
    cells = cells[:, used]
    cells.columns = unique(header[i].strip() or f"column{n}" for n, i in enumerate(used, 1))

    is_data = np.zeros(len(body), bool)
    is_data[int(has_units) : len(body) - _count_footer(cells[int(has_units) :])] = True
    table = Table(cells, [header[i] for i in used] if named else None, body + 1, is_data, sheet.dialect)
    if sheet.native:
        rows = [sheet.native[at] for at in body.tolist()]
        table.native = {name: [row[i] for row in rows] for name, i in zip(cells.columns, used, strict=True)}
    return table


def _check_width(sheet: Sheet, cells: pl.DataFrame, body: np.ndarray, header_at: int | None) -> None:
    """Refuse a row with a cell too many, since its values may have moved to other columns."""
    if sheet.widths is None or (header_at or 0) >= len(sheet.widths):
        return
    if header_at is None:
        width, others = Counter(filter(None, sheet.widths)).most_common()[0][0], "the other rows"
    else:
        width, others = sheet.widths[header_at], f"the header in row {header_at + 1}"
    if width < cells.width and len(long := _filled_rows(cells[:, width:])):
        raise ValueError(
            f"Row {body[long[0]] + 1} has more cells than the {width} of {others}. Put quotes around cells "
            f"that hold {sheet.dialect.delimiter!r}, or give --delimiter, --header ROW or --no-header."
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
        is_remark = row.filled[0].endswith(":") or row.filled[0].startswith("# ")
        return len(set(row.words)), -len(row.numbers), not is_remark, len(set(row.filled))

    best = max(filter(may_name, range(min(len(head), first + 20))), key=merit, default=None)
    at_most_a_title = best is None or 2 * len(head[best].filled) <= len(head[first].filled)
    if at_most_a_title and _numbers_name(head[first:]):
        best = first
    if best is None:
        row = head[top := _past_titles(head)].at + 1
        notice(f"Found no header, so the names are column1, ... If row {row} is one, give --header {row}.")
        return top, False
    if head[best].numbers:
        notice(f"Took row {head[best].at + 1} for the header. If its numbers are data, give --no-header.")
    return best, True


def _past_titles(head: list[_Row]) -> int:
    return next((i for i, row in enumerate(head) if row.numbers or len(row.filled) > 1), 0)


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
    if any(re.match(r"[<>≤≥~≈]=?\s*[-.,]?\d", word) for word in row.words):  # Readings such as <0.1.
        return False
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
