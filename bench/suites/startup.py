"""Whole processes, from starting Python to the default call's result, with an empty cache and after.

"Compiling" is the first large fit's time less a later one's. The read-only install has nowhere to cache.
"""

import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.measure import process
from bench.report import Table
from bench.shapes import Shape

SCRIPT = """
import pathlib, sys, numpy, anymeans
result = anymeans.kmeans(numpy.load("X.npy"), int(sys.argv[1]), random_state=0)
pathlib.Path("ran.txt").write_text(f"{result.kernel} {int('numba' in sys.modules)}")
"""
SMALL = Shape(500, 4, 5, dtype="float64")
# A kernel may compile other code for few columns than for many.
LARGE = [Shape(200_000, 3, 32), Shape(50_000, 128, 32), Shape(100_000, 16, 32, dtype="float64")]


def _prepare(shape, folder):
    folder = folder / shape.name
    folder.mkdir(exist_ok=True)
    np.save(folder / "X.npy", shape.load()[0])
    return folder


def _fit(shape, folder, **env):
    command = [sys.executable, "-c", SCRIPT, str(shape.k)]
    row = process(command, {"NUMBA_CACHE_DIR": folder / "cache", **env}, cwd=folder)
    if "failed" in row:
        return row
    kernel, numba = (folder / "ran.txt").read_text().rsplit(" ", 1)
    return row | {"kernel": kernel, "loaded Numba": int(numba)}


def _read_only(folder):
    """An environment with a copy of the package, and a file wherever a cache folder would go."""
    package = folder / "site" / "anymeans"
    source = Path(importlib.util.find_spec("anymeans").origin).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions would not stop an administrator's account.
    for module in list(package.rglob("*.py")):
        (module.parent / "__pycache__").touch()
    nowhere = package / "__pycache__" / "nowhere"
    return {"PYTHONPATH": package.parent, "HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": None}


def run(options):
    table = Table("Start-up")
    if not options.pick(["anymeans"]):
        return
    shapes = {shape.name: shape for shape in [SMALL, *LARGE]}
    with tempfile.TemporaryDirectory() as root:
        for case in options.cases(shapes, [SMALL.name, LARGE[0].name]):
            shape = shapes[case]
            folder = _prepare(shape, Path(root))
            if shape is SMALL:
                table.add(case, "anymeans first small fit", _fit(shape, folder))
                continue
            table.add(case, "anymeans first large fit", _fit(shape, folder))
            later = [_fit(shape, folder) for _ in range(3)]
            table.add(case, "anymeans later process", min(later, key=lambda row: row.get("seconds", 0)))
            if shape is LARGE[0] and not options.quick:
                table.add(case, "anymeans read-only", _fit(shape, folder, **_read_only(folder)))
    first, later = table.column("anymeans first large fit"), table.column("anymeans later process")
    table.target(
        "a first small fit loads Numba", table.column("anymeans first small fit", "loaded Numba"), at_most=0
    )
    table.target("seconds of compiling", {case: first[case] - later[case] for case in first}, at_most=20)
    table.target("seconds for a later process", later, at_most=1.5)
    for name in ("later process", "read-only"):
        tuned = {
            case: int(ran == "tuned") for case, ran in table.column(f"anymeans {name}", "kernel").items()
        }
        table.target(f"{name}: runs the tuned kernel", tuned, at_least=1)
    yield table
