"""Dask input on the local scheduler, against the same rows in memory."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anymeans
from anymeans._result import Features
from anymeans._sources import disk

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

METRICS = ("euclidean", "cosine", "manhattan")
UNEVEN = (0, 1, 250, 0, 0, 49, 300, 0)


def blobs(n=600, d=4, dtype=np.float64):
    rng = np.random.default_rng(0)
    return (rng.normal(0, 5, (6, d))[rng.integers(6, size=n)] + rng.normal(size=(n, d))).astype(dtype)


def assert_same(ours, theirs):
    assert type(ours.centers) is np.ndarray and ours.centers.dtype == theirs.centers.dtype
    assert isinstance(ours.labels, da.Array) and ours.labels.dtype == np.int32
    np.testing.assert_array_equal(ours.labels.compute(), theirs.labels, strict=True)
    np.testing.assert_array_equal(ours.sizes, theirs.sizes)
    rounding = 8 * np.finfo(theirs.centers.dtype).eps * np.abs(theirs.centers).max()
    np.testing.assert_allclose(ours.centers, theirs.centers, rtol=0, atol=rounding)
    assert ours.inertia == pytest.approx(theirs.inertia, rel=1e-9, abs=1e-20)
    assert ours.n_iter == theirs.n_iter
    assert [step.changed for step in ours.history[: ours.n_iter]] == [
        step.changed for step in theirs.history[: ours.n_iter]
    ]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", ["portable", "tuned"])
def test_the_same_start_gives_the_in_memory_result(metric, weighted, kernel):
    X = blobs()
    X[7] = 0
    weights = np.random.default_rng(1).random(600) * (np.arange(600) >= 251) if weighted else None
    options = {"metric": metric, "init": X[300:309], "sample_weight": weights, "tol": 0, "kernel": kernel}
    result = anymeans.kmeans(da.from_array(X, (UNEVEN, (1, 3))), 9, **options)
    assert_same(result, anymeans.kmeans(X, 9, **options))
    assert result.kernel == kernel


@pytest.mark.parametrize("metric", METRICS)
def test_the_default_is_parallel_seeding_with_refinement(metric):
    X = blobs()
    ours = anymeans.kmeans(da.from_array(X, ((0, 251, 349), -1)), 8, metric=metric, random_state=3)
    assert_same(ours, anymeans.kmeans(X, 8, metric=metric, init="k-means||", random_state=3))


@given(
    sizes=st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) >= 8),
    init=st.sampled_from(["k-means||", "random", "box"]),
    metric=st.sampled_from(METRICS),
    weighted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_no_chunking_changes_a_seeded_fit(sizes, init, metric, weighted, seed):
    X = blobs(sum(sizes), 3)
    weights = np.arange(len(X)) % 3 if weighted else None
    options = {"init": init, "metric": metric, "n_init": 1, "refine": False, "random_state": seed}
    ours = anymeans.kmeans(da.from_array(X, (tuple(sizes), -1)), 4, sample_weight=weights, **options)
    theirs = anymeans.kmeans(X, 4, sample_weight=weights, **options)
    np.testing.assert_array_equal(ours.labels, theirs.labels)
    np.testing.assert_allclose(ours.centers, theirs.centers, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16, np.bool_, object])
def test_types(dtype):
    X = blobs(dtype=dtype) if dtype is not np.bool_ else blobs() > 0
    start = np.unique(X.astype(float), axis=0)[:3]
    assert_same(anymeans.kmeans(da.from_array(X, 170), 3, init=start), anymeans.kmeans(X, 3, init=start))


def test_empty_clusters_are_refilled_from_any_chunk():
    X = blobs()
    start = np.vstack([X[:2], np.full((3, 4), 1e3)])
    assert_same(anymeans.kmeans(da.from_array(X, 100), 5, init=start), anymeans.kmeans(X, 5, init=start))


@pytest.mark.parametrize("chunks", [(600,), (0, 599, 1, 0), UNEVEN, (7,) * 85 + (5,)])
def test_weights_in_any_chunks(chunks):
    X, weights = blobs(), np.arange(600) % 5
    ours = anymeans.kmeans(
        da.from_array(X, (UNEVEN, -1)), 4, init=X[:4], sample_weight=da.from_array(weights, (chunks,))
    )
    assert_same(ours, anymeans.kmeans(X, 4, init=X[:4], sample_weight=weights))


def test_one_weight_for_all_rows():
    X = blobs()
    ours = anymeans.kmeans(da.from_array(X, 100), 4, init=X[:4], sample_weight=2.5)
    assert_same(ours, anymeans.kmeans(X, 4, init=X[:4], sample_weight=2.5))


def test_unknown_chunk_sizes():
    X = blobs()
    X = X[X[:, 0].argsort()]  # so that the filter empties some chunks
    lazy = da.from_array(X, (100, 2))
    kept, rows = lazy[lazy[:, 0] > 0], X[X[:, 0] > 0]
    ours = anymeans.kmeans(kept, 4, init=X[-4:], sample_weight=kept[:, 0])
    assert_same(ours, anymeans.kmeans(rows, 4, init=X[-4:], sample_weight=rows[:, 0]))
    np.testing.assert_array_equal(kept[ours.labels == 1], rows[np.asarray(ours.labels) == 1])
    np.testing.assert_array_equal(ours.predict(kept), ours.labels)


def test_data_frames():
    X = blobs()
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1].round().astype(int), "c": X[:, 2] > 0, "w": X[:, 3] ** 2}
    )
    table["b"] = table["b"].astype("Int64")
    frame, columns = dd.from_pandas(table, 5), ["a", "b", "c"]
    frame, table = frame[frame.a > -2], table[table.a > -2]
    start = table[columns][:3].to_numpy(float)
    ours = anymeans.KMeans(3, init=start).fit(frame[columns], sample_weight=frame.w)
    theirs = anymeans.KMeans(3, init=start).fit(table[columns], sample_weight=table.w)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.feature_names_in_.tolist() == columns
    np.testing.assert_array_equal(frame.assign(label=ours.labels_).compute().label, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(frame[columns]), theirs.labels_)
    with pytest.raises(ValueError, match="feature names"):
        ours.predict(frame[["b", "a", "c"]])


def test_a_model_s_column_scaling_is_lazy_too():
    table = pd.DataFrame(blobs(), columns=list("abcd"))
    scaling = Features(("c", "a"), np.array([1.0, 2]), np.array([3.0, 4]))
    model = replace(anymeans.kmeans(scaling.prepare(table), 3, random_state=0), features=scaling)
    np.testing.assert_array_equal(model.predict(dd.from_pandas(table, 3)).compute(), model.labels)


def test_a_frame_that_declares_whole_numbers_wrongly_is_not_rounded():
    table = pd.DataFrame(blobs(), columns=list("abcd"))
    frame = dd.from_pandas(table, 3).map_partitions(lambda part: part, meta=table[:0].astype(int))
    assert_same(anymeans.kmeans(frame, 3, init=table[:3]), anymeans.kmeans(table, 3, init=table[:3]))


def counted(X, calls):
    def note(chunk):
        calls.append(len(chunk))
        return chunk

    return da.from_array(X, (200, -1)).map_blocks(note, meta=X[:0])


@pytest.mark.parametrize("filtered", [False, True])
def test_a_fit_computes_the_input_once(filtered):
    calls = []
    lazy = counted(blobs(), calls)
    lazy = lazy[lazy[:, 0] > -5] if filtered else lazy
    model = anymeans.KMeans(4, n_init=2, refine=False, random_state=0).fit(
        lazy, sample_weight=lazy[:, 0] ** 2
    )
    assert calls == [200] * 3 and isinstance(model.labels_, da.Array)


@pytest.mark.parametrize("metric", METRICS)
def test_predict_and_transform_are_lazy_and_score_is_not(metric):
    X, calls = blobs(dtype=np.float32), []
    model = anymeans.KMeans(4, metric=metric, random_state=0).fit(X)
    lazy = counted(X, calls)
    labels, distances = model.predict(lazy), model.transform(lazy)
    expected = model.transform(X)
    assert not calls and distances.shape == (600, 4) and distances.dtype == np.float32
    assert model.score(lazy, sample_weight=X[:, 0] ** 2) == pytest.approx(model.score(X, None, X[:, 0] ** 2))
    model.cluster_centers_[:] = 1
    np.testing.assert_array_equal(labels.compute(), model.labels_, strict=True)
    np.testing.assert_allclose(distances.compute(), expected, rtol=1e-6, atol=1e-7, strict=True)


def test_fit_transform_and_pickles():
    X = blobs()
    model = anymeans.KMeans(4, init=X[:4])
    distances = model.fit_transform(da.from_array(X, (UNEVEN, -1)))
    np.testing.assert_array_equal(distances.argmin(axis=1), pickle.loads(pickle.dumps(model)).labels_)


def test_a_callback_can_keep_each_step_s_labels():
    X, ours, theirs = blobs(), [], []
    anymeans.kmeans(da.from_array(X, 100), 5, init=X[:5], callback=ours.append)
    anymeans.kmeans(X, 5, init=X[:5], callback=lambda step: theirs.append(step.labels))
    np.testing.assert_array_equal([step.labels.compute() for step in ours], theirs)


@pytest.mark.parametrize("weighted", [False, True])
def test_kmeans_plusplus_picks_the_in_memory_rows(weighted):
    X, weights = blobs(), (np.arange(600) % 4 * (np.arange(600) > 260) if weighted else None)
    ours = anymeans.kmeans_plusplus(da.from_array(X, (UNEVEN, 2)), 12, sample_weight=weights, random_state=0)
    theirs = anymeans.kmeans_plusplus(X, 12, sample_weight=weights, random_state=0)
    np.testing.assert_array_equal(ours[1], theirs[1])
    np.testing.assert_array_equal(ours[0], theirs[0])


@pytest.mark.parametrize("fetched", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_sample_size(fetched, metric, monkeypatch):
    monkeypatch.setattr("anymeans._sources.dask.source._SMALL_SAMPLE", 10**9 * fetched)
    X, seen = blobs(), []
    options = {"sample_size": 200, "random_state": 0, "init": "k-means||", "metric": metric}
    options |= {"sample_weight": np.arange(600) % 3, "refine": False}
    ours = anymeans.kmeans(
        da.from_array(X, (UNEVEN, -1)), 5, callback=lambda step: seen.append(step.labels), **options
    )
    assert_same(ours, anymeans.kmeans(X, 5, **options))
    assert seen[0].shape == (200,) and isinstance(seen[0], da.Array) != fetched


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_chunks_past_half_of_memory_go_to_nameless_files(scheduler, monkeypatch, tmp_path):
    monkeypatch.setattr(disk, "room", lambda: 4000)
    monkeypatch.setattr("anymeans._sources.dask.workers.Overflow._FILE", 7000)
    X, resident = blobs(), []

    def look(step):
        assert not list(tmp_path.iterdir())
        resident[:] = step._source.map(lambda kernel: kernel.block.resident)

    with dask.config.set(scheduler=scheduler, temporary_directory=str(tmp_path)):
        ours = anymeans.kmeans(da.from_array(X, (100, -1)) + 0, 4, init=X[:4], callback=look)
    assert sorted(resident) == [False] * 5 + [True]
    assert_same(ours, anymeans.kmeans(X, 4, init=X[:4]))


@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"init": "box"}, {"sample_size": 599}])
def test_a_bad_value_is_named_by_its_row_in_x(options):
    X = blobs()
    X[432, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 432, column 2"):
        anymeans.kmeans(da.from_array(X, (100, 2)), 3, random_state=0, **options)


def test_lazy_labels_name_a_bad_value_when_computed():
    X = blobs()
    model = anymeans.kmeans(X, 3, random_state=0)
    X[432, 2] = np.inf
    lazy = da.from_array(X, (100, 2))
    with pytest.raises(ValueError, match="infinity at row 432, column 2"):
        model.predict(lazy).compute()
    with pytest.raises(ValueError, match=r"In chunk 4, .* at row 32, column 2"):
        model.predict(lazy[lazy[:, 0] < 1e9]).compute()


def test_only_the_whole_of_x_can_be_too_small():
    X = blobs()
    X[:100] *= 1e-200
    ours = anymeans.kmeans(da.from_array(X, 100), 3, init=X[100:103])
    assert_same(ours, anymeans.kmeans(X, 3, init=X[100:103]))
    with pytest.raises(ValueError, match="too small to square"):
        anymeans.kmeans(da.from_array(X[:100], 50), 3)


def test_refusals():
    lazy = da.from_array(blobs(), 100)
    frame = dd.from_pandas(pd.DataFrame({"a": [1.0, None, 3], "name": list("xyz")}), 2)
    negative = da.from_array(np.where(np.arange(600) == 345, -1, 1), 70)
    for X, weights, message in [
        (lazy[:, 0], None, "two dimensions"),
        (lazy[:0], None, "0 sample"),
        (lazy[lazy[:, 0] > 1e9], None, "0 sample"),
        (lazy[:1], None, "n_samples=1 should be >= n_clusters=2"),
        (lazy[:, lazy[0] > 0], None, "compute_chunk_sizes"),
        (da.ma.masked_equal(da.arange(600, chunks=100)[:, None], 432), None, "NaN at row 432"),
        (lazy * 1j, None, "Complex"),
        (lazy.map_blocks(lambda chunk: chunk[1:], meta=lazy._meta), None, "has 99 rows where 100"),
        (frame, None, "column 'name'"),
        (frame[["a"]].astype("Float64"), None, "NaN at row 1, column 0"),
        (lazy, negative, "-1.0 at row 345"),
        (lazy, negative[1:], r"expected \(600,\)"),
        (lazy, np.ones(7), r"expected \(600,\)"),
        (lazy, lazy, r"expected \(600,\)"),
        (lazy, da.zeros(600), "zero for every row"),
    ]:
        with pytest.raises(ValueError, match=message):
            anymeans.kmeans(X, 2, sample_weight=weights)
    with pytest.raises(TypeError, match="Dask array or data frame"):
        anymeans.kmeans(dask.delayed(blobs)(), 2)


@pytest.mark.parametrize("metric", METRICS)
def test_cupy_chunks(cupy, metric):
    X = blobs()
    ours = anymeans.kmeans(
        da.from_array(X, (UNEVEN, -1)).map_blocks(cupy.asarray), 6, metric=metric, init=X[:6]
    )
    theirs = anymeans.kmeans(X, 6, metric=metric, init=X[:6])
    np.testing.assert_array_equal(ours.labels.compute().get(), theirs.labels)
    np.testing.assert_allclose(ours.centers.get(), theirs.centers, atol=1e-12)
