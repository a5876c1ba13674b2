"""`fit` reads every table that `fit_density` does."""

from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from distributions import Normal, fit
from distributions.data.arrays import column_names, is_table, read_array

KEY = jax.random.key(0)
A, B = [0, 0, 3, 0], [1.5, 2.5, 0.0, 4.5]


@pytest.mark.parametrize(
    "table",
    [
        pl.LazyFrame({"a": A, "b": B}),
        pl.DataFrame({"a": map(Decimal, A), "b": B}),
        pa.record_batch({"a": A, "b": B}),
        pd.DataFrame({"a": pd.arrays.SparseArray(A), "b": pd.arrays.SparseArray(B, fill_value=0)}),
        pd.DataFrame({"a": A, "b": B}, dtype=object),
    ],
)
def test_a_table_of_any_kind_is_its_numbers(table):
    assert is_table(table)
    assert column_names(table) == ["a", "b"]
    np.testing.assert_array_equal(read_array(table, "data"), np.c_[A, B])


def test_a_lazy_frame_is_fitted():
    model = fit(KEY, Normal(np.zeros(2), np.ones(2)), pl.LazyFrame({"a": A, "b": B})).model
    np.testing.assert_allclose(model.loc, [0.75, 2.125], rtol=1e-5)


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, pd.DataFrame])
def test_integers_beyond_the_exact_floats(make):
    table = make({"x": [2**60 + 1, 5]})
    assert read_array(table, "data").tolist() == [[2.0**60], [5]]
    assert read_array(table["x"], "data").tolist() == [2.0**60, 5]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1.0, pd.NA, 3.0], dtype=object),
        np.array([1.0, pd.NA, 3.0], object),
        [1.0, pd.NA, 3.0],
        pd.Series(pd.arrays.SparseArray([1.0, np.nan, 3.0])),
    ],
)
def test_every_kind_of_gap_is_reported_by_row(column):
    with pytest.raises(ValueError, match="nan at row 1"):
        fit(KEY, Normal(), column)


def test_nothing_is_widened_or_loaded(tmp_path):
    assert read_array(pd.DataFrame(np.ones((3, 2), np.float32)), "data").dtype == np.float32
    mapped = np.memmap(tmp_path / "rows", np.float32, "w+", shape=(3, 2))
    assert read_array(mapped, "data") is mapped


def test_series_whose_labels_would_pair_them_otherwise_are_refused():
    columns = {"a": pd.Series(A), "b": pd.Series(B, [3, 2, 1, 0])}
    with pytest.raises(ValueError, match=r"column 'a' and column 'b'.*reindex.*to_numpy"):
        read_array(columns, "data")
    columns["b"].index = list("pqrs")  # These labels pair nothing.
    np.testing.assert_array_equal(read_array(columns, "data"), np.c_[A, B])
