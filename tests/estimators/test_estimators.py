"""Both estimators where scikit-learn's tools meet them."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import anymeans
from anymeans import KMeans, MiniBatchKMeans
from tests import oracle

X, GROUPS = make_blobs(120, centers=[[0, 0, 0], [9, 0, 0], [0, 9, 0]], random_state=0)
NAMES = ["height", "width", "depth"]
FRAMES = {"pandas": lambda X, names: pd.DataFrame(X, columns=names), "polars": pl.DataFrame}


@pytest.fixture(params=[KMeans, MiniBatchKMeans])
def model(request):
    return request.param(3, random_state=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_check_estimator(model, metric):
    # Shuffled, repeated rows lead to other random draws. scikit-learn excuses its own classes likewise.
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": "random" for kind in ("dense", "sparse")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # some checks have fewer distinct rows than k
        results = check_estimator(type(model)(metric=metric), expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"])
def test_every_parameter_of_scikit_learn_is_here_with_its_default(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (anymeans, sklearn.cluster))
    for key, parameter in theirs.items():
        assert (ours[key].kind, ours[key].default) == (parameter.kind, parameter.default), key


def test_k_means_matches_scikit_learn_from_the_same_start():
    options = {"init": X[:3], "n_init": 1, "tol": 0, "sample_weight": np.arange(120), "return_n_iter": True}
    for ours, theirs in zip(
        anymeans.k_means(X, 3, **options), sklearn.cluster.k_means(X, 3, **options), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-9)


def test_in_a_pipeline(model):
    pipeline = make_pipeline(StandardScaler(), model, LogisticRegression()).fit(X, GROUPS)
    assert pipeline.score(X, GROUPS) > 0.95
    assert adjusted_rand_score(make_pipeline(StandardScaler(), model).fit_predict(X[:, :2]), GROUPS) == 1


def test_after_a_text_vectoriser(model):
    texts = ["wheat barley rye", "rye wheat", "oil gas", "gas crude oil", "goal match", "match goal team"]
    pipeline = make_pipeline(TfidfVectorizer(), model)
    assert adjusted_rand_score(pipeline.fit_predict(texts), [0, 0, 1, 1, 2, 2]) == 1
    assert pipeline.predict(["crude"]) == model.labels_[2]


def test_in_a_grid_search(model):
    search = GridSearchCV(model, {"n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score", cv=3)
    assert search.fit(X, GROUPS).best_params_ == {"n_clusters": 3}
    assert GridSearchCV(model, {"n_clusters": [1, 3]}, cv=2).fit(X).best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize("library", FRAMES)
def test_frames_keep_their_column_names(model, library):
    frame = FRAMES[library](X, NAMES)
    model.fit(frame)
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(model.cluster_centers_, clone(model).fit(X).cluster_centers_)
    assert_array_equal(model.predict(frame), model.labels_)
    assert_array_equal(model.predict(frame[:1]), model.labels_[:1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X[:1])
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.mark.parametrize("library", FRAMES)
def test_set_output(model, library):
    frame = FRAMES[library](X, NAMES)
    model.set_output(transform=library)
    for table in (model.fit_transform(frame), model.transform(frame)):
        assert type(table) is type(frame)
        assert list(table.columns) == [f"{type(model).__name__.lower()}{j}" for j in range(3)]
        assert_allclose(np.asarray(table), oracle.distances(X, model.cluster_centers_))


def test_set_output_keeps_a_pandas_index(model):
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(120)[::-1])
    assert model.set_output(transform="pandas").fit_transform(frame).index.equals(frame.index)


def test_a_pickle_holds_numpy_arrays_whatever_was_fitted(model, backend):
    model.set_params(kernel=backend.kernel).fit(backend.put(X))
    copy = pickle.loads(pickle.dumps(model))
    assert type(copy.cluster_centers_) is type(copy.labels_) is np.ndarray
    assert_array_equal(copy.set_params(kernel="auto").predict(X), oracle.host(model.labels_))


def test_an_unseeded_fit_follows_the_global_seed(model):
    before = np.random.get_state()  # noqa: NPY002
    fits = []
    for _ in range(2):
        np.random.set_state(before)  # noqa: NPY002
        fits.append(type(model)(7, init="random", n_init=1).fit(X).cluster_centers_)
    np.random.set_state(before)  # noqa: NPY002
    assert_array_equal(*fits)


def test_a_refused_fit_leaves_the_model_as_it_was(model):
    with pytest.raises(NotFittedError):
        model.predict(X)
    labels = model.fit(pd.DataFrame(X, columns=NAMES)).labels_
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        model.fit(np.full((9, 2), np.nan))
    assert_array_equal(model.predict(pd.DataFrame(X, columns=NAMES)), labels)


@pytest.mark.parametrize("put", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_the_wrong_number_of_columns_is_refused(model, put, method):
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 3"):
        getattr(model.fit(X), method)(put(X[:, :2]))


def test_too_few_distinct_rows_give_a_warning_and_an_exact_answer(model):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\).*duplicate") as seen:
        model.fit(np.repeat(X[:2], 50, axis=0))
    assert model.inertia_ == 0 and seen[0].filename == __file__
