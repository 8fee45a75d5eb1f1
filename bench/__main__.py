"""Run benchmark suites, and write each one's results as Markdown, JSON and a chart."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import sys
import time
from pathlib import Path

import psutil

from bench import suites
from bench.libraries import compile_kernel
from bench.measure import isolated
from bench.options import Options
from bench.report import draw

PACKAGES = ("anymeans", "numpy", "numba", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "superkmeans")


def _parser():
    def names(text):
        return tuple(text.split(","))

    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites.names())}, or all; default same-work")
    add("--quick", action="store_true", help="small cases, no download: a check, not a measurement")
    add("--slow", action="store_true", help="add the comparisons that take peers many minutes")
    add("--only", type=names, default=(), metavar="CASE,..", help="run only these workloads or cases")
    add("--libraries", type=names, default=(), metavar="NAME,..", help="run only these libraries")
    add("--seeds", type=int, metavar="N", help="seeds to average over, where the seed matters")
    add("--out", type=Path, default=Options.out, metavar="DIR", help="default %(default)s")
    add("--data", type=Path, metavar="FOLDER", help="data sets, for the suites that read them")
    return parser


def _machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        "python": platform.python_version(),
    } | {name: installed[name] for name in PACKAGES if name in installed}


def _others_cpu():
    """Processor seconds that the machine has spent on anything but this process and its children."""
    whole = psutil.cpu_times()
    return whole.user + whole.system + getattr(whole, "nice", 0) - sum(os.times()[:4])


def _run(name, options):
    """Run one suite, print and write its results, and return its rows."""
    suite, machine = suites.load(name), _machine()
    print(f"{name}:", file=sys.stderr)
    began, others = time.perf_counter(), _others_cpu()
    tables = [table for table in suite.run(options) if table.rows]
    if not tables:
        return []
    busy = max(0.0, _others_cpu() - others) / (time.perf_counter() - began)
    machine["cores used by other processes"] = round(busy, 2)
    parts = [
        f"# {name}",
        suite.__doc__.strip(),
        ", ".join(f"{key} {value}" for key, value in machine.items()),
    ]
    if busy > 0.1 * machine["cores"]:
        parts.append(
            "The machine was busy. That slows OpenMP peers many times over: do not quote these times."
        )
    if options.quick:
        parts.append("Quick mode: the targets are meant for the full sizes, so these verdicts do not count.")
    text = "\n\n".join([*parts, "\n".join(table.markdown() for table in tables)])
    print(text, flush=True)
    record = {"suite": name, "machine": machine, "options": vars(options), "tables": list(map(vars, tables))}
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / f"{name}.md").write_text(text, encoding="utf-8")
    (options.out / f"{name}.json").write_text(json.dumps(record, indent=1, default=str), encoding="utf-8")
    draw(tables, options.out / f"{name}.png")
    return [row for table in tables for row in table.rows]


def main(argv=None):
    """Return 1 if a job crashed. A missed target is a result, not an error."""
    parser = _parser()
    given = vars(parser.parse_args(argv))
    asked = [name.replace("_", "-") for name in given.pop("suites")] or ["same-work"]
    if unknown := set(asked) - {"all", *suites.names()}:
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(suites.names())}")
    if given["seeds"] is not None and given["seeds"] < 1:
        parser.error("--seeds must be at least 1")
    options = Options(**given)
    isolated(compile_kernel)
    rows = [row for name in (suites.names() if "all" in asked else asked) for row in _run(name, options)]
    if not rows:
        parser.error("nothing ran: --only and --libraries take the names that a --quick run shows")
    for flag, wanted, key in (
        ("--only", options.only, "case"),
        ("--libraries", options.libraries, "library"),
    ):
        for name in wanted:
            if not any(name in row[key] for row in rows):
                print(f"{flag}: nothing is named {name!r}", file=sys.stderr)
    print(f"Results are in {options.out}", file=sys.stderr)
    return int(any("failed" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
