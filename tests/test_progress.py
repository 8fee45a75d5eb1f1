"""The callback and the progress bar."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anymeans import _progress, kmeans
from tests import oracle
from tests.oracle import host

X = np.random.default_rng(0).normal(size=(400, 2))


@pytest.mark.parametrize("true", [True, np.True_])
def test_true_ends_the_whole_fit_at_that_step(backend, true):
    steps = []

    def third(step):
        steps.append(step)
        return true if step.iteration == 3 else None

    result = backend.kmeans(X, 9, init="random", n_init=5, random_state=0, callback=third)
    assert (len(steps), result.n_iter, result.converged) == (3, 3, False)
    assert result.inertia == steps[-1].cost
    assert_array_equal(host(result.labels), oracle.labels(X, host(result.centers)))


@pytest.mark.parametrize("answer", [None, False, 17, "logged", [1], X])
def test_no_other_answer_does(answer):
    assert kmeans(X, 4, init=X[:4], callback=lambda step: answer).history == kmeans(X, 4, init=X[:4]).history


def test_a_callback_cannot_disturb_the_fit(backend):
    def scribble(step):
        step.centers[...] = 0
        step.labels[...] = 0

    watched, alone = (backend.kmeans(X, 9, random_state=0, callback=c) for c in (scribble, None))
    assert watched.history == alone.history
    assert_array_equal(host(watched.labels), host(alone.labels))


@pytest.mark.parametrize("refine", [False, True])
def test_steps_can_be_read_after_the_fit(backend, refine):
    steps = []
    backend.kmeans(X, 12, random_state=0, refine=refine, callback=steps.append)
    for step in steps:
        assert_array_equal(host(step.labels), oracle.labels(X, host(step.centers)))


def test_an_error_in_the_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        kmeans(X, 4, callback=lambda step: 1 / 0, progress=True)


@pytest.mark.parametrize(
    ("progress", "place", "slow", "shown"),
    [
        (True, "pipe", False, True),
        (False, "terminal", True, False),
        (None, "terminal", True, True),
        (None, "notebook", True, True),
        (None, "terminal", False, False),
        (None, "pipe", True, False),
    ],
)
def test_when_the_bar_shows(capsys, monkeypatch, progress, place, slow, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.setattr(_progress, "_PATIENCE", 0 if slow else 1e9)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    kmeans(X, 4, init=X[:4], progress=progress, kernel="portable")
    out, err = capsys.readouterr()
    assert not out and ("k-means" in err if shown else not err)


@pytest.mark.parametrize("stream", [None, object()])
def test_a_fit_needs_no_proper_standard_error(monkeypatch, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    assert kmeans(X, 4, init=X[:4], kernel="portable").converged
