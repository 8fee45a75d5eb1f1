"""One module a suite, found by its file name. Modules whose names start with ``_`` are not suites.

A suite has a docstring and ``run(options)``, which yields `bench.report.Table` objects. It measures by
handing a module-level job to `bench.measure.isolated`, and imports libraries only inside jobs. See
``same_work.py``.
"""

import importlib
import pkgutil


def names():
    found = pkgutil.iter_modules(__path__)
    return sorted(module.name.replace("_", "-") for module in found if not module.name.startswith("_"))


def load(name):
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
