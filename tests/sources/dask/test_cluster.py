"""A real cluster of processes, on loopback."""

import gc
import time

import numpy as np
import pytest

import anymeans

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")
psutil = pytest.importorskip("psutil")

# The portable kernel spares each new worker the loading of Numba.
QUICK = {"kernel": "portable", "random_state": 0}


@pytest.fixture(scope="module")
def shared_client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=60)
    with shared_client.as_current():
        yield shared_client


def blobs(n=4000, d=4):
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, (6, d))[rng.integers(6, size=n)] + rng.normal(size=(n, d))


def lazy(X):
    return da.from_array(X, ((700, 0, 1, 999, 500, 500, 1300), (3, 1)))


def tasks(client):
    return set(client.cluster.scheduler.tasks)


def assert_holds_only(client, keys=frozenset()):
    def held(dask_worker):
        gc.collect()
        shards = sum(type(item).__name__ == "Shard" for item in gc.get_objects())
        return set(dask_worker.data), shards

    deadline = time.monotonic() + 60
    while True:  # releases travel in the background
        data, shards = zip(*client.run(held).values(), strict=True)
        found = set().union(*data), sum(shards), {key for key in tasks(client) if "anymeans" in str(key)}
        if found == (keys, 0, set()) or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    assert found == (keys, 0, set())


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_fit_equals_the_one_in_memory_and_leaves_nothing(client, metric):
    X = blobs()
    options = {
        "metric": metric,
        "sample_weight": np.arange(4000) % 3,
        "refine": False,
        **QUICK,
    }
    options["max_iter"] = 3
    ours, theirs = anymeans.kmeans(lazy(X), 4, **options), anymeans.kmeans(X, 4, init="k-means||", **options)
    assert_holds_only(client)
    np.testing.assert_allclose(ours.centers, theirs.centers, rtol=0, atol=1e-13)
    np.testing.assert_array_equal(ours.labels.compute(), theirs.labels)


def test_refinement(client):
    X = blobs()
    options = {"init": np.tile(X[0], (3, 1)) + X[1:4] / 100, "refine": True, **QUICK}
    ours, theirs = anymeans.kmeans(da.from_array(X, 2000), 3, **options), anymeans.kmeans(X, 3, **options)
    assert [step.phase for step in ours.history] == [step.phase for step in theirs.history]
    np.testing.assert_allclose(ours.centers, theirs.centers, rtol=0, atol=1e-13)


def test_workers_use_the_tuned_kernel(client):
    X = blobs()
    ours = anymeans.kmeans(lazy(X), 5, init=X[:5], kernel="tuned", max_iter=3)
    assert ours.kernel == "tuned"
    assert ours.inertia == pytest.approx(anymeans.kmeans(X, 5, init=X[:5], max_iter=3).inertia, rel=1e-12)


def test_a_killed_worker_changes_no_bit(client):
    X = blobs()
    options = {"init": X[:7], "max_iter": 6, "tol": 0, **QUICK}
    killed = []

    def kill(step):
        if step.iteration == 3:
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            killed.append(client.run(lambda: psutil.Process().pid, workers=[busiest])[busiest])
            psutil.Process(killed[0]).kill()

    calm = anymeans.kmeans(lazy(X), 7, **options)
    shaken = anymeans.kmeans(lazy(X), 7, callback=kill, **options)
    assert killed and calm.n_iter == 6
    assert shaken.history == calm.history
    np.testing.assert_array_equal(shaken.centers, calm.centers)
    np.testing.assert_array_equal(shaken.labels, calm.labels)
    client.wait_for_workers(2, timeout=60)
    assert_holds_only(client)


