"""The GPU workloads: the CPU workloads' photos, enlarged where they have too few pixels, and noise."""

import os
from typing import NamedTuple

import numpy as np

from bench.workloads import CACHE, _photos

MILLION = 1_000_000


def _enlarged(count, margin, grey):
    """The photos, large enough for `count` windows that are `margin` wider than a pixel."""
    from skimage.color import rgb2gray
    from skimage.transform import rescale

    photos = [rgb2gray(photo) if grey else photo / 255 for photo in _photos()]
    pixels = sum(photo.shape[0] * photo.shape[1] for photo in photos)
    factor = (count / pixels) ** 0.5 + (margin + 2) / min(min(photo.shape[:2]) for photo in photos)
    return [rescale(photo, factor, channel_axis=None if grey else 2).astype(np.float32) for photo in photos]


def _rows(grids, n):
    """One row from each of n places in these (height, width, ...) arrays, in their own order."""
    sizes = [grid.shape[0] * grid.shape[1] for grid in grids]
    chosen = np.sort(np.random.default_rng(0).choice(sum(sizes), n, replace=False))
    firsts = np.cumsum([0, *sizes[:-1]])
    places = np.split(chosen, np.searchsorted(chosen, firsts[1:]))
    parts = [
        grid[np.divmod(at - first, grid.shape[1])]
        for grid, at, first in zip(grids, places, firsts, strict=True)
    ]
    return np.concatenate(parts).reshape(n, -1).astype(np.float32, copy=False)


def patches(n, d):
    """Square windows: in colour if d is a multiple of three, and otherwise grey."""
    grey = d % 3 != 0
    side = round((d if grey else d // 3) ** 0.5)
    windows = np.lib.stride_tricks.sliding_window_view
    return _rows([windows(photo, (side, side), axis=(0, 1)) for photo in _enlarged(n, side, grey)], n)


def descriptors(n, d):
    from skimage.feature import daisy

    options = {"step": 1, "radius": 15, "rings": 3, "histograms": 5, "orientations": d // 16}
    return _rows([daisy(photo, **options) for photo in _enlarged(n, 30, grey=True)], n)


def noise(n, d):
    return np.random.default_rng(0).standard_normal((n, d), dtype=np.float32)


class Workload(NamedTuple):
    build: object
    n: int
    d: int
    k: int
    dtype: str = "float32"

    @property
    def path(self):
        return CACHE / f"gpu-{self.build.__name__}-{self.n}x{self.d}.npy"

    def prepare(self):
        if not self.path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            # Renamed when whole, so that an interrupted build leaves no half-written cache.
            partial = self.path.with_suffix(f".{os.getpid()}.npy")
            np.save(partial, self.build(self.n, self.d))
            partial.replace(self.path)

    def load(self):
        self.prepare()
        return np.load(self.path).astype(self.dtype, copy=False), self.k

    def thinned(self):
        return self._replace(n=self.n // 100, k=min(self.k, 64))


WORKLOADS = {
    "pixels": Workload(patches, 10 * MILLION, 3, 256),
    "patches-16": Workload(patches, 10 * MILLION, 16, 100),
    "patches-64": Workload(patches, MILLION, 64, 64),
    "descriptors": Workload(descriptors, MILLION, 128, 1024),
    "descriptors-many": Workload(descriptors, MILLION, 128, 4096),
    "patches-768": Workload(patches, MILLION, 768, 1024),
    "noise": Workload(noise, MILLION, 128, 1024),
    "descriptors-half": Workload(descriptors, MILLION, 128, 1024, "float16"),
    "descriptors-many-half": Workload(descriptors, MILLION, 128, 4096, "float16"),
    "noise-double": Workload(noise, MILLION, 32, 256, "float64"),
}
