import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
from anymeans._kernels.cpu.products import norms_and_dots
print(norms_and_dots(np.full((1, 3), 2, "f4"), np.ones(3, "f4")).tolist())
"""


@pytest.mark.parametrize(("suffix", "size"), [("nbc", 0), ("nbi", 30)])
def test_a_cache_file_that_was_cut_short_is_written_again(tmp_path, suffix, size):
    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True).strip()

    run()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, size)
    assert run() == "[[12.0], [6.0]]"
    assert path.stat().st_size > size
