"""Reporting: tables of measurements with their targets, as Markdown and as a chart."""

import math
import statistics
import sys
from dataclasses import dataclass, field

_UNLISTED = ("blas", "skipped", "failed")
_AVERAGES = {"geometric mean": statistics.geometric_mean, "mean": statistics.fmean}


@dataclass
class Table:
    """Rows of measurements, one for each case and library, and the targets that they are held to.

    Every key of a row becomes a column; ``seconds`` and ``memory`` (bytes) get units. The ratio is a row's
    time over that of the first row of its case. `chart` names the column to draw, or is None.
    """

    title: str
    chart: str | None = "seconds"
    rows: list[dict] = field(default_factory=list)
    targets: list[dict] = field(default_factory=list)

    def add(self, case, library, measured):
        """Add what `isolated` or `process` returned, and show it at once: a suite can take minutes."""
        self.rows.append({"case": case, "library": library, **measured})
        shown = measured.get("skipped") or measured.get("failed") or _cell("seconds", measured.get("seconds"))
        print(f"  {case}, {library}: {shown}", file=sys.stderr, flush=True)

    def column(self, library, key="seconds"):
        """``{case: value}`` for one library. A failed row gives NaN, which meets no target."""
        values = {
            row["case"]: math.nan if "failed" in row else row.get(key)
            for row in self.rows
            if row["library"] == library
        }
        return {case: value for case, value in values.items() if value is not None}

    def ratios(self, above, below, key="seconds"):
        """``{case: above / below}``. `above` is a library, or several, of which the least value counts."""
        columns = [self.column(name, key) for name in ([above] if isinstance(above, str) else above)]
        ratios = {}
        for case, value in self.column(below, key).items():
            if found := [column[case] for column in columns if case in column]:
                ratios[case] = math.nan if any(map(math.isnan, found)) else min(found) / value
        return ratios

    def target(self, name, values, *, at_least=None, at_most=None, over="worst"):
        """Hold a number, or ``{case: number}``, to a bound: at its "worst", "mean" or "geometric mean"."""
        values = values if isinstance(values, dict) else {} if values is None else {"": values}
        sign, bound = (1, at_least) if at_most is None else (-1, at_most)
        short = [case for case, value in values.items() if not sign * value >= sign * bound]
        if not values or any(map(math.isnan, values.values())):
            value, status = None, "missed" if values else "not measured"
        else:
            value = _AVERAGES.get(over, min if sign > 0 else max)(values.values())
            status = "met" if sign * value >= sign * bound else "missed"
        self.targets.append(
            {
                "target": f"{name} ({over} of {len(values)})" if any(values) else name,
                "needs": f"{'>=' if sign > 0 else '<='} {bound:g}",
                "measured": value,
                "status": status,
                "short on": ", ".join(short) if status == "missed" else "",
                "values": {case: None if math.isnan(value) else value for case, value in values.items()},
            }
        )

    def measured(self):
        """The rows that ran, with their ratios."""
        rows, first = [], {}
        for row in self.rows:
            if "seconds" in row:
                ratio = row["seconds"] / first.setdefault(row["case"], row["seconds"])
                rows.append(
                    {key: row[key] for key in ("case", "library", "seconds")} | {"ratio": ratio} | row
                )
            elif "skipped" not in row and "failed" not in row:
                rows.append(row)
        return rows

    def markdown(self):
        notes, blas = {}, {}
        for row in self.rows:
            for kind in {"skipped", "failed"} & row.keys():
                notes.setdefault(f"{kind.capitalize()}: {row[kind]}", []).append(row)
            if row.get("blas"):
                blas.setdefault(" and ".join(row["blas"]), []).append(row)
        lines = [
            f"- {note} [{_names(rows, 'library')}; {_names(rows, 'case')}]" for note, rows in notes.items()
        ]
        lines += [f"- BLAS loaded by {_names(rows, 'library')}: {name}" for name, rows in blas.items()]
        parts = [f"## {self.title}", _grid(self.measured(), _UNLISTED), _grid(self.targets, ["values"])]
        return "\n\n".join(part for part in [*parts, "\n".join(lines)] if part) + "\n"


def _names(rows, key):
    return ", ".join(dict.fromkeys(row[key] for row in rows))


def _cell(key, value):
    if value is None:
        return ""
    if key == "seconds":
        scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
        return f"{value * scale:.4g} {unit}"
    if key.endswith("memory"):
        return f"{value / 1e6:,.0f} MB"
    if isinstance(value, float):
        return format(value, {"cost": ".7g", "ratio": ".2f", "cores": ".1f"}.get(key, ".4g"))
    return str(value).replace("|", r"\|")


def _grid(rows, unlisted):
    keys = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in unlisted]
    if not keys:
        return ""
    head = [{"seconds": "time", "memory": "extra memory"}.get(key, key) for key in keys]
    body = [[_cell(key, row.get(key)) for key in keys] for row in rows]
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def draw(tables, path):
    """Write one panel for each table: a line for each case, a mark for each library."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

    panels = [(table, [row for row in table.measured() if row.get(table.chart)]) for table in tables]
    panels = [
        (table, rows, list(dict.fromkeys(row["case"] for row in rows))) for table, rows in panels if rows
    ]
    if not panels:
        return
    libraries = list(dict.fromkeys(row["library"] for _, rows, _ in panels for row in rows))
    heights = [1.2 + 0.36 * len(cases) for *_, cases in panels]
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (table, rows, cases) in zip(axes, panels, strict=True):
        for i, library in enumerate(libraries):
            own = [row for row in rows if row["library"] == library]
            if own:
                # Staggered a little, so that equal values do not hide each other.
                y = [cases.index(row["case"]) + 0.5 * ((i + 0.5) / len(libraries) - 0.5) for row in own]
                x = [row[table.chart] for row in own]
                ax.plot(x, y, "osD^vPX*<>"[i % 10], color=f"C{i}", label=library)
        unit = "s" if table.chart == "seconds" else "B" if table.chart.endswith("memory") else ""
        ticks = EngFormatter(unit) if unit else StrMethodFormatter("{x:g}")
        ax.set(xscale="log", ylim=(len(cases) - 0.5, -0.5))
        ax.set_xlabel({"seconds": "time", "memory": "extra memory"}.get(table.chart, table.chart))
        low, high = ax.set_xlim(ax.get_xlim()[0] / 1.6, ax.get_xlim()[1] * 1.6)
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
        ax.xaxis.set(major_formatter=ticks, minor_formatter=NullFormatter())
        ax.set_yticks(range(len(cases)), cases)
        for line in range(0, len(cases), 2):
            ax.axhspan(line - 0.5, line + 0.5, color="0.95", zorder=0)
        ax.set_title(table.title, loc="left", fontsize=11)
        ax.grid(axis="x", color="0.85")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=120)
