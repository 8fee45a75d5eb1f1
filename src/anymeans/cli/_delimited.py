"""Delimited text as a sheet of cells. No type is guessed here, and no row is dropped."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from anymeans._extras import require
from anymeans.cli._layout import HEAD, Sheet
from anymeans.cli._limits import MAX_BYTES, check_shape
from anymeans.cli._table import Dialect
from anymeans.cli._terminal import notice

_START = 1_000_000  # Bytes that show how a file was saved.
# Tables hold too few letters to tell 8-bit encodings apart, so the Western ones stand for them all. The
# output is saved in the same one, which keeps every byte even when it is the wrong one.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "latin-1",
]


def read(data: bytes, suffix: str, encoding: str | None, delimiter: str | None) -> Sheet:
    data, encoding = _as_utf8(data, encoding)
    start = data[:_START].decode(errors="ignore")
    delimiter = delimiter or _sniff(start, suffix)
    widths = [len(row) for row in itertools.islice(_rows(start, delimiter, strict=False), HEAD)]
    width = max([1, *widths])
    check_shape(data.count(b"\n"), width)
    cells = None
    if widths and _is_regular(data, delimiter):
        # polars takes the width from the first line, which may be a title.
        ruler = b"" if widths[0] == width else delimiter.join("x" * width).encode() + b"\n"
        with suppress(pl.exceptions.ComputeError):  # A later row is longer, and will be named.
            cells = pl.read_csv(ruler + data, separator=delimiter, has_header=False, infer_schema=False)
            cells = cells[len(ruler) > 0 :]
    if cells is None:
        rows = list(_rows(data.decode(), delimiter))
        check_shape(len(rows), max(map(len, rows), default=0))
        columns = enumerate(itertools.zip_longest(*rows))
        cells = pl.DataFrame(
            [pl.Series(str(i), column, pl.String).replace("", None) for i, column in columns]
        )
    return Sheet(cells, Dialect(encoding, delimiter, "\r\n" if "\r\n" in start else "\n"), widths)


def _as_utf8(data: bytes, given: str | None) -> tuple[bytes, str]:
    """The same text in UTF-8, and the encoding that it was in."""
    is_ascii, detect = data.isascii(), require("chardet", "cli").detect
    reach = 4096 if is_ascii else len(data)  # Even so, it may be UTF-16.
    encoding = given or detect(data, max_bytes=reach, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("The file is not CSV, TSV, xlsx, Parquet or .npy. If it is text, give --encoding.")
    if is_ascii and encoding in ("ascii", "utf-8"):
        return data, "utf-8"
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file cannot be read as {encoding} ({error}). Give its --encoding.") from error
    if not given and not encoding.lower().startswith("utf"):
        notice(f"Read the text as {encoding}. If letters look wrong, give --encoding.")
    return data, codecs.lookup(encoding).name


def _sniff(start: str, suffix: str) -> str:
    lines = [line for line in start.replace("\0", "").splitlines() if line.strip()][:40]
    while sum(map(len, lines)) > 20_000 and len(lines) > 5:  # The detector is slow on very wide tables.
        lines.pop()
    text = "\n".join(lines)
    candidates = [mark for mark in ",;\t|" + " " * (suffix in (".txt", ".dat")) if mark in text]
    if candidates and candidates != [","]:
        found = require("clevercsv", "cli").Detector().detect(text, delimiters=candidates)
        return (found and found.delimiter) or max(candidates, key=text.count)
    return "\t" if suffix == ".tsv" and not candidates else ","


def _is_regular(data: bytes, delimiter: str) -> bool:
    """Whether quotes and line ends follow RFC 4180, which the parallel parser takes for granted."""
    if delimiter == " " or (b'"' not in data and b"\r" not in data):
        return delimiter != " "
    mark = rf"\x{ord(delimiter):02x}"
    cell = rf'("([^"]|"")*"|[^"{mark}\r\n]*)'
    return pl.Series([data]).cast(pl.String).str.contains(rf"\A{cell}(({mark}|\r?\n){cell})*\z").item()


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_BYTES - 1)
    padded = delimiter == " " or f'{delimiter} "' in text  # Otherwise a leading space belongs to the cell.
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=padded), 0
    try:
        for row in reader:
            yield row
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"Line {line + 1} has a quote that is not closed at the end of its cell.") from error
