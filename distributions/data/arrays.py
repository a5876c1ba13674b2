"""Data as users keep it, read into NumPy arrays that have one row per observation."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import narwhals as nw
import numpy as np

from bijectors.arrays import Shape


def is_table(value: Any) -> bool:
    """Whether `value` is a DataFrame or a Series of any library."""
    return nw.dependencies.is_into_dataframe(value) or nw.dependencies.is_into_series(value)


def column_names(value: Any) -> list[Any] | None:
    """The names of a table's columns, if it has any."""
    if isinstance(value, Mapping):
        return list(value)
    return nw.from_native(value).columns if nw.dependencies.is_into_dataframe(value) else None


def read_array(value: Any, name: str) -> np.ndarray:
    """Real numbers with all their digits, and NaN for missing ones. A memory map stays one."""
    if isinstance(value, Mapping):
        return _stacked([read_array(x, f"column {key!r}") for key, x in value.items()], name)
    if is_table(value):
        table = nw.from_native(value, eager_only=True, allow_series=True)
        if isinstance(table, nw.Series):
            return _read_series(table, name)
        return _stacked([_read_series(x, f"column {x.name!r}") for x in table.iter_columns()], name)
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"fit: {name} is traced. Call fit outside jit; it compiles its own steps.")
    if isinstance(value, jax.Array) and not value.is_fully_addressable:
        shards = [shard for shard in value.addressable_shards if shard.replica_id == 0]
        return np.concatenate([shard.data for shard in shards or value.addressable_shards[:1]])
    try:
        array = value if isinstance(value, np.memmap) else np.asarray(value)
        if array.dtype == object and not any(isinstance(x, str | bytes) for x in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"fit: {name} must be numbers in rows of equal length: {error}") from None
    if array.dtype.kind not in "biuf" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise TypeError(f"fit: {name} must hold real numbers, got dtype {array.dtype}.")
    return np.where(value.mask, np.nan, array) if np.ma.is_masked(value) else array


def _read_series(series: nw.Series[Any], name: str) -> np.ndarray:
    if series.dtype == nw.Object:
        return read_array(series.to_numpy(), name)
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
        raise TypeError(
            f"fit: {name} must hold real numbers, got {series.dtype}. Convert it or leave it out."
        )
    return series.cast(nw.Float32 if series.dtype == nw.Float32 else nw.Float64).to_numpy()


def _stacked(columns: list[np.ndarray], name: str) -> np.ndarray:
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1:
        raise ValueError(f"fit: {name} needs columns of one length, got the shapes {shapes}.")
    return np.stack(columns, axis=-1)


def shaped(array: np.ndarray, row: Shape, name: str, count: int | None = None) -> np.ndarray:
    """`array` as rows of shape `row`. A single column and a vector stand for each other."""
    if {array.shape[1:], row} == {(), (1,)} and array.ndim:
        array = array.reshape(len(array), *row)
    if not array.ndim or array.shape[1:] != row or count not in (None, len(array)):
        wanted = str(("rows" if count is None else count, *row)).replace("'", "")
        raise ValueError(f"fit: this model needs {name} of shape {wanted}, got {array.shape}.")
    return array
