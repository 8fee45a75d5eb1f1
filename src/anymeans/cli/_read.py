"""Opening a file: an array, or the table in a text file, a workbook or a Parquet file."""

import datetime
import io
import re
import sys
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from anymeans._extras import require
from anymeans.cli import _delimited
from anymeans.cli._layout import Sheet, locate
from anymeans.cli._limits import MAX_BYTES, check_shape, check_size
from anymeans.cli._table import Table
from anymeans.cli._terminal import notice, quoted, some

# Scripts save formulas without results. One whose result is empty text has t="str".
_BARE_FORMULA = rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>'


def read(path: Path, options: Namespace) -> Table | np.ndarray:
    """Read a table, or map an array. The file's first bytes tell its format."""
    piped = str(path) == "-"
    if piped and sys.stdin.isatty():
        raise ValueError("Name a file to read, or pipe a table to standard input.")
    size = MAX_BYTES
    if not piped and path.is_file():
        with path.open("rb") as file:
            if file.read(6) == b"\x93NUMPY":
                return _array(path)
        check_size(size := path.stat().st_size)
    with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
        data = file.read(size + 1)
    check_size(len(data))
    if data.startswith(b"\x93NUMPY"):
        return _array(io.BytesIO(data))
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        return _parquet(data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return locate(_workbook(data, options.sheet), options.header)
    sheet = _delimited.read(data, path.suffix.lower(), options.encoding, options.delimiter)
    return locate(sheet, options.header)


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
        check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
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
        check_shape(sheet.total_height, sheet.total_width, workbook=True)
        rows = [
            [cell.value if type(cell) is calamine.CellError else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"The file is an archive but not a workbook, or it is damaged or locked ({error}). "
            "Give CSV, TSV, xlsx, Parquet or .npy."
        ) from error
    if others := [quoted(each.name) for each in sheets if each is not sheet and each.height]:
        notice(f"Read the largest sheet, {quoted(sheet.name)}. For {some(others)}, give --sheet.")
    columns = {str(i): list(map(_as_text, column)) for i, column in enumerate(zip(*rows, strict=True))}
    return Sheet(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)), native=rows)


def _check_archive(archive: zipfile.ZipFile) -> None:
    """Look for what the reader would not tell: it sets aside any stated size, and hides bare formulas."""
    check_size(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if not name.startswith("xl/worksheets/"):
            continue
        start = archive.open(name).read(4096)
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start):
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
            check_shape(int(corner[2]), columns, workbook=True)
        if b"</f>" in (sheet := archive.read(name)) and (bare := re.search(_BARE_FORMULA, sheet)):
            notice(
                f"Formulas such as the one in {bare[1].decode()} have no saved result, and are read as "
                "empty. To calculate them, open the workbook in a spreadsheet and save it."
            )


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return f"{cell // datetime.timedelta(hours=1)}:{cell.seconds // 60 % 60:02}:{cell.seconds % 60:02}"
    return str(cell) or None
