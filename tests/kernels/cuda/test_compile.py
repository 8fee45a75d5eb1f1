"""Every program, in every configuration, compiles for each kind of card and is launched as it expects."""

import importlib
import inspect
import itertools
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cuda import CudaKernel

triton = pytest.importorskip("triton")
launch = importlib.import_module("anymeans._kernels.cuda.launch")

SHARED_MEMORY = {80: 163 * 1024, 89: 99 * 1024, 90: 227 * 1024}  # the most that one block may have
MODULES = ("halves", "ledger", "rows", "seeder", "sieve", "sums")


@pytest.fixture(scope="module")
def calls():
    """A real call of each program in each configuration, from a tour of every width and metric."""
    from tests.kernels.cuda.interpreter import interpreted

    with interpreted() as interpreter:
        for d in (1, 16, 17, 32, 33, 64, 65, 128, 129):
            X = np.arange(3.0 * d).reshape(3, d)
            CudaKernel(Block(X, METRICS["euclidean"])).predict(X)
        for metric, d in itertools.product(METRICS.values(), (3, 8, 49)):
            X = np.eye(3, d)
            kernel = CudaKernel(Block(X, metric))
            kernel.means(X, kernel.assign(X))
            kernel.runner_up()
            seeder = kernel.seeder()
            seeder.add(X, 0)
            seeder.gains(X)
    return interpreter.calls


def test_the_tour_leaves_nothing_out(calls):
    modules = [importlib.import_module(f"anymeans._kernels.cuda.{name}") for name in MODULES]
    sources = "".join(inspect.getsource(module) for module in modules)
    launched = set(re.findall(r"(?:device\.launch|\.fill|\._by_run|\.on_tiles)\(\s*(_\w+)", sources))
    assert {program.__name__ for program, _ in calls} == launched
    sieve = modules[MODULES.index("sieve")]
    sifts = {config for program, config in calls if program is sieve._sift}
    assert sifts == {*sieve._HELD.values(), sieve._PIECES, sieve._BARRING}
    widths = {config.constants for program, config in calls if program.__name__ == "_move"}
    assert widths == {(4,), (16,), (64,)}


class Function:
    """Stands in for CuPy's `RawKernel`."""

    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, path, name):
        with open(path, "rb") as cubin:
            assert cubin.read(4) == b"\x7fELF"
        with open(path.removesuffix("cubin") + "ptx") as ptx:
            self.ptx = ptx.read()
        self.parameters = re.search(rf"\.entry {name}\((.*?)\)", self.ptx, re.S)[1].split(",")

    def __call__(self, grid, block, args, *, shared_mem):
        self.call = SimpleNamespace(grid=grid, block=block, args=args, shared=shared_mem)


@pytest.mark.parametrize("capability", SHARED_MEMORY)
def test_every_configuration_compiles_and_gets_the_arguments_it_declares(calls, capability, monkeypatch):
    loaded = []

    def module(path):
        return SimpleNamespace(get_function=lambda name: loaded.append(Function(path, name)) or loaded[-1])

    cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDevice=lambda: 0),
        Device=lambda: SimpleNamespace(compute_capability=str(capability)),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, RawModule=module))
    monkeypatch.setattr(launch, "_loaded", {})
    launch.try_out()
    for (program, config), args in calls.items():
        launch.launch(program, 7, *args, config=config)
        function, call = loaded[-1], loaded[-1].call
        assert f".target sm_{capability}" in function.ptx
        assert call.grid == (7,)
        assert f".reqntid {call.block[0]}" in function.ptx
        assert call.shared <= min(SHARED_MEMORY[capability], function.max_dynamic_shared_size_bytes)

        # CuPy passes an array as its address, an int as int64, a float as float64 and None as null.
        given = sum(arg is not None for arg in call.args)
        assert given < len(function.parameters) <= len(call.args)
        for arg, parameter in zip(call.args, function.parameters, strict=False):
            assert re.search(r"\.param \.[ufb]64", parameter)
            assert (".ptr" in parameter) == (type(arg) not in (int, float))
        compiled = launch.build(program, tuple(map(launch.type_of, args)), config, capability)
        assert compiled.metadata.global_scratch_size == compiled.metadata.profile_scratch_size == 0

        assert "fma.rn.f64" not in function.ptx, "a fused multiply-add would break ties"
        if program.__name__ == "_sift":
            assert ("wgmma.mma_async" if capability == 90 else "mma.sync") in function.ptx
    launch.try_out()
    assert len(loaded) == len(calls) + 1, "each is loaded once"
