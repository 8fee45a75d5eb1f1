"""The `backend` fixture, which runs a test on each array library and kernel that is present."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import anymeans

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if find_spec("triton") is None:
    collect_ignore_glob = ["src/anymeans/_kernels/cuda/*", "tests/kernels/cuda/*"]

BACKENDS = ("numpy-portable", "numpy-tuned", "strict", "cupy-portable", "cupy-tuned")


@dataclass(frozen=True)
class Backend:
    name: str
    kernel: str
    put: Callable  # a NumPy array to this backend

    def kmeans(self, X, k, **options):
        return anymeans.kmeans(self.put(np.asarray(X)), k, kernel=self.kernel, **options)


def pytest_addoption(parser):
    parser.addoption(
        "--require",
        action="append",
        default=[],
        choices=["cupy"],
        help="stop, rather than skip its tests, if this backend is missing",
    )


def why_no_cupy():
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed"
    return None if cupy.is_available() else "CuPy finds no CUDA device"


def pytest_configure(config):
    if "cupy" in config.getoption("--require") and (reason := why_no_cupy()):
        raise pytest.UsageError(f"--require cupy: {reason}")


@pytest.fixture(scope="session")
def cupy():
    if reason := why_no_cupy():
        pytest.skip(reason)
    return pytest.importorskip("cupy")


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    library, _, kernel = request.param.partition("-")
    if library == "numpy":
        return Backend(request.param, kernel, read_only)
    if library == "cupy":
        return Backend(request.param, kernel, request.getfixturevalue("cupy").asarray)
    import array_api_strict as xp

    return Backend(request.param, "portable", lambda array: xp.asarray(array, device=xp.Device("device1")))
