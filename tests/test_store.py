"""Saved models. data/model-v1.npz was saved by version 0.1.0: never regenerate it."""

import json
import os
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import anymeans
from anymeans import _store
from anymeans._core.arrays import to_host

V1 = Path(__file__).parent / "data" / "model-v1.npz"
X = np.random.default_rng(0).normal(size=(50, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def edited(path, header, arrays):
    with np.load(V1) as archive:
        arrays = {
            **archive,
            "header": json.dumps(json.loads(archive["header"].item()) | dict(header)),
        } | arrays
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_version_1_opens_whole():
    model = anymeans.load(V1)
    assert model.centers.tolist() == [[-1, -1], [1, 1]] and model.centers.dtype == np.float64
    assert model.labels.tolist() == [0, 0, 0, 1, 1] and model.sizes.tolist() == [3, 2]
    assert (model.inertia, model.cluster_inertia.tolist()) == (3.0, [2.0, 1.0])
    assert (model.n_iter, model.converged, model.kernel, model.metric) == (2, True, "portable", "manhattan")
    assert [(r.iteration, r.phase, r.cost, r.shift, r.changed) for r in model.history] == [
        (1, "lloyd", 9.0, 0.5, 5),
        (2, "lloyd", 3.0, 0.0, 0),
    ]
    assert model.features.names == ("age", "größe") and model.features.missing == ("-200",)
    assert (model.features.offset.tolist(), model.features.scale.tolist()) == ([40, 170], [10, 5])
    assert model.predict(pd.DataFrame({"größe": [176, 164], "age": [45, 30]})).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_round_trip(path, metric, dtype):
    result = anymeans.kmeans(X.astype(dtype), 4, metric=metric, random_state=0)
    result.save(path, labels=True)
    loaded = anymeans.load(str(path))
    for field in fields(result):
        np.testing.assert_equal(getattr(loaded, field.name), getattr(result, field.name))
    assert (loaded.centers.dtype, loaded.labels.dtype) == (dtype, np.int32)
    assert repr(pickle.loads(pickle.dumps(loaded))) == repr(result)


def test_any_backend(path, backend):
    result = backend.kmeans(X, 3, random_state=0)
    result.save(path)
    labels = anymeans.load(path).predict(backend.put(X))
    assert type(labels) is type(result.labels)
    assert to_host(labels).tolist() == to_host(result.labels).tolist()


def test_labels_only_on_request_and_no_pickle(path):
    anymeans.load(V1).save(path)
    with np.load(path, allow_pickle=False) as archive:
        assert set(dict(archive)) == {
            "header",
            "centers",
            "sizes",
            "cluster_inertia",
            "history",
            "offset",
            "scale",
        }
    assert anymeans.load(path).labels is None and anymeans.load(path).features.missing == ("-200",)
    with pytest.raises(ValueError, match="without its labels"):
        anymeans.load(path).save(path, labels=True)
    assert os.listdir(path.parent) == [path.name] and anymeans.load(path).inertia == 3


def test_saving_keeps_the_name_the_link_and_the_permissions(tmp_path):
    (tmp_path / "model").touch(0o600)
    (tmp_path / "link").symlink_to("model")
    replace(anymeans.load(V1), inertia=7.0).save(tmp_path / "link")
    assert anymeans.load(tmp_path / "model").inertia == 7
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"version": 2}, {"centers": None}, "newer anymeans"),
        ({"version": "1"}, {}, "not an anymeans model"),
        ({"format": "other"}, {}, "not an anymeans model"),
        ({"metric": "hamming"}, {}, "unknown metric"),
        ({"columns": ["a"]}, {}, "bad columns"),
        ({}, {"header": None}, "not an anymeans model"),
        ({}, {"centers": None}, "damaged.*centers"),
        ({}, {"offset": None, "scale": None}, "damaged.*offset"),
        ({}, {"centers": np.full((2, 2), np.nan)}, "bad centers"),
        ({}, {"centers": np.array([print], object)}, "damaged"),
        ({}, {"scale": np.zeros(2)}, "zero"),
        ({}, {"labels": np.array([2])}, "bad labels"),
    ],
)
def test_refusals(path, header, arrays, cause):
    with pytest.raises(ValueError, match=cause):
        anymeans.load(edited(path, header, arrays))


def test_any_damage_is_refused_or_harmless(path):
    whole, expected = V1.read_bytes(), repr(anymeans.load(V1))
    for at in range(0, len(whole), 17):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            anymeans.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            model = anymeans.load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert repr(model) == expected and model.features.scale.tolist() == [10, 5]


def test_the_limit_holds_both_ways(path, monkeypatch):
    model = anymeans.load(V1)
    monkeypatch.setattr(_store, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="limit"):
        anymeans.load(V1)
    with pytest.raises(ValueError, match="limit"):
        model.save(path)
    assert not os.listdir(path.parent)
