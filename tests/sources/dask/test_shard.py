"""What a worker caches can be lost at any time, and how chunks are grouped changes no bit."""

import math
import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anymeans
from anymeans._core.contract import Tally
from anymeans._kernels import Job
from anymeans._options import request
from anymeans._sources import open_source
from anymeans._sources.dask.tallies import Running

da = pytest.importorskip("dask.array")


@pytest.fixture
def forgetful(monkeypatch):
    """From the call on, a third of the shards are rebuilt before each pass, as after a spill to disk."""
    from anymeans._sources.dask.workers import Local

    rng, plain = np.random.default_rng(0), Local.run

    def run(self, call, handles, chosen):
        for i in np.flatnonzero(rng.random(len(handles)) < 1 / 3):
            handles[i] = pickle.loads(pickle.dumps(handles[i]))
        return plain(self, call, handles, rng.permutation(list(chosen)))

    return lambda: monkeypatch.setattr(Local, "run", run)


def rows():
    return da.from_array(np.random.default_rng(0).normal(size=(300, 3)), (70, -1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kernel", ["portable", "tuned"])
def test_losing_kernels_at_any_point_changes_no_bit(forgetful, metric, kernel):
    options = {"metric": metric, "kernel": kernel, "random_state": 0, "sample_weight": np.linspace(0, 1, 300)}
    options["refine"] = metric == "euclidean"
    expected = anymeans.kmeans(rows(), 4, **options)
    forgetful()
    result = anymeans.kmeans(rows(), 4, **options)
    assert result.history == expected.history
    np.testing.assert_array_equal(result.centers, expected.centers)


def test_losing_seeders_changes_no_pick(forgetful):
    expected = anymeans.kmeans_plusplus(rows(), 9, random_state=0)[1]
    forgetful()
    np.testing.assert_array_equal(anymeans.kmeans_plusplus(rows(), 9, random_state=0)[1], expected)


@given(seed=st.integers(0, 999), workers=st.integers(1, 9))
def test_tallies_round_once_however_they_are_grouped(seed, workers):
    rng = np.random.default_rng(seed)
    terms = rng.normal(size=(40, 6)) * 10.0 ** rng.integers(-4, 4, (40, 6))
    parts = [Running(Tally(row, row, row, np.ones(6), 1)) for row in rng.permutation(terms)]
    groups = [reduce(Running.merge, parts[i::workers]) for i in range(workers)]
    tally = reduce(Running.merge, groups).rounded()
    np.testing.assert_array_equal(tally[:3], [[math.fsum(column) for column in terms.T]] * 3)
    assert tally.changed == 40 and tally.counts.tolist() == [40] * 6


@pytest.mark.parametrize("fitting", [True, False])
def test_only_a_fit_keeps_its_rows_encoded(fitting):
    with open_source(rows(), request("euclidean", Job("tuned"), fitting=fitting)) as source:
        source.assign(np.eye(3))
        assert source.map(lambda kernel: bool(kernel._sweeper.codes.kept)) == [fitting] * 5
