"""Imports point downward only, and heavy libraries load only when they are used."""

import ast
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import anymeans
from anymeans._extras import require
from tests.fresh import in_fresh_process

ROOT = Path(anymeans.__file__).parent

# From the bottom up. Whatever is not named is a public function, or a part of one.
LAYERS = ("_extras", "_core", "_kernels", "_sources", "functions", "_estimators", "plot", "cli", "__main__")


def imports_of(path):
    """Each dotted name that the file imports, at the top or in a function."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


# The package's `__init__` is left out: it imports nothing until a name is asked for.
IMPORTS = [
    (path.relative_to(ROOT).with_suffix("").parts, name)
    for path in sorted(ROOT.rglob("*.py"))
    if path != ROOT / "__init__.py"
    for name in imports_of(path)
]
OWN = [(module, [*name[1:], "__init__"]) for module, name in IMPORTS if name[0] == "anymeans"]


def libraries_of(*prefix):
    used = {name[0] for module, name in IMPORTS if module[: len(prefix)] == prefix}
    return used - sys.stdlib_module_names - {"anymeans"}


def test_imports_point_downward():
    def height(parts):
        return LAYERS.index(parts[0] if parts[0] in LAYERS else "functions")

    assert len(OWN) > 100
    assert [(module, name) for module, name in OWN if height(name) > height(module)] == []


def test_no_two_parts_need_each_other():
    def part(parts):
        return tuple(parts[:2]) if parts[0] == "_kernels" else parts[0]

    needs = defaultdict(set)
    for module, name in OWN:
        needs[part(module)] |= {part(name)} - {part(module)}
    del needs["_result"]  # `Clustering.save` hands over to the module that also loads one
    assert "_core" in TopologicalSorter(needs).static_order()  # which raises on a cycle


def test_the_core_knows_no_kernel_source_or_optional_library():
    assert {name[0] for module, name in OWN if module[0] == "_core"} == {"_core"}
    assert libraries_of("_core") == {"numpy", "array_api_compat"}


def test_the_portable_kernel_needs_the_core_alone():
    needed = {".".join(name[:2]) for module, name in OWN if module[:2] == ("_kernels", "portable")}
    assert {name for name in needed if not name.startswith("_core.")} == {"_kernels.portable"}
    assert libraries_of("_kernels", "portable") <= {"numpy", "array_api_compat"}


def loaded_by_each_call():
    import sys

    heavy = {"numba", "llvmlite", "sklearn", "scipy", "joblib", "tqdm", "psutil"}
    heavy |= {"cupy", "triton", "torch", "jax", "dask", "matplotlib", "pandas", "polars"}
    import anymeans

    found = {"import": sorted({*heavy, "numpy"} & set(sys.modules))}
    import numpy as np

    X = np.random.default_rng(0).normal(size=(150, 4))
    for metric in ("euclidean", "cosine", "manhattan"):
        anymeans.kmeans(X, 3, metric=metric, random_state=0).predict(X)
    anymeans.kmeans_plusplus(X, 3)
    found["functions"] = sorted(heavy & set(sys.modules))
    anymeans.KMeans(3, random_state=0).fit(X).transform(X)
    found["estimator"] = sorted({"numba", "sklearn"} & set(sys.modules))
    return found


def test_small_fits_wait_for_no_heavy_library():
    assert in_fresh_process(loaded_by_each_call) == {"import": [], "functions": [], "estimator": ["sklearn"]}


def test_every_public_name_loads_and_no_other():
    assert all(getattr(anymeans, name).__doc__ for name in anymeans.__all__)
    assert set(anymeans.__all__) < set(dir(anymeans))
    with pytest.raises(AttributeError, match="'KMedoids'"):
        _ = anymeans.KMedoids


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match=r'matplotlib.*pip install "\.\[plot\]"'):
        require("matplotlib", "plot")
