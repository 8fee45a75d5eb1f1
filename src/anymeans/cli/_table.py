"""A table, whatever file it came from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from anymeans._result import loose_name
from anymeans.cli._terminal import count, quoted, some


class Dialect(NamedTuple):
    """How a text file was saved, so that the output can be saved alike."""

    encoding: str = "utf-8"
    delimiter: str = ","
    newline: str = "\n"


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
        loose = Counter(map(loose_name, columns))
        known = {loose_name(name): name for name in columns if loose[loose_name(name)] == 1}
        exact = set(columns)
        found = [name if name in exact else known.get(loose_name(name), "") for name in names]
        if absent := [quoted(name) for name, match in zip(names, found, strict=True) if not match]:
            raise ValueError(
                f"{asked_by} needs {count(len(absent), 'column')} that the table lacks: {some(absent)}. "
                f"It has {some(columns, 20)}."
            )
        return found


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
