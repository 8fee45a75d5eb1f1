"""Data for the scale suites, made a chunk at a time so that no process has to hold it all."""

import numpy as np


def chunk(number, rows, d, blobs=50, apart=1):
    """float32 blobs, the same in every chunk, near a space of few dimensions. By default they overlap."""
    shared, own, rank = np.random.default_rng(0), np.random.default_rng([1, number]), min(d, 24)
    means = apart * shared.standard_normal((blobs, rank), np.float32)
    basis = shared.standard_normal((rank, d), np.float32) / rank**0.5
    hidden = means[own.integers(len(means), size=rows)] + own.standard_normal((rows, rank), np.float32)
    X = own.random((rows, d), np.float32)
    X += hidden @ basis
    return X
