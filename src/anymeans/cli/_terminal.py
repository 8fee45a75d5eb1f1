"""Showing text: users' words stay text, and figures line up."""

import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def plain(text: str) -> str:
    r"""Spell out the characters that a terminal would act on.

    >>> print(plain("caf\xe9\x1b[2J\n"))
    café\x1b[2J\n
    """
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(c) in _REORDERING
        else c
        for c in text
    )


def say(*lines: str) -> None:
    print(*map(plain, lines), sep="\n")


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def notice(text: str, kind: str = "note") -> None:
    print(f"{kind}: {plain(text)}", file=sys.stderr)


def quoted(text: object) -> str:
    text = str(text)
    return f"'{text}'" if len(text) <= 40 else f"'{text[:37]}...'"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(items: Iterable[object], limit: int = 12) -> str:
    """
    >>> some(range(5), 3)
    '0, 1, 2 and 2 more'
    """
    items = list(items)
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def figure(value: float, digits: int = 4) -> str:
    """
    >>> figure(1234567.8), figure(0.012345), figure(2.0), figure(3e20)
    ('1,234,568', '0.01235', '2', '3e+20')
    """
    if 1 <= abs(value) < 1e15:
        digits = max(digits, int(math.log10(abs(value) + 0.5)) + 1)
    return f"{value + 0.0:,.{digits}g}"


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = ()) -> list[str]:
    """Lay out cells in columns, flush right but for those in `left`."""
    rows = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(i: int, cell: str) -> str:
        gap = " " * (widths[i] - _width(cell))
        return cell + gap if i in left else gap + cell

    return ["  ".join(padded(i, cell) for i, cell in enumerate(row)).rstrip() for row in rows]


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
