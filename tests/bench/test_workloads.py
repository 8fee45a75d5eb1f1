import numpy as np
import pytest

from bench import workloads


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "CACHE", tmp_path)


def test_a_workload_is_built_once(tmp_path):
    X, k = workloads.load("points")
    assert (X.shape, X.dtype, k) == ((100_000, 2), np.float64, 100)
    (path,) = tmp_path.iterdir()
    np.save(path, X[:7])
    assert len(workloads.load("points")[0]) == 7


def test_missing_data_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "FASHION", tmp_path / "absent.gz")
    with pytest.raises(workloads.Unavailable, match="apt install dataset-fashion-mnist"):
        workloads.load("images-few")


def test_the_start_has_no_equal_rows():
    X = np.repeat([[0.0], [-0.0], [1.0], [2.0]], [500, 500, 1, 1], axis=0)
    assert sorted(workloads.start(X, 3).ravel()) == [0, 1, 2]
    with pytest.raises(ValueError, match="only 3 distinct rows"):
        workloads.start(X, 4)
