"""What the pictures share: axes, colours and users' text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb

# For any text that a user may have written: a pair of dollar signs would otherwise start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
INK = "0.15"


def one_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.6)) -> Axes:
    return panels(None if ax is None else [ax], 1, 1, size)[0]


def panels(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """The caller's axes as a flat list, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]
    found = list(np.ravel(ax))
    if not found or not all(isinstance(each, Axes) for each in found):
        raise ValueError(f"ax must be matplotlib axes or None, not {ax!r}.")
    for each in found:
        each.spines[["top", "right"]].set_visible(False)
    return found


def colors(k: int) -> np.ndarray:
    """A (k, 3) table of colours, of which neighbours in number differ clearly."""
    if k <= 20:
        pairs = colormaps["tab20"](np.arange(20))[:, :3]
        return np.concatenate([pairs[::2], pairs[1::2] * 0.88])[:k]
    steps = np.arange(k)
    return hsv_to_rgb(
        np.column_stack([steps * 0.381966 % 1, 0.85 - steps % 2 * 0.35, 0.9 - steps % 3 * 0.17])
    )


def shortened(text: Any, most: int = 32) -> str:
    """One line of printable characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most - 1]}…"


def names_for(given: Sequence[Any] | None, defaults: Sequence[Any], argument: str) -> list[str]:
    if given is not None and (isinstance(given, str) or len(given) != len(defaults)):
        raise ValueError(f"{argument} must be a list of {len(defaults)} names, or None.")
    return [shortened(name) for name in (defaults if given is None else given)]


def legend(ax: Axes, handles: list[Any], texts: list[str], **options: Any) -> None:
    box = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for label, text in zip(box.get_texts(), texts, strict=True):
        label.set(text=text, **PLAIN)


def figure_of(value: float, digits: int) -> str:
    """A number to about this many digits, with no exponent unless it is very large or small."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e8 else f"{value:.{digits}g}"
