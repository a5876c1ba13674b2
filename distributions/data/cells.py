"""One column of any library, as NumPy values."""

import datetime
import numbers
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from distributions.data.storage import Storage, is_zone
from distributions.data.wording import plain, where

Name = str | int | float
Holds = Literal["numbers", "booleans", "dates", "durations", "text", "categories", "objects"]


class Cells(NamedTuple):
    """One column: float64 for numbers, booleans and times (in seconds), and otherwise objects."""

    values: np.ndarray
    holds: Holds
    missing: np.ndarray
    storage: Storage = Storage("object")
    labels: Any = None  # The pandas index, by which messages name rows.
    exact: np.ndarray | None = None  # Integers and times with the digits that float64 may lose.

    @property
    def numeric(self) -> bool:
        return self.holds in ("numbers", "booleans")

    def take(self, rows: np.ndarray) -> "Cells":
        exact = None if self.exact is None else self.exact[rows]
        return Cells(self.values[rows], self.holds, self.missing[rows], self.storage, None, exact)

    def where(self, mask: np.ndarray) -> str:
        return where(mask, self.labels)


def read_column(name: Name, column: Any) -> Cells:
    """Convert a series, an array, a list or a single value."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        cells = _from_series(series)
        storage = replace(cells.storage, native=_native_name(series))
        return cells._replace(storage=storage, labels=nw.maybe_get_index(series))
    values = np.atleast_1d(as_array(column))
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} has shape {values.shape}; it must be one-dimensional.")
    if values.dtype.kind in "biuf":
        return _from_numbers(values)
    if values.dtype.kind in "mM":
        return _from_times(values)
    cells = from_objects(values.tolist())
    is_text = values.dtype.kind == "U" and cells.holds == "text"
    return cells._replace(storage=Storage("str")) if is_text else cells


def pandas_index(value: Any) -> Any:
    """The index of a pandas series or table, and `None` for anything else."""
    is_pandas = nw.dependencies.is_pandas_like_series, nw.dependencies.is_pandas_like_dataframe
    return value.index if any(test(value) for test in is_pandas) else None


def as_array(values: Any) -> np.ndarray:
    """`np.asarray` that keeps missing values missing."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    # NumPy would turn a list such as ["a", nan] into the strings "a" and "nan".
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def as_label(value: Any) -> Any:
    """A category as text or a number: an interval of `pandas.cut` becomes "(0, 5]"."""
    return value if isinstance(value, str | int | float) else str(value)


def from_objects(items: list[Any]) -> Cells:
    """Decide what a column of Python objects holds from its values."""
    values = np.fromiter(map(plain, items), object, len(items))
    missing = np.fromiter(map(_is_missing, values), bool, len(values))
    types = set(map(type, values[~missing]))
    if all(issubclass(t, numbers.Real | Decimal) for t in types):
        floats = np.where(missing, np.nan, values).astype(np.float64)
        if types == {bool}:
            return Cells(floats, "booleans", missing, Storage("bool"))
        whole = types == {int} and np.nanmax(np.abs(floats)) < 2**63
        exact = np.where(missing, 0, values).astype(np.int64) if whole else None
        return Cells(
            floats, "numbers", missing, Storage("int64" if whole else "float64"), None, exact
        )
    values[missing] = None
    if all(issubclass(t, str | int | float) for t in types):
        return Cells(values, "text", missing)
    if all(issubclass(t, datetime.timedelta) for t in types):
        return _from_times(values.astype("timedelta64[us]"))
    if not all(issubclass(t, datetime.date) for t in types):
        return Cells(values, "objects", missing)
    zones = [getattr(time, "tzinfo", None) for time in values]
    in_utc = [
        time.astimezone(datetime.UTC).replace(tzinfo=None) if zone else time
        for time, zone in zip(values, zones, strict=True)
    ]
    unit = "D" if types == {datetime.date} else "us"
    return _from_times(np.array(in_utc, f"datetime64[{unit}]"), next(filter(None, zones), None))


def _from_series(series: nw.Series) -> Cells:
    dtype, native = series.dtype, series.to_native()
    name = str(getattr(native, "dtype", ""))
    if name.startswith("Sparse"):
        return _from_series(nw.from_native(native.sparse.to_dense(), series_only=True))
    if name.startswith("period"):
        return _from_times(native.dt.to_timestamp().to_numpy())
    if dtype.is_float():
        cells = _from_numbers(series.cast(nw.Float64).to_numpy())
        return cells._replace(storage=Storage(str(dtype).lower()))
    if dtype == nw.Datetime:
        if zone := getattr(dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _from_times(series.to_numpy(), zone)
    if dtype == nw.Duration:
        return _from_times(series.to_numpy())
    nulls = series.is_null().to_numpy()
    if (dtype.is_integer() and "128" not in str(dtype)) or dtype == nw.Boolean:
        # Through NumPy, because Arrow refuses to cast integers beyond 2**53.
        filled = series.fill_null(False if dtype == nw.Boolean else 0) if nulls.any() else series
        cells = _from_numbers(filled.to_numpy())
        cells.values[nulls] = np.nan
        return cells._replace(missing=nulls)
    items = [None if null else item for item, null in zip(series.to_list(), nulls, strict=True)]
    if dtype not in (nw.Categorical, nw.Enum):
        return from_objects(items)
    labels = np.array([None if i is None else as_label(plain(i)) for i in items], object)
    declared = getattr(dtype, "categories", ())
    if name == "category":
        declared = native.cat.categories
    ordered = dtype == nw.Enum
    if series.implementation.is_pyarrow():
        declared, ordered = native.combine_chunks().dictionary.to_pylist(), native.type.ordered
    levels = tuple(as_label(plain(level)) for level in declared)
    storage = Storage("object", categories=levels, ordered=ordered)
    return Cells(labels, "categories", nulls, storage)


def _native_name(series: nw.Series) -> str:
    if series.dtype in (nw.Categorical, nw.Enum) and not series.implementation.is_pyarrow():
        return "category"
    native = series.to_native()
    zoned = getattr(series.dtype, "time_zone", None)
    return "" if zoned else str(native.type if series.implementation.is_pyarrow() else native.dtype)


def _from_numbers(array: np.ndarray) -> Cells:
    values = array.astype(np.float64, copy=False)
    holds: Holds = "booleans" if array.dtype == bool else "numbers"
    storage = Storage(array.dtype.name if array.dtype.itemsize <= 8 else "float64")
    exact = array if array.dtype.kind in "iu" else None
    return Cells(values, holds, np.isnan(values), storage, None, exact)


def _from_times(times: np.ndarray, zone: Any = None) -> Cells:
    kind, unit = times.dtype.kind, np.datetime_data(times.dtype)[0]
    if unit not in ("s", "ms", "us", "ns"):
        unit = "D" if kind == "M" and unit in ("Y", "M", "W", "D") else "us"
        times = times.astype(f"{kind}8[{unit}]")
    missing = np.isnat(times)
    per_second = {"D": 1, "s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    whole, part = np.divmod(times.astype(np.int64), per_second)
    seconds = np.where(
        missing, np.nan, (whole + part / per_second) * (86_400 if unit == "D" else 1)
    )
    name = "" if zone is None else str(zone) if is_zone(str(zone)) else "UTC"
    storage = Storage(times.dtype.name, zone=name)
    return Cells(seconds, "dates" if kind == "M" else "durations", missing, storage, None, times)


def _is_missing(value: Any) -> bool:
    if value is None:
        return True
    differs = value != value  # True for NaN and NaT, and `pandas.NA` for `pandas.NA`.
    return differs is True or (differs is value and value is not False)
