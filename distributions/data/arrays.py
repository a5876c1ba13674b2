"""Data as users keep it, read into NumPy arrays that have one row per observation."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np

from bijectors.arrays import Shape
from distributions.data.cells import Cells, from_objects, pandas_index, read_column
from distributions.data.frames import UserTable, as_narwhals, unlike_indexes
from distributions.data.wording import listing, warn


def is_table(value: Any) -> bool:
    """Whether `value` is a DataFrame, lazy or not, or a Series of any library."""
    return as_narwhals(value) is not None


def column_names(value: Any) -> list[Any] | None:
    """The names of a table's columns, if it has any."""
    if isinstance(value, Mapping):
        return list(value)
    table = as_narwhals(value)
    if isinstance(table, nw.LazyFrame):
        return table.collect_schema().names()
    return table.columns if isinstance(table, nw.DataFrame) else None


def warn_of_unlike_indexes(named: dict[str, Any]) -> None:
    """Warn if pandas objects whose rows are about to be paired by position are indexed unalike.

    A dict of columns counts by its first series. Other values, and objects of unequal length,
    which are an error of their own, are passed over.
    """
    indexes: dict[str, Any] = {}
    for name, value in named.items():
        columns = value.values() if isinstance(value, Mapping) else [value]
        indexes[name] = next((i for i in map(pandas_index, columns) if i is not None), None)
    pair = unlike_indexes(indexes)
    if pair and len(indexes[pair[0]]) == len(indexes[pair[1]]):
        first, second = (f"{name} ({listing(indexes[name], most=4)})" for name in pair)
        warn(
            f"fit: the pandas indexes of {first} and {second} differ, but rows are paired by "
            "position. To pair them by label, align them first, as with .reindex(); to keep this "
            "pairing without the warning, pass .to_numpy()."
        )


def read_array(value: Any, name: str) -> np.ndarray:
    """Real numbers with all their digits, and NaN for missing ones. A memory map stays one."""
    if isinstance(value, Mapping):
        columns = {f"column {key!r}": column for key, column in value.items()}
        warn_of_unlike_indexes(columns)
        return _stacked([read_array(column, label) for label, column in columns.items()], name)
    if isinstance(table := as_narwhals(value), nw.Series):
        return _numbers(read_column(name, value), name)
    if table is not None:
        frame = UserTable(value)
        read = (_numbers(frame.read([key])[key], f"column {key!r}") for key in frame.names)
        return _stacked(list(read), name)
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"fit: {name} is traced. Call fit outside jit; it compiles its own steps.")
    if isinstance(value, jax.Array) and not value.is_fully_addressable:
        shards = [shard for shard in value.addressable_shards if shard.replica_id == 0]
        return np.concatenate([shard.data for shard in shards or value.addressable_shards[:1]])
    try:
        array = value if isinstance(value, np.memmap) else np.asarray(value)
        if array.dtype == object and not any(isinstance(x, str | bytes) for x in array.flat):
            cells = from_objects(array.ravel().tolist())
            array = cells.values.reshape(array.shape) if cells.numeric else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"fit: {name} must be numbers in rows of equal length: {error}") from None
    if array.dtype.kind not in "biuf" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise TypeError(f"fit: {name} must hold real numbers, got dtype {array.dtype}.")
    return np.where(value.mask, np.nan, array) if np.ma.is_masked(value) else array


def _numbers(cells: Cells, name: str) -> np.ndarray:
    if not cells.numeric:
        raise TypeError(
            f"fit: {name} must hold real numbers, got {cells.holds}. Convert it or leave it out."
        )
    return cells.values.astype(np.float32) if cells.storage.dtype == "float32" else cells.values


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
