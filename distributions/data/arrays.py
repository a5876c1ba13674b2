"""Data as users keep it, read into NumPy arrays that have one row per observation."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np

from bijectors.arrays import Shape, is_traced
from distributions.columns import require_pairing
from distributions.data.cells import Cells, from_objects, read_column
from distributions.data.frames import UserTable, as_narwhals
from distributions.data.wording import listing


class NotNumbers(TypeError):
    """A column of a table holds text, or the like."""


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


def rows_here(name: str, value: Any) -> float:
    """If `value` is an array that spans processes, the share of its rows that this one has."""
    if not isinstance(value, jax.Array) or is_traced(value) or value.is_fully_addressable:
        return np.nan
    if any(shard.data.shape[1:] != value.shape[1:] for shard in value.addressable_shards):
        raise ValueError(f"fit: {name} spans processes, and must be sharded by its rows alone.")
    return sum(map(len, _own_shards(value))) / len(value)


def _own_shards(value: jax.Array) -> list[jax.Array]:
    shards = {shard.index[0].start or 0: shard.data for shard in value.addressable_shards}
    return [shards[start] for start in sorted(shards)]


def read_array(value: Any, name: str, order: Sequence[Any] | None = None) -> np.ndarray:
    """Real numbers with all their digits, and NaN for missing ones. A memory map stays one.

    Of a table or a dict, the columns in `order` are read, and by default all.
    """
    names = column_names(value)
    if names is not None and (missing := [key for key in order or () if key not in names]):
        raise ValueError(f"fit: {name} has {listing(names)}, and lacks {listing(missing)}.")
    if isinstance(value, Mapping):
        columns = {f"column {key!r}": value[key] for key in order or value}
        require_pairing(columns)
        return _stacked([read_array(column, label) for label, column in columns.items()], name)
    if isinstance(table := as_narwhals(value), nw.Series):
        return _numbers(read_column(name, value), name)
    if table is not None:
        frame = UserTable(value)
        read = (_numbers(frame.read([key])[key], f"column {key!r}") for key in order or frame.names)
        return _stacked(list(read), name)
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"fit: {name} is traced. Call fit outside jit; it compiles its own steps.")
    if isinstance(value, jax.Array) and not value.is_fully_addressable:
        return np.concatenate(_own_shards(value))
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
        raise NotNumbers(
            f"fit: {name} must hold real numbers, got {cells.holds}. Convert it or leave it out."
        )
    return cells.values.astype(np.float32) if cells.storage.dtype == "float32" else cells.values


def _stacked(columns: list[np.ndarray], name: str) -> np.ndarray:
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1:
        raise ValueError(f"fit: {name} needs columns of one length, got the shapes {shapes}.")
    return np.stack(columns, axis=-1)


def shaped(array: np.ndarray, row: Shape, name: str, count: int | None = None) -> np.ndarray:
    """`array` as rows of shape `row`. A single column, or channel, needs no axis of its own."""
    if array.ndim and (
        {array.shape[1:], row} == {(), (1,)} or (len(row) == 3 and (*array.shape[1:], 1) == row)
    ):
        array = array.reshape(len(array), *row)
    if not array.ndim or array.shape[1:] != row or count not in (None, len(array)):
        wanted = str(("rows" if count is None else count, *row)).replace("'", "")
        raise ValueError(f"fit: this model needs {name} of shape {wanted}, got {array.shape}.")
    return array
