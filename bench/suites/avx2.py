"""The same work with Numba, NumPy and OpenBLAS all held to AVX2, as on most laptops."""

from numpy._core._multiarray_umath import __cpu_dispatch__

from bench.libraries import same_work
from bench.measure import CPU, isolated
from bench.report import Table

AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
    "NPY_DISABLE_CPU_FEATURES": " ".join(f for f in __cpu_dispatch__ if "AVX512" in f or f == "X86_V4"),
}


def run(options):
    table = Table("Same work, both sides on AVX2")
    for workload in options.workloads():
        for library in options.pick(["anymeans", "scikit-learn"]):
            if CPU.get("AVX2"):
                table.add(workload.name, library, isolated(same_work, workload, library, env=AVX2))
            else:
                table.add(workload.name, library, {"skipped": "this processor has no AVX2"})
    speedups = table.ratios("scikit-learn", "anymeans")
    table.target("speed-up on scikit-learn", speedups, at_least=2, over="geometric mean")
    yield table
