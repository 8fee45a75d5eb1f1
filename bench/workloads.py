"""The eight CPU workloads: real data of different kinds, built once and cached."""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anymeans-bench"
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


class Unavailable(Exception):
    """Something that a measurement needs is not here; the message says how to get it."""


def _photos():
    from skimage import data
    from sklearn.datasets import load_sample_images

    return [*load_sample_images().images, data.astronaut(), data.coffee()]


def _greys():
    from skimage.color import rgb2gray

    return [rgb2gray(photo) for photo in _photos()]


def _draw(parts, n):
    """n of the parts' rows, in their own order: neighbouring rows of real data are alike."""
    rows = np.concatenate(parts)
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), n, replace=False))]


def _points():
    rng = np.random.default_rng(0)
    grid = np.indices((10, 10)).reshape(2, -1).T
    # The spacing and spread of the birch1 set: neighbouring blobs touch.
    return 92_000.0 * rng.permutation(rng.normal(np.repeat(grid, 1000, axis=0) + 1, 0.23))


def _pixels():
    return np.concatenate([photo.reshape(-1, 3) for photo in _photos()]).astype(np.float32)


def _patches():
    windows = np.lib.stride_tricks.sliding_window_view
    return _draw([windows(grey, (4, 4)).reshape(-1, 16) for grey in _greys()], 500_000)


def _noise():
    return np.random.default_rng(0).standard_normal((300_000, 32), dtype=np.float32)


def _descriptors():
    from skimage.feature import daisy

    # (3 rings x 5 histograms + 1) x 8 orientations = 128 columns.
    found = [daisy(grey, step=2, radius=15, rings=3, histograms=5, orientations=8) for grey in _greys()]
    return _draw([part.reshape(-1, 128).astype(np.float32) for part in found], 200_000)


def _embeddings():
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        weights = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        raise Unavailable("connect to the Hugging Face Hub to download distilbert/distilgpt2") from error
    with safe_open(weights, framework="numpy") as model:
        return model.get_tensor("transformer.wte.weight")


def _images():
    if not FASHION.exists():
        raise Unavailable(f"{FASHION} is missing: apt install dataset-fashion-mnist")
    pixels = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 784).astype(np.float32)


WORKLOADS = {
    "points": (_points, 100),
    "pixels": (_pixels, 64),
    "patches": (_patches, 100),
    "noise": (_noise, 64),
    "descriptors": (_descriptors, 1024),
    "embeddings": (_embeddings, 1024),
    "images-few": (_images, 10),
    "images-many": (_images, 256),
}


def load(name):
    """Return the workload's rows and its number of clusters, or raise `Unavailable`."""
    build, k = WORKLOADS[name]
    path = CACHE / f"{build.__name__.lstrip('_')}.npy"
    if not path.exists():
        try:
            X = build()
        except ModuleNotFoundError as error:
            raise Unavailable(f'{error.name} is not installed: pip install ".[bench]"') from error
        CACHE.mkdir(parents=True, exist_ok=True)
        # Renamed when whole, so that an interrupted build leaves no half-written cache.
        partial = path.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, X)
        partial.replace(path)
    return np.load(path), k


def start(X, k, seed=0):
    """Return k random rows of X, no two of them equal."""
    chosen = {}
    for i in np.random.default_rng(seed).permutation(len(X)):
        chosen.setdefault((X[i] + 0).tobytes(), i)  # Adding zero turns -0.0 into 0.0.
        if len(chosen) == k:
            return X[list(chosen.values())]
    raise ValueError(f"X has only {len(chosen)} distinct rows; k is {k}")


def to_bytes(X):
    """X stretched over 0 to 255 and rounded to uint8."""
    return ((X - X.min()) * (255 / np.ptp(X))).round().astype(np.uint8)


@dataclass(frozen=True)
class Workload:
    """A workload by name, cheap to send to another process. `thin` keeps one row in that many."""

    name: str
    thin: int = 1

    def load(self):
        X, k = load(self.name)
        return np.ascontiguousarray(X[:: self.thin]), k
