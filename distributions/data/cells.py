"""One column of any library, as NumPy values."""

import numbers
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from distributions.data.wording import plain, where

Name = str | int | float


class Cells(NamedTuple):
    """One column: float64 for numbers and booleans, Python objects otherwise."""

    values: np.ndarray
    holds: Literal["numbers", "booleans", "text", "categories", "dates", "objects"]
    missing: np.ndarray
    labels: Any = None  # The pandas index, by which messages name rows.
    dtype: str = ""  # NumPy's name for the type of the numbers as they were kept.

    @property
    def numeric(self) -> bool:
        return self.holds in ("numbers", "booleans")

    def take(self, rows: np.ndarray) -> "Cells":
        return self._replace(values=self.values[rows], missing=self.missing[rows], labels=None)

    def where(self, mask: np.ndarray) -> str:
        return where(mask, self.labels)


def read_column(name: Name, column: Any) -> Cells:
    """Convert a series, an array, a list or a single value."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series)._replace(labels=nw.maybe_get_index(series))
    values = np.atleast_1d(as_array(column))
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} has shape {values.shape}; it must be one-dimensional.")
    if values.dtype.kind in "biuf":
        return _numeric(values, boolean=values.dtype.kind == "b")
    if values.dtype.kind in "mM":
        return Cells(values, "dates", np.isnat(values))
    return from_objects(values.tolist())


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


def _from_series(series: nw.Series) -> Cells:
    dtype = series.dtype
    if dtype in (nw.Int64, nw.UInt64):  # Arrow refuses to cast those beyond 2**53.
        return _numeric(series.to_numpy(), boolean=False)
    if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
        cells = _numeric(series.cast(nw.Float64).to_numpy(), boolean=dtype == nw.Boolean)
        return cells._replace(dtype=str(dtype).lower())
    nulls = series.is_null().to_numpy()
    items = [None if null else item for item, null in zip(series.to_list(), nulls, strict=True)]
    if dtype in (nw.Categorical, nw.Enum):
        return Cells(np.array([as_label(plain(i)) for i in items], object), "categories", nulls)
    cells = from_objects(items)
    return cells._replace(holds="dates") if dtype.is_temporal() else cells


def _numeric(values: np.ndarray, *, boolean: bool) -> Cells:
    values = np.asarray(values, np.float64)
    return Cells(values, "booleans" if boolean else "numbers", np.isnan(values))


def from_objects(items: list[Any]) -> Cells:
    """Decide what a column of Python objects holds from its values."""
    values = np.fromiter(map(plain, items), object, len(items))
    missing = np.fromiter(map(_is_missing, values), bool, len(values))
    types = set(map(type, values[~missing]))
    if all(issubclass(t, numbers.Real | Decimal) for t in types):
        return _numeric(np.where(missing, np.nan, values), boolean=types == {bool})
    values[missing] = None
    if all(issubclass(t, str | int | float) for t in types):
        return Cells(values, "text", missing)
    dated = any(hasattr(t, "strftime") for t in types)
    return Cells(values, "dates" if dated else "objects", missing)


def _is_missing(value: Any) -> bool:
    if value is None:
        return True
    differs = value != value  # True for NaN and NaT, and `pandas.NA` for `pandas.NA`.
    return differs is True or (differs is value and value is not False)
