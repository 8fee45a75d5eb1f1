"""Choosing the kernel and explaining errors, against a stand-in for CuPy."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from anymeans._kernels.cuda import device, on_device, why_not


class OutOfMemoryError(MemoryError):
    pass


class CallError(RuntimeError):
    def __init__(self, status):
        self.status = status


class Device:
    id, entered = 1, False

    def __init__(self, capability):
        self.compute_capability = capability

    def __enter__(self):
        self.entered = True

    def __exit__(self, *_):
        self.entered = False


def array(dtype="float32", capability="90", strides=(16, 4)):
    memory = {"data": SimpleNamespace(ptr=512), "nbytes": 3e9, "strides": strides}
    return SimpleNamespace(dtype=np.dtype(dtype), itemsize=4, device=Device(capability), **memory)


@pytest.fixture
def pretend(monkeypatch):
    """Returns a way to say how trying Triton out ends."""
    cuda = SimpleNamespace(
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(is_hip=False, CUDARuntimeError=CallError),
        driver=SimpleNamespace(CUDADriverError=CallError),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(device, "compat", SimpleNamespace(is_cupy_array=lambda X: hasattr(X, "device")))
    monkeypatch.setattr(device, "sys", SimpleNamespace(platform="linux"))

    def ending(error):
        def try_out():
            if error:
                raise error

        monkeypatch.setitem(sys.modules, "anymeans._kernels.cuda.launch", SimpleNamespace(try_out=try_out))

    ending(None)
    return ending


def reason(X, n=10):
    return why_not(SimpleNamespace(X=X, n=n))


def test_each_obstacle_is_named(pretend):
    assert reason(array()) is None
    assert reason(array(capability="120")) is None
    assert "complex64" in reason(array("complex64"))
    assert "aligned" in reason(array(strides=(17, 4)))
    assert "2**31 rows" in reason(array(), n=2**31)
    assert "8.0" in reason(array(capability="75"))
    pretend(ModuleNotFoundError(name="triton"))
    assert 'triton; in the anymeans folder, run pip install ".[cuda12]"' in reason(array())
    pretend(RuntimeError("CUDA_ERROR_INVALID_IMAGE"))
    assert "CUDA_ERROR_INVALID_IMAGE" in reason(array())
    device.sys.platform = "win32"
    assert "Linux" in reason(array())


@pytest.mark.usefixtures("pretend")
def test_running_out_of_device_memory_names_the_device_and_a_remedy():
    X = array()
    with (
        pytest.raises(MemoryError, match=r"GPU 1 ran out .* 3,000 MB\. .*X\.get.* Wanted more"),
        on_device(X),
    ):
        assert X.device.entered
        raise OutOfMemoryError("Wanted more.")
    assert not X.device.entered
    with pytest.raises(MemoryError, match=r"^on the host$"), on_device(X):
        raise MemoryError("on the host")
    for status, expected in ((2, MemoryError), (700, CallError)):
        with pytest.raises(expected), on_device(X):
            raise CallError(status)


def test_importing_the_package_loads_neither_triton_nor_cupy():
    script = "import sys, anymeans._kernels.cuda; assert not {'triton', 'cupy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
