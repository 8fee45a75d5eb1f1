"""Reading numbers as people write them: 1,234.5 and 1.234,5, $12 and 12%, and the words for "missing"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

_MINUS, _DASHES, _APOSTROPHES = "\u2212", "\u2013\u2014", "'\u2019"
_WORDS = r"#?n[./]?a\.?|-?nan|nat|null|none|nil|missing|unknown|<na>|\\n|\((null|blank)\)"
_MISSING = rf"(?i)^\s*([-{_DASHES}.?*_]*|{_WORDS})\s*$"
_UNIT = "[$€£¥₹%]"


def _pattern(mark: str, thousands: str) -> str:
    """One pattern serves Python, on samples, and polars, on whole columns."""
    threes = rf"[1-9]\d{{0,2}}([{thousands}\s{_APOSTROPHES}]\d{{3}})+"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}"
    grouped = f"{threes}|{lakhs}" if mark == "." else threes
    digits = rf"(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    sign, unit = f"[-+{_MINUS}]", rf"(\s?{_UNIT}\s?)?"
    return rf"^\s*(({sign}?{unit}|{unit}{sign}){digits}{unit}|\({unit}{digits}{unit}\))\s*$"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_is_point, _is_comma, _is_missing = (re.compile(p).match for p in (*_NUMBER.values(), _MISSING))


def is_missing(cell: str) -> bool:
    return bool(_is_missing(cell))


def is_number(cell: str) -> bool:
    """
    >>> [is_number(cell) for cell in ("1.234,5", "-$3", "31.01.2024", "about 5")]
    [True, True, False, False]
    """
    return bool(_is_point(cell) or _is_comma(cell))


def sample(cells: pl.Series, size: int = 100) -> list[str]:
    """Cells from all over a column, at uneven steps so that no rhythm in the rows can mislead."""
    if len(cells) > size:
        cells = cells.gather(np.sort(np.arange(size) * 0.6180339887 % 1 * len(cells)).astype(int))
    return [cell for cell in cells.to_list() if cell is not None]


def decimal_mark(cells: pl.Series) -> tuple[str | None, str | None]:
    """The mark that a column shows or, failing that, a cell such as 1,234 that can be read both ways."""
    for whole in (False, True):
        seen = sample(cells.filter(cells.str.contains("[.,]")), 10_000) if whole else sample(cells)
        fits = [(bool(_is_point(cell)), bool(_is_comma(cell))) for cell in seen]
        if votes := Counter("." if point else "," for point, comma in fits if point != comma):
            return votes.most_common()[0][0], None
    return None, next(filter(is_number, seen), None)


def parse(cells: pl.Series, mark: str, markers: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values, NaN where there is none, and which cells are neither numbers nor missing.

    >>> parse(pl.Series(["1.234,5", "n/a", "1,2,3", "x"]), ",", ["x"])
    (array([1234.5,    nan,    nan,    nan]), array([False, False,  True, False]))
    """
    simple = cells if mark == "." else cells.str.replace_many([".", ","], ["x", "."])
    numbers = simple.cast(pl.Float64, strict=False)
    values, bad = numbers.to_numpy(), np.zeros(len(cells), bool)
    if numbers.null_count() > cells.null_count():
        at = (numbers.is_null() & cells.is_not_null()).arg_true().to_numpy()
        values = values.copy()
        values[at], bad[at] = _parse_dressed(cells.gather(at), mark, markers)
    return values, bad


def _parse_dressed(cells: pl.Series, mark: str, markers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    text = cells.str.normalize("NFKC").str.strip_chars()
    missing = text.str.contains(_MISSING) | cells.str.strip_chars().is_in([m.strip() for m in markers])
    valid = text.str.contains(_NUMBER[mark]) & ~missing
    units = text.str.extract(_UNIT, 0)
    if len(found := units.filter(valid).drop_nulls().mode().sort()):  # Euros among dollars are a mistake.
        valid &= (units == found[0]).fill_null(True)
    bare = text.str.replace_many(["(", _MINUS], ["-", "-"]).str.replace_all(f"[^-+0-9eE{mark}]", "")
    values = bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).set(~valid, None)
    return values.to_numpy(), (values.is_null() & ~missing).to_numpy()
