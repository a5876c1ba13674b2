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
    # The cells as they came, where `values` may not hold them: integers, times and decimals with
    # all their digits, and labels that are neither text nor numbers.
    exact: np.ndarray | None = None
    levels: tuple[Any, ...] = ()  # Likewise, the levels of a categorical type.
    # Whether dates were written as a clock shows them, with no zone. NumPy's are in UTC.
    local: bool = False

    @property
    def numeric(self) -> bool:
        return self.holds in ("numbers", "booleans")

    def take(self, rows: np.ndarray) -> "Cells":
        exact = None if self.exact is None else self.exact[rows]
        values, missing = self.values[rows], self.missing[rows]
        return self._replace(values=values, missing=missing, labels=None, exact=exact)

    def as_labels(self) -> list[Any]:
        """Each cell as text or a Python number. What stands in a missing one means nothing."""
        whole = self.exact is not None and self.exact.dtype.kind in "iu"
        values: Any = self.exact if whole else self.values
        return list(map(as_label, values.tolist())) if self.holds == "objects" else values.tolist()

    def where(self, mask: np.ndarray) -> str:
        return where(mask, self.labels)


def read_column(name: Name, column: Any) -> Cells:
    """Convert a series, an array, a list or a single value."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        cells = _from_series(series)
        storage = replace(cells.storage, **_native_type(series))
        return cells._replace(
            storage=storage, labels=nw.maybe_get_index(series), local=not storage.zone
        )
    values = np.atleast_1d(as_array(column))
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} has shape {values.shape}; it must be one-dimensional.")
    if values.dtype.kind in "biuf":
        return _from_numbers(values)
    if values.dtype.kind in "mM":
        return _from_times(values)
    cells = from_objects(values.tolist())
    cells = cells._replace(local=not (cells.storage.zone or isinstance(column, np.ndarray)))
    is_text = values.dtype.kind == "U" and cells.holds == "text"
    return cells._replace(storage=Storage("str")) if is_text else cells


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
        if types == {Decimal} and np.isfinite(floats[~missing]).all():
            scale = -min(x.as_tuple().exponent for x in values[~missing])
            storage = Storage(digits=(38, int(np.clip(scale, 0, 38))))
            return Cells(floats, "numbers", missing, storage, None, values)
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
        return Cells(values, "objects", missing, exact=values)
    zones = [getattr(time, "tzinfo", None) for time in values]
    in_utc = [
        time.astimezone(datetime.UTC).replace(tzinfo=None) if zone else time
        for time, zone in zip(values, zones, strict=True)
    ]
    unit = "D" if types == {datetime.date} else "us"
    return _from_times(np.array(in_utc, f"datetime64[{unit}]"), next(filter(None, zones), None))


def _from_series(series: nw.Series) -> Cells:
    dtype, native = series.dtype, series.to_native()
    pandas = nw.dependencies.get_pandas() if series.implementation.is_pandas() else None
    if pandas and isinstance(native.dtype, pandas.SparseDtype):
        return _from_series(nw.from_native(native.sparse.to_dense(), series_only=True))
    if pandas and isinstance(native.dtype, pandas.PeriodDtype):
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
    declared, ordered, codes = getattr(dtype, "categories", ()), dtype == nw.Enum, "int32"
    if pandas and isinstance(native.dtype, pandas.CategoricalDtype):
        # By their codes, since beside a gap `to_list` makes whole numbers floats, in intervals too.
        declared = native.cat.categories.tolist()
        items = np.fromiter([*declared, None], object)[native.cat.codes].tolist()
    else:
        items = [None if null else x for x, null in zip(series.to_list(), nulls, strict=True)]
    if dtype not in (nw.Categorical, nw.Enum):
        return from_objects(items)
    labels = np.array([None if i is None else as_label(plain(i)) for i in items], object)
    if series.implementation.is_pyarrow():
        declared, ordered = native.combine_chunks().dictionary.to_pylist(), native.type.ordered
        codes = np.dtype(native.type.index_type.to_pandas_dtype()).name
    plain_levels = tuple(as_label(plain(level)) for level in declared)
    storage = Storage("object", codes=codes, categories=plain_levels, ordered=ordered)
    exact = np.fromiter(items, object, len(items))
    return Cells(labels, "categories", nulls, storage, None, exact, tuple(declared))


def _native_type(series: nw.Series) -> dict[str, Any]:
    """The fields of a `Storage` that only the series' own library knows."""
    dtype, native = series.dtype, series.to_native()
    fields: dict[str, Any] = {"library": library_of(series)}
    if isinstance(dtype, nw.Decimal):
        fields["digits"] = dtype.precision, dtype.scale
    if getattr(dtype, "time_zone", None):
        return fields
    if series.implementation.is_pyarrow():
        labelled = dtype in (nw.Categorical, nw.Enum)
        return fields | {"native": str(native.type.value_type if labelled else native.type)}
    return fields | {"native": str(native.dtype), "nullable": hasattr(native.dtype, "na_value")}


def library_of(table: nw.Series | nw.DataFrame) -> str:
    """The library in which a table or a series is given back."""
    if table.implementation.is_polars():
        return "polars"
    return "pyarrow" if table.implementation.is_pyarrow() else "pandas"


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
