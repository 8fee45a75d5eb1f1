"""Predictions for so few rows that no kernel is bound."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from anymeans._apply import Model
from anymeans._core.metrics import METRICS
from anymeans._sources.few import few_labels
from tests import oracle
from tests.kernels import cases

CENTERS = np.random.default_rng(0).normal(size=(300, 200))
FORMS = [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array, sparse.csr_matrix]


@given(
    kind=st.sampled_from(list(cases.KINDS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1, 1, 1e-12, 1e-20, 1e12]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    seed=st.integers(0, 999),
)
def test_one_row_among_many_centres_is_exact(kind, dtype, scale, metric, seed):
    centers = (cases.KINDS[kind](np.random.default_rng(seed), 300, 200) * scale).astype(dtype)
    centers[~centers.any(axis=1), 0] = scale
    pairs = centers[:20].astype(np.float64) / 2 + centers[20:40] / 2
    for row in (*centers[:5], *pairs):
        assert Model(centers, metric).predict(row[None]) == oracle.labels(row[None], centers, metric)


@pytest.mark.parametrize("d", [31, 64, 777])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_model_is_exact_with_compiled_products(monkeypatch, d, metric):
    monkeypatch.setattr("anymeans._kernels.patience._spent", np.inf)
    centers = np.random.default_rng(d).normal(size=(2**18 // d + 1, d)).astype(np.float32)
    for row in (*centers[-3:], *np.asfortranarray(centers[:9] / 2 + centers[9:18] / 2)):
        assert Model(centers, metric).predict(row[None]) == oracle.labels(row[None], centers, metric)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_form_of_one_row_takes_the_short_way(form, metric):
    row = np.maximum(CENTERS[77:78], 0)
    labels = few_labels(form(row), CENTERS, METRICS[metric])
    assert_array_equal(labels, np.int32([77]), strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("k", [2, 300])
def test_a_bad_value_is_still_named(form, k):
    row = CENTERS[:1].copy()
    row[0, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 0, column 3"):
        Model(CENTERS[:k]).predict(form(row))
