"""TF-IDF workloads: generated documents, and any word counts (``*_csr.npz``) in the ``--data`` folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Rows, words in the vocabulary, and words in a row.
GENERATED = {"articles": (4000, 20_000, 150), "titles": (60_000, 20_000, 6)}


def _generated(n, d, length):
    from scipy import sparse

    rng = np.random.default_rng(0)
    # Word frequencies follow Zipf's law. Half of a document's words follow its topic's own ranking.
    ranks = (d ** rng.random((n, length))).astype(np.int64) - 1
    rankings = np.array([rng.permutation(d) for _ in range(31)])
    topics = rng.integers(1, 31, (n, 1)) * (rng.random((n, length)) < 0.5)
    places = np.repeat(np.arange(n), length), rankings[topics, ranks].ravel()
    return sparse.csr_array((np.ones(n * length), places), (n, d))


@dataclass(frozen=True)
class Text:
    """With `times` above one, each copy of a document has its counts scaled at random: none repeats."""

    name: str
    path: Path | None = None
    times: int = 1

    def load(self):
        from scipy import sparse
        from sklearn.feature_extraction.text import TfidfTransformer

        counts = sparse.load_npz(self.path) if self.path else _generated(*GENERATED[self.name])
        counts = sparse.csr_array(sparse.vstack([counts] * self.times, "csr", np.float64))
        if self.times > 1:
            counts.data *= np.random.default_rng(0).uniform(0.5, 1.5, counts.nnz)
        # scikit-learn takes only 32-bit indices.
        counts.indices, counts.indptr = sparse.safely_cast_index_arrays(counts)
        return TfidfTransformer().fit_transform(counts)


def texts(options):
    found = sorted(options.data.rglob("*_csr.npz")) if options.data else []
    paths = dict.fromkeys(GENERATED) | {path.name.split("_")[0]: path for path in found}
    return [Text(name, paths[name]) for name in options.cases(paths, ["articles"])]


def cost(X, centers, labels):
    """The float64 Euclidean cost of sparse rows under the labels given."""
    centers = np.asarray(centers, np.float64)
    dots = X.data @ centers[np.repeat(labels, np.diff(X.indptr)), X.indices]
    return float(X.data @ X.data - 2 * dots + (centers**2).sum(axis=1)[labels].sum())