def test_an_interrupted_fit_leaves_only_what_the_caller_persisted(client):
    def interrupt(step):
        raise KeyboardInterrupt

    X = blobs()
    persisted = da.from_array(X, (1000, -1))
    persisted = client.persist(persisted[persisted[:, 0] > 0])
    with pytest.raises(KeyboardInterrupt) as kept_traceback:
        anymeans.kmeans(persisted, 3, init=X[:3], callback=interrupt, **QUICK)
    assert_holds_only(client, {future.key for future in distributed.futures_of(persisted)})
    np.testing.assert_array_equal(persisted.compute(), X[X[:, 0] > 0])
    del kept_traceback


def test_errors_reach_the_caller_and_leave_nothing(client):
    X = blobs()
    X[2345, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2345, column 1"):
        anymeans.kmeans(lazy(X), 3, **QUICK)
    with pytest.raises(ZeroDivisionError):
        anymeans.kmeans(lazy(X).map_blocks(lambda chunk: 1 // 0, meta=X[:0]), 3, **QUICK)
    assert_holds_only(client)


def test_a_frame_is_computed_once_with_its_weights(client, tmp_path):
    def note(part):
        with open(tmp_path / "calls", "a") as file:
            file.write("x")
        return part

    table = pd.DataFrame(blobs() ** 2, columns=list("abcw"))
    frame = dd.from_pandas(table, 4).map_partitions(note, meta=table[:0])
    options = {"init": table[list("abc")][:3], "max_iter": 3, **QUICK}
    ours = anymeans.kmeans(frame[list("abc")], 3, sample_weight=frame.w, **options)
    assert (tmp_path / "calls").read_text() == "xxxx"
    theirs = anymeans.kmeans(table[list("abc")], 3, sample_weight=table.w, **options)
    np.testing.assert_allclose(ours.centers, theirs.centers, rtol=1e-13)
    assert_holds_only(client)


@pytest.mark.parametrize("sample_size", [None, 200_000])
def test_rows_stay_on_the_workers(client, sample_size):
    def sent():
        logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
        return sum(entry["total"] for log in logs.values() for entry in log)

    X = client.persist(da.random.default_rng(0).normal(size=(400_000, 16), chunks=(50_000, -1)))
    X.sum().compute()
    before = sent()
    anymeans.kmeans(X, 4, max_iter=2, sample_size=sample_size, **QUICK)
    assert 0 < sent() - before < X.nbytes / 50


@pytest.mark.parametrize("crate", [2**26, 10_000, 1])
def test_small_chunks_share_tasks(client, monkeypatch, crate):
    monkeypatch.setattr("anymeans._sources.dask.workers._CRATE", crate)
    X, seen = blobs(), []
    options = {"init": X[:5], "max_iter": 2, "sample_weight": np.arange(4000) % 3, **QUICK}

    def count(step):
        seen.append(sum("anymeans-shards" in str(key) for key in tasks(client)))

    ours = anymeans.kmeans(da.from_array(X, (100, -1)), 5, callback=count, **options)
    assert seen[0] in {2**26: (1, 2), 10_000: (12, 13, 14), 1: (40,)}[crate]
    assert_holds_only(client)
    theirs = anymeans.kmeans(X, 5, **options)
    np.testing.assert_allclose(ours.centers, theirs.centers, rtol=0, atol=1e-13)


def test_an_array_is_computed_once_with_its_weights(client, tmp_path):
    def note(chunk):
        with open(tmp_path / "calls", "a") as file:
            file.write("x")
        return chunk

    X = da.from_array(blobs(), (1000, -1)).map_blocks(note, meta=np.empty((0, 0)))
    anymeans.kmeans(X, 3, init=blobs()[:3], sample_weight=X[:, 0] ** 2, max_iter=2, **QUICK)
    assert (tmp_path / "calls").read_text() == "xxxx"


def test_a_chunk_that_is_wrongly_declared_empty_is_refused(client):
    X = da.from_array(blobs(), (2000, -1)).map_blocks(np.copy, chunks=((2000, 0), (4,)))
    with pytest.raises(ValueError, match="Chunk 1 of X has 2000 rows where 0 were expected"):
        anymeans.kmeans(X, 3, **QUICK)
    assert_holds_only(client)
