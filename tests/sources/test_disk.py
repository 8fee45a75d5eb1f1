"""Memory-mapped files."""

import mmap
import threading
import tracemalloc

import numpy as np
import pytest

import anymeans
from anymeans._core.contract import Source
from anymeans._sources import disk
from anymeans._sources.array import ArraySource
from tests import oracle

VIEWS = {
    "whole": lambda X: X,
    "plain view": np.asarray,
    "rows": lambda X: X[37:-5],
    "strided": lambda X: X[::-2, 1::2],
    "columns": lambda X: X[:, 2:5],
}


def blobs(n=1500, d=6):
    rng = np.random.default_rng(0)
    return (rng.normal(0, 4, (7, d))[rng.integers(7, size=n)] + rng.normal(size=(n, d))).astype(np.float32)


def mapped(X, folder, mode="r"):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode=mode)


def assert_same_bits(ours, theirs):
    assert type(ours.centers) is type(ours.labels) is np.ndarray
    np.testing.assert_array_equal(ours.centers, theirs.centers, strict=True)
    np.testing.assert_array_equal(ours.labels, theirs.labels, strict=True)
    assert ours.history == theirs.history


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_default_fit_has_the_same_bits_as_in_memory(tmp_path, kernel, metric, weighted):
    X = blobs()
    options = {
        "metric": metric,
        "kernel": kernel,
        "sample_weight": np.arange(1500) % 4 / 3 if weighted else None,
    }
    ours = anymeans.kmeans(mapped(X, tmp_path), 5, random_state=0, **options)
    assert_same_bits(ours, anymeans.kmeans(X, 5, random_state=0, **options))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_views_and_layouts(tmp_path, order, view, metric):
    X = VIEWS[view](mapped(np.asarray(blobs(), order=order), tmp_path))
    assert disk.is_mapped(X)
    options = {"metric": metric, "kernel": "tuned", "refine": False, "random_state": 0}
    assert_same_bits(anymeans.kmeans(X, 5, **options), anymeans.kmeans(np.array(X, order="C"), 5, **options))


@pytest.fixture
def short_stretches(monkeypatch):
    for name, size in {"ahead._LEAD": 2**19, "ahead._STRIDE": 2**16, "sweeper.STRETCH": 2**20}.items():
        monkeypatch.setattr(f"anymeans._kernels.cpu.{name}", size)
    monkeypatch.setattr("anymeans._kernels.cpu.codes.Codes.keep", lambda codes: None)


def test_codes_that_fail_late_in_a_file_are_given_up(tmp_path, short_stretches):
    X = np.random.default_rng(0).normal(size=(60_000, 20))
    X[45_000:] += 1e5
    options = {"init": X[np.r_[:5, 50_000:50_030]], "kernel": "tuned", "max_iter": 3}
    result = anymeans.kmeans(mapped(X, tmp_path), 35, n_threads=3, **options)
    assert_same_bits(result, anymeans.kmeans(X, 35, **options))
    np.testing.assert_array_equal(result.labels[::20], oracle.labels(X[::20], result.centers))
    assert result.inertia == pytest.approx(((X - result.centers[result.labels]) ** 2).sum(), rel=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_long_file_is_read_ahead_in_stretches(tmp_path, short_stretches, order, metric):
    X = blobs(40_000, 50)
    X[31_000] = 1e30  # makes the first pass start again
    options = {"init": X[:9], "metric": metric, "kernel": "tuned", "max_iter": 5}
    expected, before = anymeans.kmeans(X, 9, **options), threading.active_count()
    file = mapped(np.asarray(X, order=order), tmp_path)
    assert_same_bits(anymeans.kmeans(file, 9, n_threads=3, **options), expected)
    assert threading.active_count() <= before
    X[33_000, 4] = np.nan
    np.save(tmp_path / "bad.npy", X)
    with pytest.raises(ValueError, match="NaN at row 33000, column 4"):
        anymeans.kmeans(np.load(tmp_path / "bad.npy", mmap_mode="r"), 9, **options)


def test_a_raw_file_with_a_header_of_odd_length(tmp_path):
    X = blobs()
    (tmp_path / "rows").write_bytes(b"odd" + X.tobytes())
    file = np.memmap(tmp_path / "rows", np.float32, "r", 3, X.shape)
    options = {"kernel": "tuned", "refine": False, "random_state": 0}
    assert_same_bits(anymeans.kmeans(file, 5, **options), anymeans.kmeans(X, 5, **options))


def test_edits_to_a_copy_on_write_map_are_seen_and_kept(tmp_path):
    X = mapped(blobs(), tmp_path, "c")
    X[:700] += 100
    expected = np.array(X)
    assert_same_bits(*(anymeans.kmeans(rows, 5, kernel="tuned", random_state=0) for rows in (X, expected)))
    np.testing.assert_array_equal(X, expected)


def test_only_views_of_a_file_count_as_mapped(tmp_path):
    X = mapped(blobs(), tmp_path)
    assert not any(map(disk.is_mapped, [X.copy(), X[[1, 2]], X + 1, blobs(), np.frombuffer(bytes(8))]))
    with open(tmp_path / "rows.npy", "rb") as file:
        assert disk.is_mapped(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8))


def test_a_file_too_large_to_cache_is_seeded_in_a_few_passes(tmp_path, monkeypatch):
    X, passes, plain = blobs(), [], Source._assign
    options = {"refine": False, "max_iter": 1, "random_state": 0}
    expected = anymeans.kmeans(X, 100, init="k-means||", **options)
    monkeypatch.setattr(disk, "room", lambda: X.nbytes - 1)
    monkeypatch.setattr(Source, "_assign", lambda source, c: passes.append(source.n) or plain(source, c))
    monkeypatch.setattr(ArraySource, "_conclude", Source._assign)
    assert_same_bits(anymeans.kmeans(mapped(X, tmp_path), 100, **options), expected)
    assert passes.count(len(X)) == 5 + 2


@pytest.fixture(scope="module")
def wide_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    yield mapped(np.tile(blobs(1000, 512), (110, 1)), folder)  # 225 MB
    (folder / "rows.npy").unlink()


@pytest.mark.parametrize(
    "options", [{}, {"init": "k-means||"}, {"metric": "cosine"}, {"metric": "manhattan", "refine": False}]
)
def test_memory_does_not_grow_with_the_width_of_the_file(wide_file, options):
    X = wide_file
    anymeans.kmeans(X[:300], 4, kernel="tuned", random_state=0, **options)  # compiles
    tracemalloc.start()
    try:
        anymeans.kmeans(X, 4, kernel="tuned", n_threads=2, random_state=0, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 8


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "900"}, [900]),
        ("0::/", {"memory.max": "800"}, [800]),
        ("5:cpu:/a\n4:memory:/outside", {"memory/memory.limit_in_bytes": "700"}, [700]),
        (None, {}, []),
    ],
)
def test_container_limits(tmp_path, membership, limits, expected):
    for name, text in {**limits, "cgroup": membership}.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
    assert disk._group_limits(tmp_path / "cgroup", tmp_path) == expected
