"""Which kernel "auto" picks, and how many threads it gets."""

import numpy as np
import pytest

from anymeans import kmeans
from anymeans._kernels import cores, patience


@pytest.fixture
def cold(monkeypatch):
    monkeypatch.setattr(patience, "_spent", 0.0)
    monkeypatch.setattr(patience, "_was_compiled", lambda loop: False)


def kernel_for(n, **options):
    X = np.random.default_rng(0).random((n, 8))
    return kmeans(X, 8, random_state=0, **options).kernel


def test_small_fits_never_ask_for_a_first_compile(cold):
    assert {kernel_for(150, refine=False) for _ in range(30)} == {"portable"}


def test_once_loaded_the_tuned_kernel_takes_small_fits_too(cold):
    assert [kernel_for(200_000, tol=1), kernel_for(150)] == ["tuned", "tuned"]


def test_many_small_fits_load_what_is_already_compiled(cold, monkeypatch):
    monkeypatch.setattr(patience, "_was_compiled", lambda loop: True)
    answers = [patience.is_worth_loading(0.02, "auto") for _ in range(30)]
    assert answers == sorted(answers) and not answers[0] and answers[-1]


def test_a_type_without_a_tuned_kernel_is_refused_only_when_asked_for():
    X = np.arange(12, dtype=np.longdouble).reshape(6, 2)
    if X.itemsize == 8:
        pytest.skip("long double is float64 here")
    assert kmeans(X, 2).kernel == "portable"
    with pytest.raises(ValueError, match="no tuned kernel"):
        kmeans(X, 2, kernel="tuned")


@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), ("5,2", 5), ("", None), ("0", None), ("many", None)]
)
def test_omp_num_threads_is_honoured(monkeypatch, setting, expected):
    from joblib import cpu_count

    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert cores.default_threads() == (expected or cpu_count())
