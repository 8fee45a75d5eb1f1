"""Opening a file: an array, or the table in a text file, a workbook or a Parquet file."""

import codecs
import csv
import datetime
import io
import itertools
import re
import sys
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from anymeans._extras import require
from anymeans.cli._layout import HEAD, Sheet, locate
from anymeans.cli._table import Dialect, Table
from anymeans.cli._terminal import notice, quoted, some

MAX_BYTES = 2**31
MAX_CELLS = 250_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_COLUMNS = 16_384
_TOO_LARGE = "Save the numbers as .npy, which has no limit, or split the file."
# Tables hold too few letters to tell 8-bit encodings apart, so the commonest stands for them all. The output
# is saved in the same one, which keeps every byte even when it is the wrong one.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def read(path: Path, options: Namespace) -> Table | np.ndarray:
    """Read a table, or map an array. The file's first bytes tell its format."""
    piped = str(path) == "-"
    if piped and sys.stdin.isatty():
        raise ValueError("Name a file to read, or pipe a table to standard input.")
    if not piped and path.is_file():
        with path.open("rb") as file:
            if file.read(6) == b"\x93NUMPY":
                return _array(path)
        _check_size(path.stat().st_size)
    with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
        data = file.read(MAX_BYTES + 1)
    _check_size(len(data))
    if data.startswith(b"\x93NUMPY"):
        return _array(io.BytesIO(data))
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        return _parquet(data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return locate(_workbook(data, options.sheet), options.header)
    return locate(_text(data, path.suffix.lower(), options), options.header)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"The table is over the limit of {MAX_BYTES / 2**30:g} GiB. {_TOO_LARGE}")


def _check_shape(rows: int, columns: int, limit: int) -> None:
    if rows * columns > limit or columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {rows:,} rows and {columns:,} columns, over this format's limit of {limit:,} "
            f"cells or {MAX_COLUMNS:,} columns. {_TOO_LARGE}"
        )


def _array(source: Path | io.BytesIO) -> np.ndarray:
    try:
        array = np.load(source, mmap_mode="r" if isinstance(source, Path) else None, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"The .npy file is cut short or does not hold plain numbers ({error}).") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"The array must be rows of numbers, not {array.dtype} of shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _parquet(data: bytes) -> Table:
    try:
        scan = pl.scan_parquet(data)
        _check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), MAX_CELLS)
        cells = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"The Parquet file is damaged or cut short ({error}).") from error
    if cells.is_empty():
        raise ValueError("The table has no rows.")
    return Table(
        cells, cells.columns, np.arange(1, cells.height + 1), np.ones(cells.height, bool), typed=True
    )


def _workbook(data: bytes, name: str | None) -> Sheet:
    calamine = require("python_calamine", "cli")
    try:
        if data.startswith(b"PK"):
            _check_archive(zipfile.ZipFile(io.BytesIO(data)))
        book = calamine.load_workbook(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"--sheet: there is no {quoted(name)}. The sheets are {some(book.sheet_names)}.")
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = visible if name is None else [name]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in names]
        sheet = max(sheets, key=lambda each: each.height * each.width)
        _check_shape(sheet.total_height, sheet.total_width, MAX_WORKBOOK_CELLS)
        rows = sheet.to_python(skip_empty_area=False)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"The file is not a workbook, or it is damaged or locked ({error}).") from error
    if others := [quoted(each.name) for each in sheets if each is not sheet and each.height]:
        notice(f"Read the largest sheet, {quoted(sheet.name)}. For {some(others)}, give --sheet.")
    columns = {str(i): list(map(_as_text, column)) for i, column in enumerate(zip(*rows, strict=True))}
    return Sheet(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)), native=rows)


def _check_archive(archive: zipfile.ZipFile) -> None:
    """Refuse a workbook by its stated size, since the reader sets aside room for the whole rectangle."""
    _check_size(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        start = archive.open(name).read(4096) if name.startswith("xl/worksheets/") else b""
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start):
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
            _check_shape(int(corner[2]), columns, MAX_WORKBOOK_CELLS)


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return f"{cell // datetime.timedelta(hours=1)}:{cell.seconds // 60 % 60:02}:{cell.seconds % 60:02}"
    return str(cell) or None


def _text(data: bytes, suffix: str, options: Namespace) -> Sheet:
    encoding = (
        options.encoding
        or require("chardet", "cli").detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
    )
    if encoding is None:
        raise ValueError("The file is not CSV, TSV, xlsx, Parquet or .npy. If it is text, give --encoding.")
    encoding = "utf-8" if encoding == "ascii" else encoding
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file cannot be read as {encoding} ({error}). Give its --encoding.") from error
    if not options.encoding and not encoding.lower().startswith("utf"):
        notice(f"Read the text as {encoding}. If letters look wrong, give --encoding.")
    start = text[:1_000_000]
    delimiter = options.delimiter or _sniff(start, suffix)
    dialect = Dialect(codecs.lookup(encoding).name, delimiter, "\r\n" if "\r\n" in start else "\n")
    widths = [len(row) for row in itertools.islice(_rows(start, delimiter, strict=False), HEAD)]
    width = max([1, *widths])
    _check_shape(text.count("\n"), width, MAX_CELLS)
    return Sheet(_split(text, delimiter, width), dialect, widths)


def _sniff(start: str, suffix: str) -> str:
    lines = [line for line in start.replace("\0", "").splitlines() if line.strip()][:40]
    while sum(map(len, lines)) > 20_000 and len(lines) > 5:  # The detector is slow on very wide tables.
        lines.pop()
    candidates = list(",;\t|") + [" "] * (suffix in (".txt", ".dat"))
    found = require("clevercsv", "cli").Detector().detect("\n".join(lines), delimiters=candidates)
    return found.delimiter if found and found.delimiter else "\t" if suffix == ".tsv" else ","


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_BYTES - 1)
    padded = delimiter == " " or f'{delimiter} "' in text  # Otherwise a leading space belongs to the cell.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, strict=strict, skipinitialspace=padded
    )
    line = 0
    try:
        for row in reader:
            yield row
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"Line {line + 1} has a quote that is not closed at the end of its cell.") from error


def _split(text: str, delimiter: str, width: int) -> pl.DataFrame:
    """Every cell as text: no type is guessed from a sample, and no row is dropped."""
    if _is_regular(text, delimiter):
        # A first line of full width makes room for the table under a short title.
        source = (delimiter.join(map(str, range(width))) + "\n" + text).encode()
        try:
            return pl.read_csv(source, separator=delimiter, infer_schema=False)
        except pl.exceptions.ComputeError:
            pass  # A row is longer than the first ones. It is named once the header is known.
    rows = list(_rows(text, delimiter))
    _check_shape(len(rows), max(map(len, rows), default=0), MAX_CELLS)
    columns = {
        str(i): [cell or None for cell in column] for i, column in enumerate(itertools.zip_longest(*rows))
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def _is_regular(text: str, delimiter: str) -> bool:
    """Whether quotes and line ends follow RFC 4180, which the parallel parser takes for granted."""
    if '"' not in text and "\r" not in text:
        return delimiter != " "
    mark = rf"\x{ord(delimiter):02x}"
    cell = rf'("([^"]|"")*"|[^"{mark}\r\n]*)'
    return delimiter != " " and pl.Series([text]).str.contains(rf"\A{cell}(({mark}|\r?\n){cell})*\z").item()
