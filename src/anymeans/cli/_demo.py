"""`anymeans demo`."""

import importlib.util
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

import anymeans
from anymeans.cli import _pictures
from anymeans.cli._outputs import PICTURES, Outputs
from anymeans.cli._palette import open_picture, quantize
from anymeans.cli._terminal import aligned, figure, say

_COLORS = 32


def run(options: Namespace) -> None:
    path = options.output or Path("anymeans-demo.png")
    with Outputs([]) as outputs:
        file = outputs.open("-o", path, PICTURES)
        assert file

        X = np.loadtxt(Path(anymeans.__file__).parent / "_data" / "watermelon.csv", delimiter=",", skiprows=1)
        kmeans, began = anymeans.kmeans, time.perf_counter()
        melons = kmeans(X, 3, random_state=0)
        say(
            f"{len(X)} watermelons (Zhou Zhihua, Machine Learning, table 9.1) in 3 clusters",
            f"  cost {melons.inertia:.5f}, {melons.kernel} kernel, {_since(began)}",
        )
        table = [
            ["", str(i), str(melons.sizes[i]), *(figure(v, 3) for v in melons.centers[i])] for i in range(3)
        ]
        say(*aligned([["", "cluster", "melons", "density", "sugar"], *table]))

        photo = open_picture(_sample_photo())
        say("", f"{photo.width * photo.height:,} pixels of scikit-learn's china.jpg in {_COLORS} colours")
        times = []
        for _ in range(2):
            began = time.perf_counter()
            poster = quantize(photo, _COLORS, random_state=0, kernel="tuned")
            times.append(_since(began))
        say(
            f"  RMS error {poster.error:.1f}, {poster.kernel} kernel, {times[1]}",
            f"  (the first call took {times[0]}: it loads the kernel, and after installing compiles it)",
            "  commonest: " + " ".join("#" + color[:3].tobytes().hex() for color in poster.palette[:6]),
        )
        _pictures.demo(file, path.suffix, X, melons, photo, poster.image)
    say("", f"Wrote {path}")


def _since(began: float) -> str:
    seconds = time.perf_counter() - began
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _sample_photo() -> Path:
    """Found by path, since importing scikit-learn would take longer than the fit."""
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise ValueError("The demo's photo comes with scikit-learn. Run: pip install scikit-learn")
    return Path(package.origin).parent / "datasets" / "images" / "china.jpg"
