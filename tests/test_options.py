import numpy as np
import pytest

from anymeans import kmeans
from anymeans._options import Options

X = np.random.default_rng(0).normal(size=(60, 2))

BAD = {
    "n_clusters": [0, -1, 2.0, "3", None, True],
    "metric": ["Euclidean", "l1", None, len, ["cosine"]],
    "init": [
        "kmeans++",
        None,
        3,
        X[:2],
        X[:3, :1],
        X[:3, 0],
        X[:3] * np.nan,
        X[:3] * 1e200,
        lambda *a, **k: X,
    ],
    "n_init": [0, 1.5, "all", None, True, np.ones(2)],
    "refine": ["yes", None, 2, [True]],
    "max_iter": [0, 10.0, None, np.inf],
    "stop": ["labels", None],
    "tol": [-1e-9, np.nan, np.inf, "0", None],
    "random_state": [-1, 0.5, "seed", [1]],
    "sample_size": [2, 0.5, "auto"],
    "kernel": ["gpu", None],
    "n_threads": [0, -1, 1.0],
    "callback": [True, "print"],
    "progress": ["bar", 2],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in BAD for value in BAD[name]])
def test_a_bad_option_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        kmeans(X, **{"n_clusters": 3, name: value})


def test_a_refusal_lists_the_choices():
    with pytest.raises(ValueError, match="'euclidean', 'cosine', 'manhattan', not 'l2'"):
        kmeans(X, 3, metric="l2")


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
def test_numpys_scalars_do_for_pythons(kernel):
    plain = {"n_clusters": 3, "n_init": 4, "max_iter": 40, "random_state": 7, "n_threads": 1}
    others = {"tol": np.float32(0.5), "refine": np.False_, "metric": np.str_("cosine")}
    result = kmeans(X, **{name: np.int8(value) for name, value in plain.items()}, **others, kernel=kernel)
    assert result.history == kmeans(X, **plain, tol=0.5, refine=False, metric="cosine").history


@pytest.mark.parametrize("make", [int, np.random.default_rng, np.random.RandomState])
def test_each_kind_of_seed_repeats(make):
    first, again, other = (kmeans(X, 9, random_state=make(seed), refine=False) for seed in (4, 4, 5))
    assert first.history == again.history != other.history


@pytest.mark.parametrize("state", [None, np.random.default_rng(0), np.random.RandomState(0)])
def test_a_generator_moves_on_and_none_is_fresh(state):
    first, second = (kmeans(X, 20, random_state=state, refine=False) for _ in range(2))
    assert first.labels.tolist() != second.labels.tolist()


@pytest.mark.parametrize(
    ("init", "refine", "settled"),
    [("random", "auto", True), (X[:3], "auto", False), (X[:3], True, True), ("box", "thorough", "thorough")],
)
def test_auto_refines_unless_the_start_is_given(init, refine, settled):
    assert Options(3, init=init, refine=refine).refinement == settled


def test_a_start_that_float32_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="init holds a value too large"):
        kmeans(X.astype(np.float32), 3, init=X[:3] * 1e50)


def test_asking_for_a_tuned_kernel_that_does_not_exist_is_an_error():
    import array_api_strict

    with pytest.raises(ValueError, match=r'no tuned kernel.*kernel="auto"'):
        kmeans(array_api_strict.asarray(X), 3, kernel="tuned")
