"""Generated data of any shape, for checking that speed does not depend on the eight workloads."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    """Overlapping blobs that lie near a space of few dimensions, as real data does, with one `twist`."""

    n: int
    d: int
    k: int
    twist: str = ""
    dtype: str = "float32"

    @property
    def name(self):
        words = (f"{self.n}x{self.d}", f"k{self.k}", self.twist, self.dtype.replace("float32", ""))
        return "-".join(word for word in words if word)

    def load(self):
        rng = np.random.default_rng(0)
        rank = min(self.d, 24)
        # Drawn first, so that the blobs are the same at any n.
        means, basis = rng.standard_normal((50, rank)), rng.standard_normal((rank, self.d)) / rank**0.5
        X = rng.standard_normal((self.n, self.d), dtype=self.dtype)
        if self.twist != "noise":
            X *= 0.3
            hidden = rng.normal(means[rng.integers(len(means), size=self.n)])
            X += hidden.astype(X.dtype) @ basis.astype(X.dtype)
        return np.ascontiguousarray(_TWISTS[self.twist](X, rng), self.dtype), self.k


_TWISTS = {
    "": lambda X, rng: X,
    "noise": lambda X, rng: X,
    "sorted": lambda X, rng: X[X[:, 0].argsort()],
    "tails": lambda X, rng: X * rng.standard_t(1.5, (len(X), 1)),
    "scales": lambda X, rng: X * np.geomspace(1e-4, 1e4, X.shape[1]),
    "offset": lambda X, rng: X + 1e4,
    "apart": lambda X, rng: X + 1e4 * rng.integers(2, size=(len(X), 1)),
    "duplicates": lambda X, rng: X[rng.integers(len(X) // 100, size=len(X))],
    "binary": lambda X, rng: X > 1,
}
