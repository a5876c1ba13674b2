"""Data as users keep it gives the same fit, and bad data an error that says where it is."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bijectors import Exp
from distributions import Normal, Transformed, Uniform, fit
from distributions.stats import rows as data_module

KEY = jax.random.key(0)
X = np.random.default_rng(0).integers(1, 100, 63)
TABLE = np.column_stack([X, X[::-1] ** 2]).astype(float)
PAIR = Normal(np.zeros(2), np.ones(2))

VECTORS = {
    "list": X.tolist(),
    "tuple": tuple(X),
    "int8": X.astype(np.int8),
    "float16": X.astype(np.float16),
    "bfloat16": X.astype(jnp.bfloat16),
    "objects": X.astype(object),
    "column": X[:, None],
    "pandas": pd.Series(X, index=X),
    "nullable": pd.Series(X, dtype="Int64"),
    "one-column frame": pd.DataFrame({"x": X}),
    "polars": pl.Series(X),
    "arrow": pa.chunked_array([X]),
    "list of batches": [X[:40], X[:0], X[40:]],
}


@pytest.mark.parametrize("data", VECTORS.values(), ids=VECTORS)
def test_vectors(data):
    model = fit(KEY, Normal(), data).model
    np.testing.assert_allclose([model.loc, model.scale], [X.mean(), X.std()], rtol=1e-5)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_tables(kind):
    model = fit(KEY, PAIR, kind({"a": X, "b": TABLE[:, 1]})).model
    np.testing.assert_allclose([model.loc, model.scale], [TABLE.mean(0), TABLE.std(0)], rtol=1e-5)


def test_parameters_keep_their_dtype():
    model = fit(KEY, Normal(jnp.float16(0), jnp.float16(1)), jnp.asarray(X)).model
    assert model.loc.dtype == model.scale.dtype == jnp.float16
    assert model.loc == np.float16(X.mean())


def with_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


NAMED = pd.DataFrame(with_value(TABLE, (7, 1), np.nan), columns=["a", "mass"])
REFUSED = [
    (Normal(), with_value(X, 3, np.inf), {}, "inf at row 3, but must be finite"),
    (Normal(), [1.0, None, 2.0], {}, "nan at row 1"),
    (Normal(), pd.Series([1, 2, pd.NA], dtype="Int64"), {}, "nan at row 2"),
    (Normal(), pl.Series([1, None, 3]), {}, "nan at row 1"),
    (Normal(), np.ma.masked_equal([1, 2, -999], -999), {}, "nan at row 2"),
    (PAIR, NAMED.to_numpy(), {}, "nan at row 7, column 1"),
    (PAIR, NAMED, {}, "nan at row 7, column 'mass'"),
    (Normal(), with_value(X, 5, 1e30), {}, r"1.e\+30 at row 5"),
    (PAIR, with_value(TABLE, (5, 1), -1e14), {"batch_size": 8}, "at row 5, column 1"),
    (Transformed(Normal(), Exp()), with_value(X, 9, 0), {}, "0 at row 9, outside .* positive"),
    (Normal(), [], {}, "no rows"),
    (Normal(), iter([]), {}, "no rows"),
    (Normal(), [1.0], {}, "too few"),
    (Normal(), X[:4], {"validation_fraction": 0.1}, "4 rows are too few to split"),
    (Normal(), [2, 2, 2], {}, r"data is constant \(2\)"),
    (Normal(), [2, 2, 3], {"weights": [1, 1, 0]}, "data is constant"),
    (PAIR, NAMED.assign(mass=1.5), {}, "column 'mass' of data is constant"),
    (Normal(), TABLE, {}, r"shape \(rows,\), got \(63, 2\)"),
    (PAIR, X, {}, r"shape \(rows, 2\), got \(63,\)"),
    (PAIR, [[1, 2], [3]], {}, "rows of equal length"),
    (Normal(), X, {"weights": X[1:]}, r"weights of shape \(63,\)"),
    (Normal(), X, {"weights": with_value(X, 2, -1)}, "weights has -1 at row 2"),
    (Normal(), X, {"weights": 0 * X}, "weights are all zero"),
    (Normal(), X, {"condition": X}, "takes no condition"),
    (Normal(), iter([X]), {"weights": X}, "each batch brings its own"),
    (Normal(), [X, with_value(X, 4, np.nan)], {}, "in batch 1 has nan at row 4"),
    (PAIR, [NAMED[:5], NAMED[:5].add_prefix("x")], {}, "batch 1 has 'xa', 'xmass', and lacks"),
    (Normal(), X, {"steps": 0}, "steps must be a positive integer"),
    (Normal(), X, {"batch_size": 2.5}, "batch_size must be a positive integer"),
    (Normal(), X, {"validation_fraction": 1}, "validation_fraction must be in"),
    (Normal(), X, {"freeze": "mean"}, "'mean' matches no parameter"),
    (Uniform(), X, {}, "no free parameters"),
]


@pytest.mark.parametrize(("model", "data", "options", "message"), REFUSED)
def test_refused(model, data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(KEY, model, data, **options)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((KEY, Normal(), ["1", "2"]), {}, "real numbers"),
        ((KEY, Normal(), X + 1j), {}, "real numbers"),
        ((KEY, PAIR, NAMED.assign(mass="x")), {}, "column 'mass' must hold real numbers"),
        ((KEY, PAIR, NAMED.assign(a=pd.Timestamp(0))), {}, "column 'a' must hold real numbers"),
        ((KEY, Exp(), X), {}, "must be a Distribution"),
        ((0, Normal(), X), {}, "random key"),
        ((KEY, Normal, X), {}, "not the class"),
        ((KEY, Normal(), X), {"optimizer": optax.adam}, "optimizer must be"),
        ((KEY, Normal(), X), {"mesh": jax.P("rows")}, "must be a jax.sharding.Mesh"),
    ],
)
def test_wrong_types(arguments, options, message):
    with pytest.raises(TypeError, match=message):
        fit(*arguments, **options)


def test_rows_are_counted_across_chunks(monkeypatch):
    monkeypatch.setattr(data_module, "VALUES_AT_ONCE", 16)
    with pytest.raises(ValueError, match="row 61, column 0"):
        fit(KEY, PAIR, with_value(TABLE, (61, 0), np.nan))
