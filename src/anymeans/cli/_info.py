"""`anymeans info`."""

import importlib.metadata
import platform
from argparse import Namespace

import anymeans
from anymeans._kernels import describe
from anymeans.cli._terminal import aligned, say, say_json

# Module: what it is for, and what installs it.
_LIBRARIES = {
    "numpy": ("arrays on the CPU", "."),
    "numba": ("the tuned CPU kernel", "."),
    "cupy": ("arrays on an NVIDIA GPU", '".[cuda12]" or ".[cuda13]"'),
    "triton": ("the tuned GPU kernel", '".[cuda12]" or ".[cuda13]"'),
    "dask": ("arrays across machines", '".[dask]"'),
    "torch": ("PyTorch tensors", "torch"),
    "jax": ("JAX arrays", "jax"),
    "matplotlib": ("plots", '".[plot]"'),
    "polars": ("tables in this command", '".[cli]"'),
}


def run(options: Namespace) -> None:
    packages = importlib.metadata.packages_distributions()
    versions = {
        name: importlib.metadata.version(packages[name][0]) if name in packages else None
        for name in _LIBRARIES
    }
    found = describe()
    if options.json:
        say_json({"version": anymeans.__version__, "libraries": versions, "kernels": found})
        return
    say(f"anymeans {anymeans.__version__}, Python {platform.python_version()}, {platform.machine()}")
    backends = [
        [name, use, versions[name] or f"missing: pip install {source}"]
        for name, (use, source) in _LIBRARIES.items()
    ]
    say("", "Backends and libraries", *aligned([["", *row] for row in backends], left=[1, 2, 3]))
    kernels = {"portable": "any Array API array"} | found
    say(
        "",
        "Kernels and threads",
        *aligned([["", name, str(value)] for name, value in kernels.items()], left=[1, 2]),
    )
