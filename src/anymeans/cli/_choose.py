"""Which columns are measurements, and which values are suspect."""

import re
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from anymeans._result import Clustering
from anymeans.cli import _numbers
from anymeans.cli._columns import Column
from anymeans.cli._table import Table
from anymeans.cli._terminal import notice, quoted, some

_ID_WORDS = {"id", "uid", "uuid", "guid", "zip", "zipcode", "postcode", "sku", "isbn"}
_ID_NAMES = r"postal code|(tele)?phone( no| number)?|mobile( no| number)"
_ID_WORDS_IF_DISTINCT = {"no", "nr", "num", "number", "key", "code", "index", "row", "unnamed", "#"}
_DATE_WORDS = {"date", "datum", "fecha", "dob", "timestamp", "datetime"}


def choose(
    table: Table, columns: dict[str, Column], weights: list[str], options: Namespace, model: Clustering | None
) -> tuple[list[str], dict[str, str]]:
    """The columns to use, and why each other one is left out."""

    def only(names: list[str], reason: str) -> tuple[list[str], dict[str, str]]:
        return names, {name: barred.get(name, reason) for name in columns if name not in names}

    barred = dict.fromkeys(_named(table, "--exclude", options.exclude), "--exclude")
    barred |= dict.fromkeys(weights, "weights")
    needed = model.features.names if model and model.features else None
    if needed and (table.header or set(needed) <= set(columns)):
        return only(table.find(needed, "The model"), "not in the model")
    if options.columns:
        names = [name for name in _named(table, "--columns", options.columns) if name not in barred]
        names, reasons = only(names, "not in --columns")
    else:
        barred = dict.fromkeys(_earlier_results(list(columns)), "an earlier result") | barred
        reasons = {
            name: why for name, column in columns.items() if (why := barred.get(name) or _unfit(column))
        }
        numeric = [name for name, column in columns.items() if not column.kind and name not in barred]
        if model and len(numeric) == model.centers.shape[1]:
            # A few new rows may well be constant or count up, which says nothing about the column.
            reasons = {name: why for name, why in reasons.items() if name not in numeric}
        names = [name for name in columns if name not in reasons]
    if not names:
        listed = some(f"{name} ({why})" for name, why in reasons.items())
        raise ValueError(f"No column to cluster: {listed}. Name some with --columns, or check --delimiter.")
    if model and len(names) == model.centers.shape[1]:
        notice(f"Matched the model's columns by position, to {some(names)}.")
    return names, reasons


def _named(table: Table, option: str, given: Sequence[str]) -> list[str]:
    names = [name for text in given for name in ([text] if text in table.cells.columns else text.split(","))]
    return list(dict.fromkeys(table.find(names, option)))


def _earlier_results(names: list[str]) -> list[str]:
    pairs = [(name, name.replace("cluster", "distance")) for name in names if name.split("_")[0] == "cluster"]
    return [name for pair in pairs if pair[1] in names for name in pair]


def _unfit(column: Column) -> str | None:
    """Why a column is left out by default, or None if it is a measurement."""
    if column.kind:
        return column.kind
    values, bad = column.parsed
    known = values[np.isfinite(values)]
    if not len(known):
        return "empty"
    if reason := _label_kind(column, known):
        return reason
    if len(bad):
        # A few strays, or one word many times, are for the user to settle. Many words are a column of codes.
        if len(bad) > max(3, len(known) / 10) and len({column.cell(at) for at in bad[:200]}) > 3:
            return (
                f"numbers mixed with text, such as {quoted(column.cell(bad[0]))} in row {column.rows[bad[0]]}"
            )
        return None
    if known.min() == known.max():
        return "constant"
    if 2 * len(known) < len(values):
        return f"missing in {1 - len(known) / len(values):.0%} of rows"
    return None


def _label_kind(column: Column, known: np.ndarray) -> str | None:
    """Recognise whole numbers that name a row or a day rather than measure something."""
    if not _are_whole(known):
        return None
    words = re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower()) or [""]
    low, high, n = known.min(), known.max(), len(known)
    if words[-1] in _ID_WORDS or words[0] in ("id", "zip") or re.fullmatch(_ID_NAMES, " ".join(words)):
        return "identifier"
    is_packed = low > 1900_00_00 and high < 2100_00_00 and (known % 100 <= 31).all()
    is_packed = is_packed and (known // 100 % 100 <= 12).all() and (known % 100).all()
    is_epoch = low > 5e8 and words[-1] in ("time", "at", "ts")
    if is_packed or is_epoch or (low > 10_000 and _DATE_WORDS & {*words} and words[-2:] != ["to", "date"]):
        return "dates or times"
    written = [] if column.text is None else _numbers.sample(column.text)
    if any(re.fullmatch(r"\s*0\d\d+\s*", cell) for cell in written):
        return "identifier, with leading zeros"
    rising, span = bool((np.diff(known) > 0).all()), high - low + 1
    is_named = words[-1] in _ID_WORDS_IF_DISTINCT or (words[-1].endswith("id") and rising)
    is_run = span == n and (n >= 10 or (rising and n >= 4 and low <= 1))
    is_thinned_run = rising and n >= 30 and span < 2 * n
    if (is_named or is_run or is_thinned_run) and (rising or len(np.unique(known)) == n):
        return "identifier"
    return None


def _are_whole(values: np.ndarray) -> bool:
    return all(np.array_equal(part, part.round()) for part in (values[:100], values))


def may_be_dates(values: np.ndarray) -> bool:
    """Whether the values all lie from 2000 to 2035 in a spreadsheet's count of days."""
    return len(values) >= 10 and 36_526 <= values.min() < values.max() <= 49_674 and _are_whole(values)


def likely_marker(values: np.ndarray) -> float | None:
    """An extreme value that looks like a stand-in for "missing", such as -200 or 999999."""
    for extreme in (values.min(), values.max()):
        nines = re.fullmatch(r"-?99+(\.9+|\.0)", str(extreme))
        if not (nines or re.fullmatch(r"-[1-9]0*\.0", str(extreme))):
            continue
        rest = values[values != extreme]
        if len(rest) < 5 or len(np.unique(rest[:1000])) < 3:
            continue
        gap = np.abs(rest - extreme).min()
        stands_out = gap > np.ptp(rest) or extreme < 0 <= rest.min()
        if stands_out and (nines or np.count_nonzero(values == extreme) > 1):
            return float(extreme)
    return None
