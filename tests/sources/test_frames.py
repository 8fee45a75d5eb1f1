import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from anymeans import kmeans

COLUMNS = {"age": [20, 22, 60, 62], "member": [True, False, True, True], "spend": [1.5, 2.5, 9.0, 8.0]}
START, CENTERS = [[0, 0, 0], [70, 0, 0]], [[21, 0.5, 2], [61, 1, 8.5]]
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **changes: LIBRARIES[request.param](COLUMNS | changes)


def test_columns_of_mixed_types(frame):
    assert_allclose(kmeans(frame(), 2, init=START).centers, CENTERS)


def test_a_frame_as_the_start_and_a_column_as_the_weights(frame):
    table = frame()
    result = kmeans(table, 2, init=table[1:3], sample_weight=table["member"])
    assert_allclose(result.centers, [[20, 1, 1.5], CENTERS[1]])


def test_a_missing_value_is_named(frame):
    with pytest.raises(ValueError, match="NaN at row 2, column 0"):
        kmeans(frame(age=[20, 22, None, 62]), 2)


def test_a_text_column_is_named(frame):
    with pytest.raises(ValueError, match=r"leave out these columns: 'city'\.$"):
        kmeans(frame(city=["Oslo", "Lima", "Oslo", "Pune"]), 2)


def test_a_date_column_is_named(frame):
    with pytest.raises(ValueError, match=r"leave out these columns: 'day'\.$"):
        kmeans(frame(day=np.arange("2020-01-01", "2020-01-05", dtype="datetime64[D]").astype("M8[ms]")), 2)


def test_a_frame_of_sparse_columns():
    table = pd.get_dummies(pd.Series(["a", "a", "b", "c"]), sparse=True, dtype=int)
    result = kmeans(table, 2, init=[[1, 0, 0], [0, 1, 1]])
    assert_allclose(result.centers, [[1, 0, 0], [0, 0.5, 0.5]])
