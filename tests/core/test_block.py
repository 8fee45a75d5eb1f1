"""Blocks, the array helpers under them, and picking rows from them."""

import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anymeans._core.arrays import gathered, patch, place_of, spans, with_rows
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._core.picking import costly_rows, top_rows, uniforms
from anymeans._kernels import Job
from anymeans._kernels.portable import PortableKernel
from anymeans._sources.array import ArraySource
from tests.oracle import host

EUCLIDEAN = METRICS["euclidean"]


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
@pytest.mark.parametrize("d", range(1, 11))
def test_the_layout_of_a_run_changes_no_bit_of_a_gap(metric, d):
    rng = np.random.default_rng(d)
    for n in (1, 2, 2**17 // d + 1):
        block, centers, span = Block(rng.normal(size=(n, d)), metric), rng.normal(size=(3, d)), slice(0, 999)
        expected = metric.gap(block.rows(span)[:, None, :], centers)
        assert_array_equal(metric.gap(block.run(span)[:, None, :], centers), expected)
        assert_array_equal(metric.gap(block.run(span), centers[:1]), expected[:, 0])


@pytest.mark.parametrize("xp", [np, array_api_strict])
def test_arrays_are_assembled_in_any_library(xp):
    table = np.arange(14, dtype=np.float32).reshape(7, 2)
    array = xp.asarray(table.copy())
    assert_array_equal(host(gathered(7, ((span, array[span, :] + 0) for span in spans(7, 3)))), table)
    assert host(with_rows(array, [5, 1], -table[:2]))[:, 1].tolist() == [1, -3, 5, 7, 9, -1, 13]
    assert host(patch(array, array > 11, xp.zeros(2, dtype=xp.float32)))[-2:].tolist() == [[10, 11], [0, 0]]


def test_a_place_takes_arrays_from_any_other():
    device = array_api_strict.Device("device1")
    there, here = place_of(array_api_strict.zeros(1, device=device)), place_of(np.zeros(1))
    moved = there.put(np.arange(6.0)[::-2])
    assert moved.device == device and here.put(moved).tolist() == [5, 3, 1]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.integers(1, 8))
def test_top_rows_are_the_first_to_hold_each_of_the_best_scores(scores, count):
    X = np.array(scores, float)[:, None]
    with ArraySource(Block(X, EUCLIDEAN, start=2**33), Job("portable"), X) as source:
        picks = top_rows(source, count, lambda kernel: kernel.block.X[:, 0])
    best = sorted(set(scores) - {0}, reverse=True)[:count]
    assert picks.scores.tolist() == best
    assert picks.rows.tolist() == [2**33 + scores.index(score) for score in best]


@pytest.mark.parametrize("threads", [1, 3])
def test_top_rows_are_found_across_runs_on_any_number_of_threads(threads):
    X = np.random.default_rng(0).integers(300, size=(2000, 1)).astype(float)
    block = Block(X, EUCLIDEAN, threads=threads)
    block.chunk = 50
    with ArraySource(block, Job("portable"), X) as source:
        picks = top_rows(source, 40, lambda kernel: lambda span: X[span, 0])
    assert_array_equal(picks.rows, np.unique(X, return_index=True)[1][::-1][:40])


def test_rows_are_drawn_by_their_weighted_cost():
    X, weights = np.array([[0.0], [0.1], [1], [3], [3], [9]]), np.array([1.0, 1, 1, 1, 9, 0])
    rng = np.random.default_rng(0)
    with ArraySource(Block(X, EUCLIDEAN, weights), Job("portable"), X) as source:
        total = source.assign(X[:1]).costs.sum()
        assert sorted(costly_rows(source, 6, total, rng)) == [1, 2, 3, 4]
        assert sorted(costly_rows(source, 6, total, rng, noise=0.02)) == [2, 3, 4]
        wins = np.bincount([costly_rows(source, 1, total, rng)[0] for _ in range(400)], minlength=6)
    assert wins[4] > 5 * wins[3] > 10 * wins[2]


def test_a_rows_random_number_does_not_depend_on_its_block():
    def numbers(start, n):
        return uniforms(PortableKernel(Block(np.zeros((n, 1)), EUCLIDEAN, start=start)), 5)

    assert_array_equal(numbers(2**31 - 4, 10)[6:], numbers(2**31 + 2, 4))


def test_a_refusal_counts_rows_from_the_callers_first():
    X = np.zeros((2**17, 3))
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {2**32 + 2**17 - 1}, column 1"):
        _ = Block(X, EUCLIDEAN, start=2**32).peak
